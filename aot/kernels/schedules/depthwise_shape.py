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
    NO_LOOP,
    Operand,
    WindowAxis,
    has_fixed_geometry,
    is_padded_elsewhere,
    window_axis,
)

# The taps are spelled out in the kernel, so there is a limit to them.
_MOST_TAPS = 128


@dataclass(frozen=True)
class DepthwiseShape:
    nest: Nest
    activations: Operand
    weights: Operand
    total: ir.Element
    channel_loop: int
    rows: WindowAxis
    columns: WindowAxis
    outer_loops: tuple[int, ...]

    @property
    def channels(self) -> int:
        return self.nest.iterations([self.channel_loop])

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
        if not packing.can_pack(job, self.weights.access, constants):
            return None
        others = ChannelConstants.find(job, constants, {self.channel_loop}).accesses
        return tuple(sorted(map(job.argument_number, [self.weights.access, *others])))

    def start(self, kernel: Evaluator, bias: ir.Expr | None, point: Point) -> ir.Expr:
        """What a total starts from: the packed bias if there is one."""
        return bias or kernel.initial_totals(self.nest, point)[0][0]


def match_depthwise(job: Job) -> DepthwiseShape | None:
    nest, operands = job.nest, job.factors
    if nest is None or operands is None:
        return None
    for activations, weights in (operands[:2], operands[1::-1]):
        shape = _classify(nest, activations, weights, held_as(operands[2])[0])
        if shape is not None:
            return shape
    return None


def _classify(
    nest: Nest, activations: Operand, weights: Operand, total: ir.Element
) -> DepthwiseShape | None:
    access = activations.access
    own = [loop for loop in nest.parallel_loops if loop in weights.access.loops]
    if len(own) != 1 or own[0] not in access.loops or own[0] in access.guarded_loops:
        return None
    others = [loop for loop in nest.parallel_loops if loop != own[0]]
    sliding_loops = [loop for loop in others[-2:] if nest.extent(loop) is not None]
    fixed = [*own, *sliding_loops, *nest.reduction_loops]
    if not all(has_fixed_geometry(nest, each, fixed) for each in (access, weights.access)):
        return None
    found = [window_axis(nest, access, loop) for loop in sliding_loops]
    sliding = {axis.tap_loop for axis in found if axis}
    # An axis with a single output has lost its loop, and has only taps.
    found += [
        window_axis(nest, access, NO_LOOP, tap)
        for tap in nest.reduction_loops
        if tap not in sliding
    ]
    axes = sorted((axis for axis in found if axis is not None), key=lambda axis: -abs(axis.step))
    if (
        len(axes) != len(found)
        or not 1 <= len(axes) <= 2
        or is_padded_elsewhere(nest, access, axes)
    ):
        return None
    rows, columns = (WindowAxis(), *axes)[-2:]
    if not 1 < rows.taps * columns.taps <= _MOST_TAPS or rows.tap_loop == columns.tap_loop:
        return None
    outer_loops = tuple(loop for loop in others if loop not in sliding_loops)
    return DepthwiseShape(nest, activations, weights, total, own[0], rows, columns, outer_loops)
