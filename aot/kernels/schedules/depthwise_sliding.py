"""Depthwise windows on a host, read where they lie."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from aot.dialects import arith
from aot.dialects.stream import Schedule
from aot.ir.affine import Affine
from aot.ir.types import F32, FloatType
from aot.kernels import loop_ir as ir
from aot.kernels.evaluator import Evaluator
from aot.kernels.schedules.depthwise_shape import match_depthwise
from aot.kernels.schedules.lane_weights import LaneWeights, can_sum_floats
from aot.kernels.schedules.multipliers import multiply_add
from aot.kernels.schedules.packing import ChannelConstants
from aot.kernels.schedules.plan import Constants, Job
from aot.kernels.schedules.sliding import Slider, Tile
from aot.kernels.schedules.staging import factor_value

KIND = "depthwise-sliding"


def offer(job: Job, constants: Constants) -> Iterator[Schedule]:
    shape, target = match_depthwise(job), job.target
    packed = shape.packed_arguments(job, constants) if shape else None
    if shape is None or packed is None or target.is_microcontroller or not target.vector_bytes:
        return
    padding = None if shape.access.padding is None else arith.constant_of(shape.access.padding)
    skips_padding = (
        padding is not None
        and shape.activations.factor.values(padding.first.array) == 0
        and np.isfinite(shape.weight_values(constants)).all()
    )
    facts = {
        "sums_floats": int(can_sum_floats(job, shape, constants)),
        "skips_padding": int(skips_padding),
    }
    lanes = target.vector_bytes * 8 // shape.total.bits
    is_float = isinstance(shape.total, FloatType)
    # A row's weights and one vector of input stay in registers beside the totals.
    most_columns = max(2, target.vector_registers - min(shape.columns.taps, 5) - 2)
    per_tap = 1 if is_float or facts["sums_floats"] else 3
    for columns in range(1, min(shape.columns.outputs, most_columns, 14) + 1):
        slider = Slider(shape, columns, lanes)
        if slider.is_usable:
            costs = slider.cost(
                1 if is_float else 2, per_tap, 2 + shape.nest.finishing_instructions
            )
            parameters = {**facts, "tile_columns": columns, "lanes": lanes}
            yield Schedule(KIND, parameters, *costs, 0, packed, job.in_place_overwrites())


class DepthwiseSlidingPlan:
    def __init__(self, job: Job, schedule: Schedule) -> None:
        shape, parameters = match_depthwise(job), schedule.parameters
        assert shape is not None
        self.shape, self.skips_padding = shape, bool(parameters["skips_padding"])
        self.slider = Slider(shape, parameters["tile_columns"], parameters["lanes"])
        self.sum_type = F32 if parameters["sums_floats"] else shape.total
        constants, lanes = ChannelConstants.of(job, schedule.packed), self.slider.lanes
        self.weights = LaneWeights(shape, constants, self.sum_type, self.sum_type, lanes)

    @property
    def workgroups(self) -> Affine:
        return self.slider.bands.count

    def pack(self, constants: Constants) -> bytes:
        return self.weights.pack(constants)

    def emit(self, kernel: Evaluator) -> None:
        for tile in self.slider.tiles(kernel):
            first = tile.points[0]
            number = first[self.shape.channel_loop] // self.slider.lanes
            offset = number * self.weights.block_bytes(self.slider.lanes)
            block = kernel.builder.cursor(kernel.weights, offset, "block")
            starts = self.weights.starts(kernel, block, tile.points)
            sums = [kernel.builder.variable(start, "total") for start in starts]
            self._accumulate(kernel, tile, block, sums)
            self.weights.finish(kernel, block, tile.points, sums)

    def _accumulate(
        self, kernel: Evaluator, tile: Tile, block: ir.Cursor, sums: list[ir.Var]
    ) -> None:
        builder, shape, lanes = kernel.builder, self.shape, tile.points[0].lanes
        row_bytes = shape.columns.taps * lanes * self.sum_type.bits // 8
        for row, read in self.slider.rows(kernel, tile, self.skips_padding):
            place = builder.cursor(block, row * row_bytes, "weights")
            weights: dict[int, ir.Expr] = {}
            for position, uses in self.slider.uses(tile).items():
                stored = read(position)
                if stored is None and self.skips_padding:
                    continue
                stored = stored or kernel.padding_of(shape.access)[0]
                value = builder.let(factor_value(shape.activations.factor, stored, self.sum_type))
                for column, tap in uses:
                    if tap not in weights:
                        weights[tap] = self.weights.load(builder, place, tap, lanes)
                    builder.assign(sums[column], multiply_add(value, weights[tap], sums[column]))
