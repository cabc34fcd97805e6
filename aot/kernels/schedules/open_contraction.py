"""Contractions whose channels, depth or image have dynamic sizes, such as attention's.

Totals are a register tile, as in `contraction.py`, but operands are read through their accesses.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from aot.dialects.stream import Schedule
from aot.ir.affine import Affine
from aot.kernels import loop_ir as ir
from aot.kernels.evaluator import Evaluator, Point
from aot.kernels.numerics.legalize import held_as
from aot.kernels.schedules.multipliers import multiply_add
from aot.kernels.schedules.plan import Constants, Job
from aot.kernels.schedules.staging import factor_value
from aot.kernels.schedules.window import NO_LOOP, Operand

KIND = "open-contraction"
_TILE_ROWS = 6
_BAND_ROWS = 32 * _TILE_ROWS
_MOST_PACKED_STEPS = 8192


def offer(job: Job) -> Iterator[Schedule]:
    nest, found, target = job.nest, job.contraction, job.target
    if nest is None or found is None or job.static_contraction or not nest.parallel_loops:
        return
    if target.is_microcontroller or not target.vector_bytes:
        return
    for which in (0, 1):
        uses = [nest.parallel_loops[-1] in each.access.loops for each in found.operands]
        if uses[which] and not uses[1 - which]:
            plan = OpenContractionPlan(job, Schedule(KIND, {"weights": which}))
            # Its loads are less well arranged, and its last tiles narrow.
            steps = nest.iterations(range(len(nest.extents)))
            cycles = (2 * steps + 8 * nest.iterations(nest.parallel_loops)) // plan.lanes
            overwrites = job.in_place_overwrites()
            yield Schedule(
                KIND, {"weights": which}, cycles, 4000, plan.scratch_bytes, (), overwrites
            )


def _cover(
    kernel: Evaluator, extent: ir.Index, sizes: Sequence[int]
) -> Iterator[tuple[ir.Expr, int]]:
    """A loop for each size of tile, largest first; the last size is 1."""
    builder, start = kernel.builder, ir.as_index(0)
    if ir.known(extent) is not None:
        yield from builder.tiles(extent, sizes[0])
        return
    for size in sizes:
        stop = builder.let((extent - start) // size * size + start)
        with builder.loop(stop, start, size) as first:
            yield first, size
        start = stop


class OpenContractionPlan:
    def __init__(self, job: Job, schedule: Schedule) -> None:
        assert job.nest is not None
        assert job.contraction is not None
        self.nest = job.nest
        self.activations, self.weights = job.contraction.roles(schedule.parameters["weights"])
        (self.total,) = held_as(job.contraction.total)
        self.lanes = max(1, job.target.vector_bytes * 8 // self.total.bits)
        *others, self.channel_loop = self.nest.parallel_loops
        shared = (loop for loop in others if loop not in self.weights.access.loops)
        self.row_loop = max(shared, default=NO_LOOP)
        self.outer_loops = [loop for loop in others if loop != self.row_loop]
        self.rows = Affine.of(1) if self.row_loop == NO_LOOP else self.nest.extents[self.row_loop]
        self.step_bytes = 2 * self.lanes * self.total.bits // 8

    @property
    def scratch_bytes(self) -> int:
        """A block of weights is gathered once for a band, if its channels are not neighbours."""
        loops = self.nest.reduction_loops
        is_strided = self.weights.access.static_step(self.channel_loop) != 1
        if not is_strided or self.row_loop == NO_LOOP or None in map(self.nest.extent, loops):
            return 0
        steps = self.nest.iterations(loops)
        return steps * self.step_bytes if steps <= _MOST_PACKED_STEPS else 0

    @property
    def workgroups(self) -> Affine:
        count = self.rows.ceildiv(_BAND_ROWS)
        for loop in self.outer_loops:
            count = count * self.nest.extents[loop]
        return count

    def pack(self, constants: Constants) -> bytes:
        return b""

    def emit(self, kernel: Evaluator) -> None:
        builder = kernel.builder
        extents = [builder.let(kernel.affine(extent)) for extent in self.nest.extents]
        bands = builder.let(kernel.affine(self.rows.ceildiv(_BAND_ROWS)))
        depth = {loop: extents[loop] for loop in self.nest.reduction_loops}
        with builder.loop(kernel.end, kernel.first, hint="workgroup") as workgroup:
            top = builder.let(workgroup % bands * _BAND_ROWS, "top")
            height = builder.minimum(kernel.affine(self.rows) - top, _BAND_ROWS)
            origin = kernel.unravelled(builder.let(workgroup // bands), self.nest, self.outer_loops)
            sizes = sorted({2 * self.lanes, max(1, self.lanes // 2), 1}, reverse=True)
            for channel, lanes in _cover(kernel, extents[self.channel_loop], sizes):
                block = origin.moved(self.channel_loop, channel).spanning(self.channel_loop, lanes)
                if self.scratch_bytes:
                    place = builder.cursor(kernel.scratch, hint="to")
                    with kernel.loops(depth, block) as point:
                        builder.store(self._value(kernel, self.weights, point), place, 0)
                        builder.advance(place, self.step_bytes)
                for row, rows in _cover(kernel, height, (_TILE_ROWS, 1)):
                    self._tile(kernel, block.moved(self.row_loop, top + row), rows, depth)

    def _value(self, kernel: Evaluator, operand: Operand, point: Point) -> ir.Expr:
        (stored,) = kernel.load(operand.access, point)
        value = factor_value(operand.factor, stored, self.total)
        return kernel.builder.let(ir.broadcast(value, point.lanes))

    def _tile(
        self, kernel: Evaluator, first: Point, rows: int, depth: Mapping[int, ir.Expr]
    ) -> None:
        builder, nest = kernel.builder, self.nest
        points = [first.moved(self.row_loop, row) for row in range(rows)]
        builder.free_vector_registers()
        totals = [builder.variable(kernel.initial_totals(nest, each)[0][0]) for each in points]
        packed = builder.cursor(kernel.scratch, hint="weights") if self.scratch_bytes else None
        with kernel.loops(depth, first) as point:
            if packed:
                weights = builder.load(totals[0].type, packed, 0)
                builder.advance(packed, self.step_bytes)
            else:
                weights = self._value(kernel, self.weights, point)
            for row, total in enumerate(totals):
                value = self._value(kernel, self.activations, point.moved(self.row_loop, row))
                builder.assign(total, multiply_add(value, weights, total))
        for each, total in zip(points, totals, strict=True):
            kernel.finish(nest, each, [(total,)])
