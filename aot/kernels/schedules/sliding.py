"""Slides a window over a channels-last input where it lies.

Channels are the innermost loop, so memory is walked in order. The tiles that touch the padding at
the sides are spelled out, and a row in the padding takes a branch, so nothing is copied.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass

from aot.dialects.scalar_kinds import Kind
from aot.kernels import loop_ir as ir
from aot.kernels.evaluator import Evaluator, Point
from aot.kernels.loop_builder import LoopBuilder
from aot.kernels.numerics.legalize import held_as
from aot.kernels.schedules.banded import Bands
from aot.kernels.schedules.lookahead import Lookahead
from aot.kernels.schedules.window import Window, step_of

HOST_INSTRUCTIONS_PER_CYCLE = 3
_MOST_SPELLED_TILES = 5
_MOST_SPELLED_ROWS = 3

# Loads the vector at a position of a tile's row of input, or gives None in the padding.
Reader = Callable[[int], ir.Expr | None]


@dataclass(frozen=True)
class Tile:
    """Neighbouring outputs of one row, each for a vector of channels."""

    points: list[Point]
    top: ir.Expr  # the position of the window's first row
    corner: ir.Cursor  # at that row's first position
    valid: range  # the positions of a row that lie in the input


@dataclass(frozen=True)
class Slider:
    window: Window
    tile_columns: int
    lanes: int

    @property
    def bands(self) -> Bands:
        return Bands(self.window.nest, self.window.outer_loops, self.window.rows, 1)

    def runs(self) -> list[tuple[range, int, range]]:
        """The first columns of tiles that share their code, their width, and their `valid`."""
        axis = self.window.columns
        runs: list[tuple[range, int, range]] = []
        for first in range(0, axis.outputs, self.tile_columns):
            count, start = min(self.tile_columns, axis.outputs - first), first * axis.stride
            valid = range(
                max(0, axis.valid.start - start), min(axis.span(count), axis.valid.stop - start)
            )
            joins = runs and runs[-1][1:] == (count, valid)
            earliest = runs.pop()[0].start if joins else first
            runs.append((range(earliest, first + 1, self.tile_columns), count, valid))
        return runs

    @property
    def is_usable(self) -> bool:
        is_channels_last = step_of(self.window.access, self.window.channel_loop) == 1
        return is_channels_last and len(self.runs()) <= _MOST_SPELLED_TILES

    def cost(self, per_load: float, per_tap: float, per_output: float) -> tuple[int, int]:
        """Cycles and bytes of code, from the instructions of each step on one vector."""
        window, columns = self.window, self.window.columns
        instructions = code = 0.0
        for firsts, count, _ in self.runs():
            loads = min(columns.span(count), count * columns.taps)
            row = loads * per_load + columns.taps * (1 + max(count, 4) * per_tap) + 4
            instructions += len(firsts) * (window.rows.taps * row + count * per_output + 8)
            code += 2 * row + count * per_output + 30
        rows = window.nest.iterations(window.outer_loops) * window.rows.outputs
        blocks = -(-window.channels // self.lanes)
        return round(rows * blocks * instructions / HOST_INSTRUCTIONS_PER_CYCLE), round(5 * code)

    def tiles(self, kernel: Evaluator) -> Iterator[Tile]:
        builder, window = kernel.builder, self.window
        access, rows, columns = window.access, window.rows, window.columns
        size = access.element.bits // 8
        for origin, row, _, _ in self.bands.each(kernel):
            for firsts, count, valid in self.runs():
                with builder.loop(firsts.stop, firsts.start, firsts.step, "x") as column:
                    first = origin.moved(rows.loop, row).moved(columns.loop, column)
                    offset = kernel.offset(access, first) * size
                    start = builder.cursor(kernel.buffers[access.tensor], offset, "window")
                    lookaheads = self._lookaheads(kernel, start, count)
                    for channel, lanes in builder.tiles(window.channels, self.lanes, "channel"):
                        for lookahead in lookaheads:
                            lookahead.fetch(builder, lanes)
                        point = first.moved(window.channel_loop, channel)
                        point = point.spanning(window.channel_loop, lanes)
                        point = kernel.anchored(point, window.nest.final_accesses)
                        builder.free_vector_registers()
                        yield Tile(
                            [point.moved(columns.loop, n) for n in range(count)],
                            row * rows.stride,
                            builder.cursor(start, channel * size, "window"),
                            valid,
                        )

    def _lookaheads(self, kernel: Evaluator, start: ir.Cursor, count: int) -> list[Lookahead]:
        """For the next tile's part of each row that no earlier window has read."""
        rows, columns = self.window.rows, self.window.columns
        size = self.window.access.element.bits // 8
        target = kernel.builder.target
        is_near = 2 * rows.positions * rows.step * size <= target.l2_cache_bytes
        if is_near or target.is_microcontroller:
            return []
        width = count * columns.stride * columns.step * size
        ahead = columns.span(count) * columns.step * size
        return [
            Lookahead(
                kernel.builder.cursor(start, tap * rows.dilation * rows.step * size + ahead),
                width / self.window.channels,
            )
            for tap in range(rows.taps)[-rows.stride :]
        ]

    def rows(
        self, kernel: Evaluator, tile: Tile, skips_padding: bool = False
    ) -> Iterator[tuple[ir.Expr, Reader]]:
        """Opens the loop over the window's rows. Yields its counter for a row of the input, and
        again for one of the padding."""
        builder, rows, access = kernel.builder, self.window.rows, self.window.access
        type_ = ir.ValueType(held_as(access.element)[0], tile.points[0].lanes)
        size = access.element.bits // 8
        for tap in self._row_taps(builder):
            position = tile.top + tap * rows.dilation - rows.valid.start
            is_inside = ir.apply(Kind.CMPI_ULT, position, len(rows.valid))
            with builder.when(is_inside) if rows.is_padded else nullcontext():
                row = builder.cursor(tile.corner, tap * (rows.dilation * rows.step * size), "row")

                def read(position: int, row: ir.Cursor = row) -> ir.Expr | None:
                    offset = position * self.window.columns.step * size
                    return builder.load(type_, row, offset) if position in tile.valid else None

                yield tap, read
            if rows.is_padded and not skips_padding:
                with builder.otherwise():
                    yield tap, lambda _: None

    def _row_taps(self, builder: LoopBuilder) -> Iterator[ir.Expr]:
        count = self.window.rows.taps
        if builder.target.is_microcontroller and count <= _MOST_SPELLED_ROWS:
            yield from map(ir.as_index, range(count))
            return
        with builder.loop(count, hint="tap") as tap:
            yield tap

    def uses(self, tile: Tile) -> dict[int, list[tuple[int, int]]]:
        """For each position of a row, in order, the columns that read it and with which tap."""
        axis = self.window.columns
        uses: dict[int, list[tuple[int, int]]] = {}
        for column in range(len(tile.points)):
            for tap in range(axis.taps):
                uses.setdefault(column * axis.stride + tap * axis.dilation, []).append(
                    (column, tap)
                )
        return dict(sorted(uses.items()))
