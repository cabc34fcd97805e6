"""Convolutions and matrix products: a tile of pixels by channels accumulates in registers.

Each workgroup stages a band of input rows, unless the input can be read where it is, and then
runs each tile of the band against each block of channels. A block's bias, weights and epilogue
constants lie together in the order they are read; weights that are not constant are packed the
same way in scratch.
"""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from aot.dialects.stream import Schedule
from aot.ir.affine import Affine
from aot.ir.attributes import Array
from aot.ir.types import FloatType, IntegerType
from aot.kernels.numerics.legalize import held_as
from aot.kernels.schedules import packing, staging
from aot.kernels.schedules.banded import Bands
from aot.kernels.schedules.contraction_shape import classify_loops
from aot.kernels.schedules.halved_weights import halved
from aot.kernels.schedules.multipliers import Multiplier, choose_multiplier
from aot.kernels.schedules.packing import ChannelConstants
from aot.kernels.schedules.plan import Constants, Job
from aot.kernels.schedules.staging import Band, Run, Stager
from aot.kernels.schedules.window import Operand
from aot.kernels.views import Access
from aot.targets.description import round_up

KIND = "contraction"


@dataclass(frozen=True)
class Tiling:
    """The parameters of the schedule."""

    weights: int  # which of the two factors
    weight_bits: int
    is_paired: int = 0
    starts_from_bias: int = 0  # the bias is the first total, not added to the last
    is_staged: int = 1
    band_rows: int = 1
    tile_rows: int = 1
    tile_columns: int = 1
    tile_registers: int = 1  # of channels, for each pixel
    unroll: int = 1
    halves_weights: int = 0  # they are stored as nibbles, or as f16
    # Where a whole vector is summed into a scalar:
    sums_halfwords: int = 0  # it is a vector of i16, if either factor needs that
    finish_lanes: int = 1  # so many channels' totals go into one vector for the epilogue
    copies_patches: int = 0  # a tile's windows are first copied to one run each, to fill the steps
    # On hosts, which have caches and threads:
    holds_tiles: int = 0  # each tile meets every block of channels before the next tile starts
    shares_blocks: int = 0  # each block of a band is a workgroup
    prefetches: int = 0  # the next block, or with `holds_tiles` the next tile, is fetched early
    prefetches_results: int = 0  # a tile's results are fetched as it starts


class ContractionLayout:
    """Where a tiling puts the activations and the weights."""

    def __init__(self, job: Job, schedule: Schedule) -> None:
        assert job.nest is not None
        assert job.contraction is not None
        self.job, self.nest, self.tiling = job, job.nest, Tiling(**schedule.parameters)
        shape = classify_loops(job.nest, *job.contraction.roles(self.tiling.weights))
        assert shape is not None
        self.shape = shape
        self.constants = ChannelConstants.of(job, schedule.packed)
        self.has_packed_weights = job.argument_number(shape.weights.access) in schedule.packed
        (self.total,) = held_as(job.contraction.total)
        sizes = (each.element.bits // 8 for each in self.constants.accesses)
        self.alignment = max(4, self.total.bits // 8, *sizes)

    @cached_property
    def multiplier(self) -> Multiplier:
        is_float = isinstance(self.total, FloatType)
        multiplier = choose_multiplier(
            self.job.target,
            self.total,
            self.shape.activations.factor,
            self.total if is_float else IntegerType(self.tiling.weight_bits),
            has_packed_weights=self.has_packed_weights,
            is_paired=bool(self.tiling.is_paired),
            is_staged=bool(self.tiling.is_staged),
            sums_halfwords=bool(self.tiling.sums_halfwords),
        )
        return halved(multiplier) if self.tiling.halves_weights else multiplier

    def retiled(self, **changes: int) -> Self:
        """The same layout with other tiles, or another way to read the activations."""
        layout = copy.copy(self)
        layout.tiling = replace(self.tiling, **changes)
        stale = ["band"] if "unroll" in changes else []
        if changes.keys() & {"is_staged", "copies_patches"}:
            stale = ["multiplier", "band", "position_steps", "reduction_runs"]
        for cached in stale:
            vars(layout).pop(cached, None)
        return layout

    # Layout of the activations

    @property
    def staged_operand(self) -> Operand:
        """The activations as the multiplier takes them. The bias makes up for any offset."""
        operand = self.shape.activations
        zero_point = operand.factor.zero_point + (self.multiplier.least or 0)
        return replace(operand, factor=replace(operand.factor, zero_point=zero_point))

    @cached_property
    def band(self) -> Band:
        shape, target = self.shape, self.job.target
        by_words = self.multiplier.depth == 2 and staging.widens_words(
            target, shape.activations.factor, shape.depth_steps
        )
        unroll = 8 if self.tiling.unroll > 2 else 2
        stager = Stager(target, self.staged_operand, self.multiplier.field, by_words, unroll)
        return Band(stager, shape.rows, shape.columns, shape.depth_steps)

    @property
    def bands(self) -> Bands:
        shape, tiling = self.shape, self.tiling
        parts = -(-shape.channels // self.block_channels) if tiling.shares_blocks else 1
        return Bands(self.nest, shape.outer_loops, shape.rows, tiling.band_rows, parts)

    @cached_property
    def position_steps(self) -> tuple[int, int]:
        """The elements from one row of activations to the next, and from one column."""
        if self.tiling.is_staged:
            return self.band.row_step, self.band.column_step
        return self.shape.rows.step, self.shape.columns.step

    @cached_property
    def reduction_runs(self) -> list[Run]:
        """The reduction's loops over what the steps read; the last is cut into steps."""
        runs = self.window_runs
        if self.tiling.copies_patches:
            return [Run(math.prod(run.length for run in runs), 1)]
        return runs

    @property
    def window_runs(self) -> list[Run]:
        """The loops over one pixel's activations."""
        shape = self.shape
        axes = zip((shape.rows, shape.columns), self.position_steps, strict=True)
        runs = [Run(axis.taps, axis.dilation * step) for axis, step in axes]
        depth = [(self.band.column_step, 1)] if self.tiling.is_staged else shape.depth_steps
        merged = staging.merge_runs(runs + [Run(*loop) for loop in depth])
        is_gapped = self.multiplier.depth > 1 and merged[-1].source_step != 1
        return [*merged, Run(1, 1)] if is_gapped else merged

    @property
    def run_steps(self) -> int:
        return -(-self.reduction_runs[-1].length // self.multiplier.depth)

    @property
    def run_count(self) -> int:
        return math.prod(run.length for run in self.reduction_runs[:-1])

    @property
    def holds_weights(self) -> bool:
        """With a single step a pixel's totals are soon a vector, so a tile may have more pixels."""
        is_one_vector = self.tiling.finish_lanes == self.tiling.tile_registers > 1
        return is_one_vector and self.run_count * self.run_steps == 1

    # Layout of the weights

    @property
    def packed_accesses(self) -> list[Access]:
        return [self.shape.weights.access] * self.has_packed_weights + self.constants.accesses

    @property
    def block_channels(self) -> int:
        return self.tiling.tile_registers * self.multiplier.lanes

    def registers(self, channels: int) -> int:
        return round_up(-(-channels // self.multiplier.lanes), self.multiplier.column_multiple)

    def epilogue_groups(self, channels: int) -> list[range]:
        """The channels of a block that are finished together, as one vector."""
        lanes, size = self.multiplier.lanes, self.tiling.finish_lanes
        if lanes == 1:
            whole = channels // size * size
            vectors = [range(first, first + size) for first in range(0, whole, size)]
            return vectors + [range(each, each + 1) for each in range(whole, channels)]
        size = lanes if self.job.target.is_microcontroller else 2 * lanes
        return [range(first, min(first + size, channels)) for first in range(0, channels, size)]

    @property
    def has_bias(self) -> bool:
        return bool(self.constants.bias or self.multiplier.least)

    def bias_bytes(self, channels: int) -> int:
        size = self.registers(channels) * self.multiplier.lanes * self.multiplier.total.bits // 8
        return round_up(size, self.alignment) if self.has_bias else 0

    def weight_bytes(self, channels: int) -> int:
        steps = self.run_count * self.run_steps
        return round_up(
            steps * self.multiplier.step_bytes(self.registers(channels)), self.alignment
        )

    def block_bytes(self, channels: int) -> int:
        groups = self.epilogue_groups(channels)
        epilogue = sum(
            self.constants.epilogue_bytes(len(group), self.alignment) for group in groups
        )
        weights = self.weight_bytes(channels) if self.has_packed_weights else 0
        return self.bias_bytes(channels) + weights + epilogue

    @property
    def band_bytes(self) -> int:
        """With room for the last step of a run to read past its end."""
        slack = (self.multiplier.depth - 1) * self.band.stager.field_bytes
        size = self.band.byte_size(self.tiling.band_rows) + slack
        return round_up(size, self.job.target.alignment) if self.tiling.is_staged else 0

    @property
    def patch_bytes(self) -> int:
        return self.run_steps * self.multiplier.depth * self.band.stager.field_bytes

    @property
    def scratch_bytes(self) -> int:
        if self.tiling.copies_patches:  # The last copy is a whole step, so it may end past them.
            patches = self.tiling.tile_rows * self.tiling.tile_columns * self.patch_bytes
            return self.band_bytes + patches + self.patch_bytes // self.run_steps
        block = min(self.block_channels, self.shape.channels)
        return self.band_bytes + (0 if self.has_packed_weights else self.weight_bytes(block))

    @property
    def workgroups(self) -> Affine:
        return self.bands.count

    def pack(self, constants: Constants) -> bytes:
        shape, multiplier = self.shape, self.multiplier
        by_channel = [shape.group_loops, [shape.channel_loop]]
        values = {
            each: packing.gather(self.nest, each, constants, by_channel)
            for each in self.constants.accesses
        }
        weights = self._stepped_weights(constants) if self.has_packed_weights else None
        biases = values[self.constants.bias] if self.constants.bias else None
        if multiplier.least and weights is not None:
            offsets = multiplier.least * weights.sum(axis=(2, 3))
            biases = (offsets + (0 if biases is None else biases)).astype(np.int32)
        pieces: list[Array] = []
        for first in range(0, shape.channels, self.block_channels):
            block = slice(first, min(first + self.block_channels, shape.channels))
            width = self.registers(block.stop - first) * multiplier.lanes
            if biases is not None:
                bias = packing.padded(biases[:, block], 1, width)
                bias = multiplier.pack_bias(bias) if self.tiling.starts_from_bias else bias
                pieces.append(packing.as_rows_of_bytes(bias, self.alignment))
            if weights is not None:
                ordered = multiplier.pack(packing.padded(weights[:, block], 1, width))
                pieces.append(packing.as_rows_of_bytes(ordered, self.alignment))
            for group in self.epilogue_groups(block.stop - first):
                channels = slice(first + group.start, first + group.stop)
                pieces += self.constants.pack_epilogue(values, channels, self.alignment)
        return np.concatenate(pieces, axis=1).tobytes()

    def _stepped_weights(self, constants: Constants) -> Array:
        """As [group][channel][step][depth], in the order of the staged activations."""
        shape, depth = self.shape, self.multiplier.depth
        loops = [shape.group_loops, [shape.channel_loop], shape.reduction_loops]
        stored = packing.gather(self.nest, shape.weights.access, constants, loops)
        weights = shape.weights.factor.values(stored)
        leading = weights.shape[:2]
        if self.tiling.is_staged and self.band.stager.by_words:
            weights = weights.reshape(*leading, -1, 4)[..., staging.WIDENED_ORDER]
        runs = weights.reshape(*leading, self.run_count, -1)
        return packing.padded(runs, 3, depth).reshape(*leading, -1, depth)
