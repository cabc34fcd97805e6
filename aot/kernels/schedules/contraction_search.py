"""Enumerates the tilings of a contraction that fit the target, and estimates what each costs."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from aot.dialects.stream import Schedule
from aot.ir.types import FloatType
from aot.kernels.schedules import packing
from aot.kernels.schedules.banded import band_heights
from aot.kernels.schedules.contraction_cost import cost, pieces
from aot.kernels.schedules.contraction_layout import KIND, ContractionLayout, Tiling
from aot.kernels.schedules.contraction_shape import ContractionShape, classify_loops
from aot.kernels.schedules.general import natural_lanes
from aot.kernels.schedules.halved_weights import can_halve
from aot.kernels.schedules.multipliers import AcrossDot, DualDot, can_pair
from aot.kernels.schedules.packing import ChannelConstants
from aot.kernels.schedules.plan import Constants, Job, pareto_front
from aot.kernels.schedules.window import NO_LOOP, step_of

_MOST_TILE_PIXELS = 14
_MOST_TILE_REGISTERS = 12
# A microcontroller pays for each taken branch, so it unrolls up to so many instructions.
_UNROLLED_INSTRUCTIONS = (16, 64, 128, 256, 352)
_BEST_TILES = 6
_MOST_SPELLED_STEPS = 10
_BEST_HOST_TILES = 2
_MOST_PATCH_COPIES = 24


def offer(job: Job, constants: Constants) -> Iterator[Schedule]:
    if job.nest is None or job.contraction is None:
        return
    is_float = isinstance(job.contraction.total, FloatType)
    shapes = ((n, classify_loops(job.nest, *job.contraction.roles(n))) for n in (1, 0))
    found = (_first_plan(job, constants, shape, n, is_float) for n, shape in shapes if shape)
    firsts = [each for each in found if each is not None]
    # With the roles swapped, the constants would stay as wide as they are.
    for first in [each for each in firsts if each.tiling.halves_weights] or firsts:
        for plan in itertools.chain.from_iterable(map(_ways_to_finish, _ways_to_read(first))):
            key = (plan.tiling, *plan.packed_accesses)
            yield from job.remembered(key, functools.partial(_best_schedules, plan))


def _first_plan(
    job: Job, constants: Constants, shape: ContractionShape, which: int, is_float: bool
) -> ContractionLayout | None:
    """A plan that holds what is known of the weights, with tiles still to choose."""
    nest, weights = shape.nest, shape.weights
    per_channel = ChannelConstants.find(job, constants, {*shape.group_loops, shape.channel_loop})
    packed = [job.argument_number(access) for access in per_channel.accesses]
    limits, values = weights.factor.limits, None
    if packing.can_pack(job, weights.access, constants):
        packed.append(job.argument_number(weights.access))
        loops = [shape.group_loops, [shape.channel_loop], shape.reduction_loops]
        if not is_float or job.target.is_microcontroller:
            values = weights.factor.values(packing.gather(nest, weights.access, constants, loops))
        if values is not None and not is_float:
            limits = int(values.min()), int(values.max())
    bits = next(
        n for n in (8, 16, 32, 64, 128) if -(1 << n - 1) <= limits[0] and limits[1] < 1 << n - 1
    )

    def plan(**facts: int) -> ContractionLayout:
        tiling = asdict(Tiling(which, bits, sums_halfwords=int(job.target.has_helium), **facts))
        return ContractionLayout(job, Schedule(KIND, tiling, packed=tuple(sorted(packed))))

    has_bias = int(per_channel.bias is not None)
    plain = plan(starts_from_bias=has_bias)
    if not is_float and max(bits, plain.multiplier.field.bits) > plain.multiplier.total.bits:
        return None
    is_alone = shape.channels == shape.rows.outputs == shape.columns.outputs == 1
    is_row_by_row = is_alone and shape.group_loops and job.target.is_microcontroller
    if is_row_by_row and not isinstance(plain.multiplier, AcrossDot):
        return None  # Nothing is used twice, so packing only costs.
    if values is not None and can_halve(plain.multiplier, values, shape.activations.factor):
        scales_totals = isinstance(plain.multiplier, DualDot)
        return plan(halves_weights=1, starts_from_bias=0 if scales_totals else has_bias)
    if isinstance(plain.multiplier, DualDot) and values is not None:
        if per_channel.bias is not None:
            bias = packing.gather(nest, per_channel.bias, constants, loops[:2]).astype(np.int64)
            if can_pair(values, shape.activations.factor, bias):
                return plan(is_paired=1, starts_from_bias=1)
        if can_pair(values, shape.activations.factor, 0):
            return plan(is_paired=1)
    return plain


def _can_read_in_place(plan: ContractionLayout) -> bool:
    shape, multiplier = plan.shape, plan.multiplier
    factor = plan.staged_operand.factor
    has_sign = factor.is_unsigned == (multiplier.least is not None)
    is_ready = factor.type == multiplier.field and has_sign and not factor.zero_point
    is_padded = shape.rows.is_padded or shape.columns.is_padded
    return is_ready and not is_padded and plan.reduction_runs[-1].length % multiplier.depth == 0


def _ways_to_read(staged: ContractionLayout) -> list[ContractionLayout]:
    """Staging pays only if it must be done, or if it widens the activations."""
    direct = staged.retiled(is_staged=0)
    if not _can_read_in_place(direct):
        return [staged, *_with_patches(staged)]
    return [direct] if direct.multiplier == staged.multiplier else [staged, direct]


def _with_patches(plan: ContractionLayout) -> list[ContractionLayout]:
    """Short runs, such as a first layer's, leave most of a long step empty."""
    copies = plan.run_count * plan.run_steps
    if not isinstance(plan.multiplier, AcrossDot) or copies > _MOST_PATCH_COPIES:
        return []
    patched = plan.retiled(copies_patches=1)
    return [patched] if patched.run_steps < copies else []


def _ways_to_finish(plan: ContractionLayout) -> list[ContractionLayout]:
    if not isinstance(plan.multiplier, AcrossDot):
        return [plan]
    nest, lanes = plan.nest, plan.job.target.vector_bytes * 8 // plan.total.bits
    is_dense = all(step_of(each, plan.shape.channel_loop) == 1 for each in nest.outputs)
    if not is_dense or plan.shape.channels < lanes or natural_lanes(plan.job, nest) != lanes:
        return [plan]
    return [plan, plan.retiled(finish_lanes=lanes, starts_from_bias=0)]


def _tiles(plan: ContractionLayout) -> list[ContractionLayout]:
    shape, multiplier = plan.shape, plan.multiplier
    extents = shape.rows.outputs, shape.columns.outputs, plan.registers(shape.channels)
    least = max(multiplier.column_multiple, plan.tiling.finish_lanes)

    def fits(pixels: int, registers: int) -> bool:
        if plan.tiling.finish_lanes > 1 and plan.retiled(tile_registers=registers).holds_weights:
            return pixels + registers <= plan.job.target.vector_registers
        return multiplier.fits(pixels, registers)

    sizes = [
        (rows, columns, registers)
        for rows in range(1, min(extents[0], _MOST_TILE_PIXELS) + 1)
        for columns in range(1, min(extents[1], _MOST_TILE_PIXELS // rows) + 1)
        for registers in range(least, min(extents[2], _MOST_TILE_REGISTERS) + 1, least)
        if rows * columns * registers == least or fits(rows * columns, registers)
    ]

    def multiplying(size: tuple[int, ...]) -> float:
        return sum(
            down * across * blocks * multiplier.cycles(rows * columns, registers)
            for (rows, down), (columns, across), (registers, blocks) in itertools.product(
                *map(pieces, extents, size)
            )
        )

    if not plan.job.target.is_microcontroller:  # Code size and RAM hardly matter there.
        sizes = sorted(sizes, key=multiplying)[:_BEST_TILES]
    return [plan.retiled(tile_rows=y, tile_columns=x, tile_registers=n) for y, x, n in sizes]


def _unrolls(plan: ContractionLayout) -> list[int]:
    tiling, steps = plan.tiling, plan.run_steps
    if not plan.job.target.keeps_order:  # A C compiler hoists the loads of later steps, and spills.
        return [1]
    if not plan.job.target.is_microcontroller:
        return [steps if steps <= _MOST_SPELLED_STEPS else plan.multiplier.host_unroll]
    size = plan.multiplier.instructions(
        tiling.tile_rows * tiling.tile_columns, tiling.tile_registers
    )
    choices = set()
    for most in (max(1, int(budget / size)) for budget in _UNROLLED_INSTRUCTIONS):
        most = min(most, plan.multiplier.reach_bytes // (plan.multiplier.field.bits // 8))
        whole = [n for n in (steps * plan.run_count, steps) if n <= most]
        even = (n for n in range(most, most // 2, -1) if steps % n == 0)
        choices.add(whole[0] if whole else next(even, most))
    return sorted(choices)


def _orders(plan: ContractionLayout) -> list[ContractionLayout]:
    """On a host either a block of weights or a tile of activations stays in the nearest cache."""
    target, shape = plan.job.target, plan.shape
    if target.is_microcontroller:
        return [plan]
    pixels = shape.rows.outputs * shape.columns.outputs

    def is_far(size: int) -> int:
        return int(pixels > 1 and target.vector_bytes > 0 and 4 * size > target.l2_cache_bytes)

    weights = plan.weight_bytes(shape.channels) if plan.has_packed_weights else 0
    results = (
        plan.nest.iterations(plan.nest.parallel_loops) * plan.nest.outputs[0].element.bits // 8
    )
    plan = plan.retiled(prefetches_results=is_far(results // 2))
    has_blocks = int(shape.channels > plan.block_channels)
    orders = [plan.retiled(shares_blocks=has_blocks, prefetches=has_blocks and is_far(weights))]
    if pixels > 1 and 0 < 2 * weights <= target.l2_cache_bytes:
        is_matrix = not plan.tiling.is_staged and shape.columns.outputs == shape.rows.taps == 1
        prefetches = is_matrix and is_far(plan.band.byte_size(shape.rows.outputs))
        by_tiles = plan.retiled(holds_tiles=1, prefetches=int(prefetches))
        return [by_tiles] if prefetches else [by_tiles, *orders]
    return orders


def _heights(plan: ContractionLayout) -> list[int]:
    rows, tiling = plan.shape.rows, plan.tiling
    heights = band_heights(rows.outputs, tiling.tile_rows)
    if rows.loop != NO_LOOP and plan.nest.extent(rows.loop) is None:
        return [each for each in heights if each % tiling.tile_rows == 0]
    return heights


def _best_schedules(base: ContractionLayout) -> Iterator[Schedule]:
    """Tiles are ranked first, and only the best get every band height and unrolling."""
    job, rows = base.job, base.shape.rows.outputs
    tiles = [tile.retiled(band_rows=rows, unroll=_unrolls(tile)[-1]) for tile in _tiles(base)]
    ranked = sorted(tiles, key=cost)
    if job.target.is_microcontroller:
        shortest = min(tiles, key=lambda tile: cost(tile.retiled(unroll=1))[1] * cost(tile)[0])
        ranked[_BEST_TILES:] = [shortest]
    else:
        del ranked[_BEST_HOST_TILES:]
    plans = [
        tile.retiled(band_rows=height, unroll=unroll)
        for tile in itertools.chain.from_iterable(map(_orders, ranked))
        for height in _heights(tile)
        for unroll in _unrolls(tile)
    ]
    for plan, cycles, code_bytes in pareto_front(
        [(plan, *cost(plan)) for plan in plans],
        lambda entry: (entry[1], entry[2], _working_bytes(entry[0])),
    ):
        source, is_staged = plan.shape.activations.access, bool(plan.tiling.is_staged)
        yield Schedule(
            KIND,
            asdict(plan.tiling),
            cycles,
            code_bytes,
            plan.scratch_bytes,
            tuple(sorted(map(job.argument_number, plan.packed_accesses))),
            job.in_place_overwrites() + plan.bands.overwrites(job, source, is_staged),
        )


def _working_bytes(plan: ContractionLayout) -> int:
    """Rows that are read in place cost memory too: the output cannot overwrite them yet."""
    return plan.scratch_bytes + (
        0 if plan.tiling.is_staged else plan.band.byte_size(plan.tiling.band_rows)
    )
