"""Estimates the cycles and the code of a contraction's tiling."""

from __future__ import annotations

import itertools
import math
from collections import Counter

from aot.kernels.schedules.caches import CACHE_LINE_BYTES, fetch_cycles, overlapped
from aot.kernels.schedules.contraction_layout import ContractionLayout
from aot.kernels.schedules.window import NO_LOOP, step_of

_LOOP_CYCLES = 10
_CACHE_SETS = 64
_SAFE_WAYS = 6


def pieces(extent: int, size: int) -> list[tuple[int, int]]:
    """Each size of tile that covers `extent`, with how many there are."""
    return [(each, n) for each, n in ((size, extent // size), (extent % size, 1)) if each and n]


def cost(plan: ContractionLayout) -> tuple[int, int]:
    """Cycles, and bytes of code."""
    shape, tiling, target = plan.shape, plan.tiling, plan.job.target
    cycles, code_bytes = 0.0, 80.0
    for height, band_count in plan.bands.heights():
        band = plan.band.cycles(height) + 20 if tiling.is_staged else 10
        code_bytes += 40 + tiling.is_staged * (40 + 16 * plan.band.stager.unroll)
        if tiling.copies_patches:
            *outer, last = plan.window_runs
            copies = math.prod(run.length for run in outer) * -(
                -last.length // plan.multiplier.depth
            )
            band += 2.5 * copies * height * shape.columns.outputs
            code_bytes += 10 * copies * tiling.tile_rows * tiling.tile_columns
        for channels, block_count in pieces(shape.channels, plan.block_channels):
            block, tiles = 0.0, 0
            for (rows, row_count), (columns, column_count) in itertools.product(
                pieces(height, tiling.tile_rows),
                pieces(shape.columns.outputs, tiling.tile_columns),
            ):
                tile_cycles, instructions = _tile_cost(plan, rows * columns, channels)
                block += row_count * column_count * tile_cycles
                tiles += row_count * column_count
                code_bytes += 3.6 * instructions
            if not target.is_microcontroller:
                block = 8 + overlapped(block, _fetch_cycles(plan, height, channels, tiles))
            band += block_count * (block + _packing_cycles(plan, channels))
        cycles += band_count * band
    if not target.is_microcontroller:
        cycles *= plan.bands.imbalance
    elif plan.has_packed_weights:
        code_bytes += _zero_weight_bytes(plan)
    return round(cycles), round(code_bytes)


def _zero_weight_bytes(plan: ContractionLayout) -> int:
    """The weights that only fill registers and steps take flash, as code does."""
    shape, nest = plan.shape, plan.nest
    blocks = pieces(shape.channels, plan.block_channels)
    packed = sum(count * plan.weight_bytes(channels) for channels, count in blocks)
    two_channels = plan.multiplier.step_bytes(2) / (plan.multiplier.lanes * plan.multiplier.depth)
    real = round(shape.channels * nest.iterations(shape.reduction_loops) * two_channels / 2)
    return (packed - real) * nest.iterations(shape.group_loops)


def _packing_cycles(plan: ContractionLayout, channels: int) -> float:
    """For a block of weights that are not constant."""
    if plan.has_packed_weights:
        return 0
    is_strided = step_of(plan.shape.weights.access, plan.shape.channel_loop) != 1
    columns = plan.weight_bytes(channels) / plan.multiplier.column_bytes
    return columns * 3 * (plan.multiplier.lanes if is_strided else 1)


def _fetch_cycles(plan: ContractionLayout, height: int, channels: int, tiles: int) -> float:
    """For the weights, activations and results of one block's `tiles` in one band."""
    target, shape = plan.job.target, plan.shape
    block, band = plan.weight_bytes(channels), plan.band.byte_size(height)
    blocks = shape.channels / channels
    pixels = height * shape.columns.outputs
    results = pixels * channels * plan.nest.outputs[0].element.bits / 8
    if plan.tiling.holds_tiles:
        weights = fetch_cycles(target, tiles * block, blocks * block + band / tiles)
        return weights + fetch_cycles(target, band, block + band / tiles)
    return (
        fetch_cycles(target, block, blocks * (block + results) + band)
        + fetch_cycles(target, (tiles - 1) * block, block + band / tiles)
        + fetch_cycles(target, band, band + 2 * block + results)
        # Nothing fetches a band ahead, so its first block waits for it.
        + 3 * fetch_cycles(target, band / blocks, plan.band.byte_size(shape.rows.outputs))
        # Results are written a line or two for each pixel, which no prefetcher foresees.
        + (blocks > 1) * 4 * fetch_cycles(target, results, blocks * results)
    )


def _rows_in_one_set(plan: ContractionLayout) -> int:
    """How many of a tile's pixels compete for the same places in the nearest cache."""
    size, tiling = plan.multiplier.field.bits // 8, plan.tiling
    axes = (plan.shape.rows, plan.shape.columns)
    down, across = (a.stride * n * size for a, n in zip(axes, plan.position_steps, strict=True))
    positions = itertools.product(range(tiling.tile_rows), range(tiling.tile_columns))
    lines = {(y * down + x * across) // CACHE_LINE_BYTES for y, x in positions}
    return max(Counter(line % _CACHE_SETS for line in lines).values())


def _tile_cost(plan: ContractionLayout, pixels: int, channels: int) -> tuple[float, float]:
    """The cycles and the instructions of one tile."""
    nest, multiplier, unroll = plan.nest, plan.multiplier, plan.tiling.unroll
    registers, steps = plan.registers(channels), plan.run_count * plan.run_steps
    finishing = 1 + nest.finishing_instructions
    loop = plan.shape.channel_loop
    if loop != NO_LOOP and step_of(nest.outputs[0], loop) != 1:
        finishing += 2 * multiplier.lanes - 2
    groups = registers
    if plan.tiling.finish_lanes > 1:  # Two totals move to a vector at a time.
        groups, finishing = len(plan.epilogue_groups(channels)), finishing + 2
    ends = groups * (pixels * (finishing + 1) + len(plan.constants.accesses)) + 12
    trips = 0 if steps <= unroll else plan.run_count * -(-plan.run_steps // unroll)
    spelled = steps if steps <= unroll else unroll + plan.run_steps % unroll
    instructions = ends + spelled * multiplier.instructions(pixels, registers)
    cycles = steps * multiplier.cycles(pixels, registers)
    if plan.job.target.is_microcontroller:
        return cycles + ends + trips * _LOOP_CYCLES, instructions
    if pixels > _SAFE_WAYS:
        cycles *= 1 + 0.1 * max(0, _rows_in_one_set(plan) - _SAFE_WAYS)
    # Code that is run once still has to be compiled and fetched.
    return cycles + ends / 3 + trips / 2 + 3 * plan.run_count, instructions
