"""Depthwise windows on a unit that sums a whole vector of products into a scalar.

For a few channels at a time a band is transposed to strips: one for each channel, as
[column][row]. A strip is so shallow that one vector spans several columns of a window, or all of
it. The weights have zeros where that vector holds other rows.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass

import numpy as np

from aot.dialects.scalar_kinds import Kind
from aot.dialects.stream import Schedule
from aot.ir.affine import Affine
from aot.ir.attributes import Array
from aot.ir.types import I8, I32
from aot.kernels import loop_ir as ir
from aot.kernels.evaluator import Evaluator, Point
from aot.kernels.schedules.banded import Bands
from aot.kernels.schedules.depthwise_shape import DepthwiseShape, match_depthwise
from aot.kernels.schedules.general import natural_lanes
from aot.kernels.schedules.lane_weights import LaneWeights
from aot.kernels.schedules.multipliers import AcrossDot
from aot.kernels.schedules.packing import ChannelConstants
from aot.kernels.schedules.plan import Constants, Job
from aot.kernels.schedules.staging import Run, Stager
from aot.kernels.schedules.window import step_of

KIND = "depthwise-strips"
_LANES = 4  # channels that are finished together
_SCATTERED_LANES = 8
_MOST_SCATTERED_BYTES = 1 << 16  # The offsets of eight lanes have 16 bits.
_MOST_BAND_ROWS = 6
_MOST_SPELLED_COLUMNS = 8


@dataclass(frozen=True)
class _Tiling:
    band_rows: int
    group_channels: int
    stages_all: int  # every group before any is computed, so that the output can follow closely


def offer(job: Job, constants: Constants) -> Iterator[Schedule]:
    shape = match_depthwise(job) if job.target.has_helium else None
    packed = shape.packed_arguments(job, constants) if shape else None
    if shape is None or packed is None or shape.total != I32:
        return
    factor, access = shape.activations.factor, shape.activations.access
    is_plain = factor.type == I8 and not factor.is_unsigned and not factor.zero_point
    if is_plain and shape.weights.factor.fits(8) and step_of(access, shape.channel_loop) == 1:
        yield from job.remembered((KIND, packed), lambda: _tilings(job, shape, packed))


def _tilings(job: Job, shape: DepthwiseShape, packed: tuple[int, ...]) -> Iterator[Schedule]:
    if natural_lanes(job, shape.nest) != _LANES:
        return
    heights = range(1, min(shape.rows.outputs, _MOST_BAND_ROWS) + 1)
    for height, group, stages_all in itertools.product(heights, (4, 8, 16), (0, 1)):
        tiling = asdict(_Tiling(height, group, stages_all))
        plan = DepthwiseStripsPlan(job, Schedule(KIND, tiling, packed=packed))
        if group <= shape.channels and _SCATTERED_LANES * plan.strip_bytes <= _MOST_SCATTERED_BYTES:
            overwrites = plan.bands.overwrites(job, shape.activations.access, bool(stages_all))
            if shape.channels % group == 0:  # Otherwise some channels are computed twice.
                overwrites += job.in_place_overwrites()
            yield Schedule(KIND, tiling, *plan.cost(), plan.scratch_bytes, packed, overwrites)


@dataclass(frozen=True)
class _StripWeights(LaneWeights):
    """The taps of a block are [step][channel][byte of the step]."""

    group_channels: int
    steps: list[int]  # where in a window each vector starts
    places: list[tuple[int, int]]  # for each tap, its step and its byte there
    depth: int

    @property
    def block_starts(self) -> Sequence[int]:
        """The last group overlaps the one before, if the channels do not divide."""
        size, channels = self.group_channels, self.shape.channels
        groups = (min(first, channels - size) for first in range(0, channels, size))
        return [group + block for group in groups for block in range(0, size, self.lanes)]

    def tap_bytes(self, lanes: int) -> int:
        return len(self.steps) * lanes * self.depth

    def arranged(self, weights: Array) -> Array:
        block = np.zeros((len(self.steps), len(weights), self.depth), weights.dtype)
        for (step, byte), tap in zip(self.places, weights.reshape(len(weights), -1).T, strict=True):
            block[step, :, byte] = tap
        return block


class DepthwiseStripsPlan:
    def __init__(self, job: Job, schedule: Schedule) -> None:
        shape = match_depthwise(job)
        assert shape is not None
        self.shape: DepthwiseShape = shape
        self.tiling, depth = _Tiling(**schedule.parameters), job.target.vector_bytes
        self.multiplier = AcrossDot(job.target, I32, I8, I8, 1, depth)
        self.stager = Stager(job.target, shape.activations, I8)
        self.bands = Bands(shape.nest, shape.outer_loops, shape.rows, self.tiling.band_rows)
        self.column_bytes = shape.rows.span(self.tiling.band_rows)
        self.strip_bytes = shape.columns.positions * self.column_bytes
        taps = [
            column * shape.columns.dilation * self.column_bytes + row * shape.rows.dilation
            for row in range(shape.rows.taps)
            for column in range(shape.columns.taps)
        ]
        steps = [0]
        for tap in sorted(taps):
            steps += [tap] * (tap >= steps[-1] + depth)
        numbers = np.searchsorted(steps, taps, side="right") - 1
        places = [(int(n), tap - steps[n]) for n, tap in zip(numbers, taps, strict=True)]
        constants, group = ChannelConstants.of(job, schedule.packed), self.tiling.group_channels
        self.weights = _StripWeights(shape, constants, I8, I32, _LANES, group, steps, places, depth)

    @property
    def _strip_count(self) -> int:
        return self.shape.channels if self.tiling.stages_all else self.tiling.group_channels

    @property
    def scratch_bytes(self) -> int:
        """With room for the last vector to read past the end."""
        return self._strip_count * self.strip_bytes + self.multiplier.depth

    @property
    def workgroups(self) -> Affine:
        return self.bands.count

    def cost(self) -> tuple[int, int]:
        """Cycles, and bytes of code."""
        shape, group, steps = self.shape, self.tiling.group_channels, len(self.weights.steps)
        scatters = 1 + 3 * -(-group // _SCATTERED_LANES)
        cycles, code = 0, 40
        for height, count in self.bands.heights():
            weights = 0 if steps == 1 else -(-height // 2) * steps * _LANES
            pixel = 2 * _LANES * steps + 4 + shape.nest.finishing_instructions
            column = height * pixel + weights + 10
            staging = shape.rows.span(height) * (len(shape.columns.valid) * scatters + 12)
            blocks = group // _LANES * (shape.columns.outputs * column + 20)
            cycles += count * -(-shape.channels // group) * (staging + blocks + 10)
            code += (
                column + 2 * scatters * min(len(shape.columns.valid), _MOST_SPELLED_COLUMNS) + 50
            )
        return cycles, 4 * code

    def pack(self, constants: Constants) -> bytes:
        return self.weights.pack(constants)

    def emit(self, kernel: Evaluator) -> None:
        shape, builder, size = self.shape, kernel.builder, self.tiling.group_channels
        if shape.columns.is_padded:
            self.stager.pad(kernel, 0, [Run(self._strip_count * self.strip_bytes, 0, 1)])
        for origin, first_row, height, _ in self.bands.each(kernel):
            assert isinstance(height, int)
            if self.tiling.stages_all:
                for group, strip in self._groups(kernel, origin):
                    self._stage(kernel, group, strip, first_row, height)
            block = builder.cursor(kernel.weights, hint="block")
            for group, strip in self._groups(kernel, origin):
                if not self.tiling.stages_all:
                    self._stage(kernel, group, strip, first_row, height)
                with builder.loop(size, step=_LANES, hint="channel") as channel:
                    corner = group.moved(shape.rows.loop, first_row)
                    corner = corner.moved(shape.channel_loop, channel)
                    self._block(kernel, block, corner, channel + strip, height)
                    builder.advance(block, self.weights.block_bytes(_LANES))

    def _groups(self, kernel: Evaluator, origin: Point) -> Iterator[tuple[Point, ir.Index]]:
        """Opens the loop over the groups of channels. Yields one, and its first strip's number."""
        builder, channels, size = kernel.builder, self.shape.channels, self.tiling.group_channels
        with builder.loop(channels, step=size, hint="group") as start:
            first = builder.minimum(start, channels - size) if channels % size else start
            yield origin.moved(self.shape.channel_loop, first), first * self.tiling.stages_all

    def _stage(
        self, kernel: Evaluator, group: Point, strip: ir.Index, first_row: ir.Expr, height: int
    ) -> None:
        builder, rows, columns = kernel.builder, self.shape.rows, self.shape.columns
        access, top = self.shape.activations.access, first_row * rows.stride
        start = kernel.offset(access, group) + top * rows.step + columns.valid.start * columns.step
        source = builder.cursor(kernel.buffers[access.tensor], start, "from")
        corner = strip * self.strip_bytes + columns.valid.start * self.column_bytes
        target = builder.cursor(kernel.scratch, corner, "to")
        count = len(columns.valid)
        with builder.loop(rows.span(height), hint="row") as row:
            is_inside = ir.apply(Kind.CMPI_ULT, row + top - rows.valid.start, len(rows.valid))
            with builder.when(is_inside) if rows.is_padded else nullcontext():
                self._scatter_row(kernel, source, target)
                builder.advance(source, rows.step - count * columns.step)
            if rows.is_padded:
                with builder.otherwise():
                    self._scatter_row(kernel, None, target)
                    builder.advance(source, rows.step)
            builder.advance(target, 1 - count * self.column_bytes)

    def _scatter_row(self, kernel: Evaluator, source: ir.Cursor | None, target: ir.Cursor) -> None:
        """Moves both cursors past the row. Without `source` it is one of the padding."""
        builder, columns, size = kernel.builder, self.shape.columns, self.tiling.group_channels
        lanes, count = min(size, _SCATTERED_LANES), len(columns.valid)
        offsets = ir.concatenate(tuple(ir.as_index(n * self.strip_bytes) for n in range(lanes)))
        sizes = range(_MOST_SPELLED_COLUMNS if source else 1, 2, -1)
        for _, spelled in builder.tiles(count, next((n for n in sizes if count % n == 0), 2)):
            for _, first in itertools.product(range(spelled), range(0, size, lanes)):
                if source:
                    value = builder.load(ir.ValueType(I8, lanes), source, first)
                else:
                    value = kernel.padding_of(self.shape.activations.access)[0]
                builder.store(ir.broadcast(value, lanes), target, offsets)
                if first + lanes < size:
                    builder.advance(target, lanes * self.strip_bytes)
                    continue
                builder.advance(target, self.column_bytes - first * self.strip_bytes)
                if source:
                    builder.advance(source, columns.step)

    def _block(
        self, kernel: Evaluator, block: ir.Cursor, corner: Point, strip: ir.Expr, height: int
    ) -> None:
        """A band of one vector of channels, a column at a time."""
        shape, builder = self.shape, kernel.builder
        strips = [
            builder.cursor(kernel.scratch, (strip + lane) * self.strip_bytes, "strip")
            for lane in range(_LANES)
        ]
        is_one_step = len(self.weights.steps) == 1
        held = [self._taps(kernel, block, lane) for lane in range(_LANES * is_one_step)]
        with builder.loop(shape.columns.outputs, hint="x") as column:
            top = corner.moved(shape.columns.loop, column).spanning(shape.channel_loop, _LANES)
            top = kernel.anchored(top, shape.nest.final_accesses)
            for first in range(0, height, 2):  # Eight registers can hold a total.
                rows = range(first, min(first + 2, height))
                points = [top.moved(shape.rows.loop, row) for row in rows]
                together = [[row] for row in rows] if held else [rows]
                sums = [
                    pixel
                    for each in together
                    for pixel in self._sums(kernel, block, strips, each, held)
                ]
                starts = self.weights.starts(kernel, block, points)
                totals = [builder.let(a + b) for a, b in zip(sums, starts, strict=True)]
                self.weights.finish(kernel, block, points, totals)
            for cursor in strips:
                builder.advance(cursor, shape.columns.stride * self.column_bytes)

    def _taps(self, kernel: Evaluator, block: ir.Cursor, number: int) -> ir.Expr:
        offset = self.weights.bias_bytes(_LANES) + number * self.multiplier.depth
        return self.multiplier.weights(kernel.builder, block, offset)

    def _sums(
        self,
        kernel: Evaluator,
        block: ir.Cursor,
        strips: Sequence[ir.Cursor],
        rows: Sequence[int],
        held: Sequence[ir.Expr],
    ) -> list[ir.Expr]:
        """For each of `rows`, a vector of the channels' sums."""
        builder, multiplier = kernel.builder, self.multiplier
        zero = ir.Const(ir.ValueType(I32), 0)
        totals = [[builder.variable(zero, "total") for _ in strips] for _ in rows]
        for step, start in enumerate(self.weights.steps):
            for lane, strip in enumerate(strips):
                taps = held[lane] if held else self._taps(kernel, block, step * _LANES + lane)
                for row, pixel in zip(rows, totals, strict=True):
                    data = multiplier.activation(
                        builder, strip, start + row * self.shape.rows.stride
                    )
                    builder.assign(pixel[lane], multiplier.accumulate(pixel[lane], data, taps))
            if not held:
                builder.hold(strips[:2], [total for pixel in totals for total in pixel])
        return [builder.let(ir.concatenate(tuple(pixel))) for pixel in totals]
