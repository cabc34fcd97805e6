"""A depthwise window: each channel has its own taps, and reads only its own activations."""

from __future__ import annotations

from dataclasses import dataclass

from aot.ir.attributes import Array
from aot.ir.types import I8, I16, I32, FloatType, IntegerType
from aot.kernels import loop_ir as ir
from aot.kernels.evaluator import Evaluator, Point
from aot.kernels.nest import Nest
from aot.kernels.numerics.legalize import held_as
from aot.kernels.schedules import packing
from aot.kernels.schedules.packing import ChannelConstants
from aot.kernels.schedules.plan import Constants, Job
from aot.kernels.schedules.window import (
    Operand,
    Window,
    has_fixed_geometry,
    match_window,
)

# The taps are spelled out in the kernel, so there is a limit to them.
_MOST_TAPS = 128


@dataclass(frozen=True)
class DepthwiseShape(Window):
    activations: Operand
    weights: Operand
    total: ir.Element

    def narrowest(self, operand: Operand) -> ir.Element:
        if isinstance(self.total, FloatType):
            return self.total
        types: tuple[IntegerType, ...] = (I8, I16, I32)
        return next((each for each in types if operand.factor.fits(each.bits)), self.total)

    def weight_values(self, constants: Constants) -> Array:
        """As [channel][row][column]."""
        loops = [[self.channel_loop], [self.rows.tap_loop], [self.columns.tap_loop]]
        stored = packing.gather(self.nest, self.weights.access, constants, loops)
        return self.weights.factor.values(stored)

    def packed_arguments(self, job: Job, constants: Constants) -> tuple[int, ...] | None:
        """None if the schedules for windows are not to be offered."""
        # One dot product for each channel, such as SVDF's, gains nothing from being staged.
        is_one_run = self.rows.positions == self.columns.outputs == self.columns.step == 1
        if is_one_run and not self.columns.is_padded and job.target.is_microcontroller:
            return None
        if not packing.can_pack(job, self.weights.access, constants):
            return None
        others = ChannelConstants.find(job, constants, {self.channel_loop}).accesses
        return tuple(sorted(map(job.argument_number, [self.weights.access, *others])))

    def start(self, kernel: Evaluator, bias: ir.Expr | None, point: Point) -> ir.Expr:
        """What a total starts from: the packed bias if there is one."""
        return bias or kernel.initial_totals(self.nest, point)[0][0]


def match_depthwise(job: Job) -> DepthwiseShape | None:
    if job.nest is None or job.contraction is None:
        return None
    for which in (1, 0):
        shape = _classify(
            job.nest, *job.contraction.roles(which), held_as(job.contraction.total)[0]
        )
        if shape is not None:
            return shape
    return None


def _classify(
    nest: Nest, activations: Operand, weights: Operand, total: ir.Element
) -> DepthwiseShape | None:
    own = [loop for loop in nest.parallel_loops if loop in weights.access.loops]
    window = match_window(nest, activations.access, own[0]) if len(own) == 1 else None
    if window is None or not has_fixed_geometry(nest, weights.access, own + nest.reduction_loops):
        return None
    if window.rows.taps * window.columns.taps > _MOST_TAPS:
        return None
    return DepthwiseShape(**vars(window), activations=activations, weights=weights, total=total)
