"""A depthwise window's constants, in blocks for one vector of channels: bias, taps, epilogue."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aot.dialects.scalar_kinds import Kind
from aot.ir.attributes import Array
from aot.ir.types import I32, numpy_dtype
from aot.kernels import elements
from aot.kernels import loop_ir as ir
from aot.kernels.evaluator import Evaluator, Point
from aot.kernels.loop_builder import LoopBuilder
from aot.kernels.schedules import packing
from aot.kernels.schedules.depthwise_shape import DepthwiseShape
from aot.kernels.schedules.packing import ChannelConstants
from aot.kernels.schedules.plan import Constants, Job
from aot.targets.description import round_up

_ALIGNMENT = 8


def can_sum_floats(job: Job, shape: DepthwiseShape, constants: Constants) -> bool:
    """Integer sums below 2**24 are exact as fused float multiply-adds, in half the instructions."""
    if shape.total != I32 or not job.target.has_fma or job.target.is_microcontroller:
        return False
    largest = int(np.abs(shape.weight_values(constants)).sum(axis=(1, 2)).max())
    return max(1, largest) * max(map(abs, shape.activations.factor.limits)) < 1 << 24


@dataclass(frozen=True)
class LaneWeights:
    shape: DepthwiseShape
    constants: ChannelConstants
    stored: ir.Element
    sum_type: ir.Element
    lanes: int

    def bias_bytes(self, lanes: int) -> int:
        size = round_up(lanes * self.shape.total.bits // 8, _ALIGNMENT)
        return size if self.constants.bias else 0

    @property
    def block_starts(self) -> Sequence[int]:
        return range(0, self.shape.channels, self.lanes)

    def tap_bytes(self, lanes: int) -> int:
        return self.shape.rows.taps * self.shape.columns.taps * lanes * self.stored.bits // 8

    def arranged(self, weights: Array) -> Array:
        """A block's [channel][row][column] in the order in which the kernel reads them."""
        return weights.transpose(1, 2, 0)

    def _epilogue_offset(self, lanes: int) -> int:
        return self.bias_bytes(lanes) + round_up(self.tap_bytes(lanes), _ALIGNMENT)

    def block_bytes(self, lanes: int) -> int:
        return self._epilogue_offset(lanes) + self.constants.epilogue_bytes(lanes, _ALIGNMENT)

    def pack(self, constants: Constants) -> bytes:
        shape = self.shape
        loops = [[], [shape.channel_loop]]
        values = {
            each: packing.gather(shape.nest, each, constants, loops)
            for each in self.constants.accesses
        }
        weights = shape.weight_values(constants).astype(numpy_dtype(self.stored))
        pieces: list[Array] = []
        for first in self.block_starts:
            block = slice(first, first + self.lanes)
            if self.constants.bias:
                pieces.append(
                    packing.as_rows_of_bytes(values[self.constants.bias][:, block], _ALIGNMENT)
                )
            pieces.append(packing.as_rows_of_bytes(self.arranged(weights[block])[None], _ALIGNMENT))
            pieces += self.constants.pack_epilogue(values, block, _ALIGNMENT)
        return np.concatenate(pieces, axis=1).tobytes()

    def load(self, builder: LoopBuilder, block: ir.Cursor, tap: int, lanes: int) -> ir.Expr:
        offset = self.bias_bytes(lanes) + tap * lanes * self.stored.bits // 8
        stored = builder.load(ir.ValueType(self.stored, lanes), block, offset)
        return builder.let(elements.resize(stored, self.sum_type))

    def _initial(self, kernel: Evaluator, block: ir.Cursor, at: Sequence[Point]) -> list[ir.Expr]:
        type_ = ir.ValueType(self.shape.total, at[0].lanes)
        bias = kernel.builder.load(type_, block, 0) if self.constants.bias else None
        return [self.shape.start(kernel, bias, point) for point in at]

    def starts(self, kernel: Evaluator, block: ir.Cursor, points: Sequence[Point]) -> list[ir.Expr]:
        if self.sum_type == self.shape.total:
            return self._initial(kernel, block, points)
        return [ir.Const(ir.ValueType(self.sum_type, point.lanes), 0) for point in points]

    def finish(
        self, kernel: Evaluator, block: ir.Cursor, points: Sequence[Point], sums: Sequence[ir.Expr]
    ) -> None:
        lanes = points[0].lanes
        if self.sum_type != self.shape.total:  # A bias may be too large for a float.
            pairs = zip(sums, self._initial(kernel, block, points), strict=True)
            sums = [ir.cast(Kind.FPTOSI, total, I32) + initial for total, initial in pairs]
        preloaded = self.constants.load_epilogue(
            kernel, block, self._epilogue_offset(lanes), lanes, _ALIGNMENT
        )
        for point, total in zip(points, sums, strict=True):
            kernel.finish(self.shape.nest, point, [(total,)], preloaded)
