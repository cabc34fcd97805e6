"""Workgroups that each compute a band of output rows, for one step of the outer loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aot.dialects.scalar_kinds import Kind
from aot.dialects.stream import Overwrite
from aot.ir.affine import Affine
from aot.ir.attributes import Array
from aot.ir.types import storage_bits
from aot.kernels import loop_ir as ir
from aot.kernels.evaluator import Evaluator, Point
from aot.kernels.nest import Nest
from aot.kernels.schedules.plan import Job
from aot.kernels.schedules.window import NO_LOOP, WindowAxis, step_of
from aot.kernels.views import Access


def band_heights(rows: int, tile_rows: int) -> list[int]:
    """Heights worth trying: whole tiles, that divide the rows or double in size."""
    multiples = range(tile_rows, rows + 1, tile_rows)
    heights = {each for each in multiples[:64] if rows % each == 0}
    heights |= {tile_rows << shift for shift in range(12) if tile_rows << shift < rows}
    return sorted(heights | {rows})


class Share(NamedTuple):
    """What a kernel does of one band. `parts` is the first part, and the one past the last."""

    origin: Point  # the outer loops' counters
    first_row: ir.Expr
    height: ir.Index
    parts: tuple[ir.Index, ir.Index]


@dataclass(frozen=True)
class Bands:
    """Each band is `parts` workgroups, which share its set-up when they run in one range."""

    nest: Nest
    outer_loops: Sequence[int]
    rows: WindowAxis
    height: int
    parts: int = 1

    @property
    def _row_count(self) -> Affine:
        is_dynamic = self.rows.loop != NO_LOOP and self.nest.extent(self.rows.loop) is None
        return self.nest.extents[self.rows.loop] if is_dynamic else Affine.of(self.rows.outputs)

    @property
    def count(self) -> Affine:
        count = self._row_count.ceildiv(self.height) * self.parts
        for loop in self.outer_loops:
            count = count * self.nest.extents[loop]
        return count

    def heights(self) -> list[tuple[int, int]]:
        """Each height that occurs, with the number of bands that have it."""
        whole, rest = divmod(self.rows.outputs, self.height)
        images = self.nest.iterations(self.outer_loops)
        return [(size, n * images) for size, n in ((self.height, whole), (rest, 1)) if size and n]

    @property
    def imbalance(self) -> float:
        """A small charge on the cycles of workgroups that a few threads cannot share evenly."""
        bands = self.nest.iterations(self.outer_loops) * self.rows.outputs / self.height
        whole = sum(count for _, count in self.heights()) * self.parts
        waste = sum(-(-whole // threads) * threads / (bands * self.parts) - 1 for threads in (2, 4))
        return 1 + 0.04 * waste

    def each(self, kernel: Evaluator) -> Iterator[Share]:
        """Opens the loop over the bands that the kernel's workgroups are part of."""
        builder, first, end = kernel.builder, kernel.first, kernel.end
        row_count = builder.let(kernel.affine(self._row_count))
        per_image = builder.let(kernel.affine(self._row_count.ceildiv(self.height)))
        stop = (end + (self.parts - 1)) // self.parts
        with builder.loop(stop, first // self.parts, hint="workgroup") as number:
            point, band = Point(), number
            if self.outer_loops:
                image, band = builder.let(number // per_image), number % per_image
                point = kernel.unravelled(image, self.nest, self.outer_loops)
            parts: tuple[ir.Index, ir.Index] = (0, 1)
            if self.parts > 1:
                before = builder.let(number * self.parts)
                parts = (
                    builder.maximum(ir.as_index(first) - before, 0),
                    builder.minimum(ir.as_index(end) - before, self.parts),
                )
            first_row = builder.let(band * self.height, "top")
            last_height = self.rows.outputs % self.height
            if self._row_count.terms:
                height = builder.minimum(row_count - first_row, self.height)
                yield Share(point, first_row, height, parts)
            elif not last_height:
                yield Share(point, first_row, self.height, parts)
            else:
                last_row = self.rows.outputs - last_height
                with builder.when(ir.apply(Kind.CMPI_SLT, first_row, last_row)):
                    yield Share(point, first_row, self.height, parts)
                with builder.otherwise():
                    yield Share(point, ir.as_index(last_row), last_height, parts)

    def overwrites(self, job: Job, source: Access, is_staged: bool) -> tuple[Overwrite, ...]:
        """How far below its input the output must start, so as to cover only rows that are done.

        Threads need workgroups that can run in any order, so only microcontrollers are offered it.
        """
        output, *others = self.nest.outputs
        is_own_result = output.tensor in job.views.executable.returned and output.is_static
        if not job.target.is_microcontroller or others or not is_own_result:
            return ()
        if not self.nest.is_static or not source.is_static:
            return ()
        if self.rows.step < 0 or not job.is_only_use(source) or storage_bits(output.element) < 8:
            return ()
        first_rows = np.arange(0, self.rows.outputs, self.height)
        last_rows = np.minimum(first_rows + self.height, self.rows.outputs) - 1
        written = self._extreme(output, last_rows, max) + 1
        # An offset that falls in the padding is below what is really read, which is safe.
        read = np.maximum(self._extreme(source, first_rows, min), 0) * (source.element.bits // 8)
        still_needed = np.minimum.accumulate(read[::-1])[::-1]
        written *= storage_bits(output.element) // 8
        gaps = written[:-1] - still_needed[1:] if is_staged else written - still_needed
        return (Overwrite(0, job.argument_number(source), int(gaps.max(initial=0))),)

    def _extreme(self, access: Access, rows: Array, pick: Callable[[int, int], int]) -> Array:
        """The least or greatest offset in each workgroup, given the row that has it."""
        offsets = np.asarray(access.offset.offset)
        for loop in self.outer_loops:
            offsets = offsets[..., None] + np.arange(self.nest.iterations([loop])) * step_of(
                access, loop
            )
        offsets = offsets[..., None] + rows * step_of(access, self.rows.loop)
        for loop in access.loops - {*self.outer_loops, self.rows.loop}:
            offsets = offsets + pick(0, (self.nest.iterations([loop]) - 1) * step_of(access, loop))
        return np.ravel(offsets)
