"""Depthwise windows without a vector unit: one channel at a time, from a copy of its plane.

In the plane a channel's neighbours are neighbours in memory, so a tile of outputs shares its loads
and a dual multiply takes two taps at once. The border is padded once for all channels, and since
a channel is copied before any of it is written, the output can replace the input.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from aot.dialects.scalar_kinds import Kind
from aot.dialects.stream import Overwrite, Schedule
from aot.ir.affine import Affine
from aot.ir.types import I16, I32, FloatType, numpy_dtype, storage_bits
from aot.kernels import elements
from aot.kernels import loop_ir as ir
from aot.kernels.evaluator import Evaluator, Point
from aot.kernels.schedules import packing
from aot.kernels.schedules.depthwise_shape import DepthwiseShape, match_depthwise
from aot.kernels.schedules.multipliers import multiply_add
from aot.kernels.schedules.packing import ChannelConstants
from aot.kernels.schedules.plan import Constants, Job
from aot.kernels.schedules.staging import Run, Stager
from aot.kernels.schedules.window import step_of
from aot.targets.description import DotProduct, round_up

KIND = "depthwise-planes"


@dataclass(frozen=True)
class _Tiling:
    tile_columns: int
    copy_unroll: int


class _Product(NamedTuple):
    """One multiply of a kernel row: `taps` taps from `tap` on, at `position`, into `column`."""

    tap: int
    taps: int
    position: int
    column: int


def offer(job: Job, constants: Constants) -> Iterator[Schedule]:
    shape = match_depthwise(job)
    packed = shape.packed_arguments(job, constants) if shape else None
    if shape is None or packed is None:
        return
    yield from job.remembered((KIND, packed), lambda: _tilings(job, shape, packed))


def _tilings(job: Job, shape: DepthwiseShape, packed: tuple[int, ...]) -> Iterator[Schedule]:
    overwrites = job.in_place_overwrites() + _overwrites_input(job, shape)
    for columns, unroll in itertools.product(range(1, min(shape.columns.outputs, 12) + 1), (4, 16)):
        tiling = asdict(_Tiling(columns, unroll))
        plan = DepthwisePlanesPlan(job, Schedule(KIND, tiling, packed=packed))
        if plan.is_usable:
            yield Schedule(KIND, tiling, *plan.cost(), plan.scratch_bytes, packed, overwrites)


def _overwrites_input(job: Job, shape: DepthwiseShape) -> tuple[Overwrite, ...]:
    """Safe if input and output both interleave the same channels, so that each keeps to its own."""
    source, (output, *others) = shape.activations.access, shape.nest.outputs
    if others or shape.outer_loops or output.tensor not in job.views.executable.returned:
        return ()
    if not job.is_only_use(source) or storage_bits(output.element) != source.element.bits:
        return ()
    for access in (source, output):
        steps = [step_of(access, loop) for loop in access.loops if loop != shape.channel_loop]
        is_interleaved = all(step % shape.channels == 0 for step in [*steps, access.offset.offset])
        if not (access.is_static and is_interleaved and step_of(access, shape.channel_loop) == 1):
            return ()
    return (Overwrite(0, job.argument_number(source)),)


class DepthwisePlanesPlan:
    def __init__(self, job: Job, schedule: Schedule) -> None:
        shape = match_depthwise(job)
        assert shape is not None
        self.shape: DepthwiseShape = shape
        self.target, self.tiling = job.target, _Tiling(**schedule.parameters)
        self.constants = ChannelConstants.of(job, schedule.packed)
        self.alignment = max(
            4, shape.total.bits // 8, *(each.element.bits // 8 for each in self.constants.accesses)
        )
        self.field, self.weight = shape.narrowest(shape.activations), shape.narrowest(shape.weights)
        self.is_dual = (
            job.target.dot_product is DotProduct.DUAL_16
            and shape.total == I32
            and max(self.field.bits, self.weight.bits) <= 16
        )
        if self.is_dual:
            self.field = self.weight = I16
        self.stager = Stager(
            job.target, shape.activations, self.field, unroll=self.tiling.copy_unroll
        )
        self.row_step = round_up(shape.columns.positions, 1 + self.is_dual)
        products = self._products(self.tiling.tile_columns)
        # The first tap of each word of a kernel row. A lone tap uses half of a word if one has it.
        self.words = sorted({each.tap for each in products if each.taps == 2})
        for each in sorted(products):
            if self._word_of(each) is None:
                self.words = sorted([*self.words, each.tap])

    def _products(self, columns: int) -> list[_Product]:
        axis, products = self.shape.columns, []
        for column in range(columns):
            tap = 0
            while tap < axis.taps:
                position = column * axis.stride + tap * axis.dilation
                is_pair = self.is_dual and position % 2 == 0 and axis.dilation == 1
                taps = 2 if is_pair and tap + 1 < axis.taps else 1
                products.append(_Product(tap, taps, position, column))
                tap += taps
        return products

    def _word_of(self, product: _Product) -> int | None:
        firsts = (
            [product.tap, product.tap - 1] if self.is_dual and product.taps == 1 else [product.tap]
        )
        return next((self.words.index(tap) for tap in firsts if tap in self.words), None)

    @property
    def _word_bytes(self) -> int:
        return 4 if self.is_dual else self.weight.bits // 8

    @property
    def _plane_runs(self) -> list[Run]:
        rows, columns = self.shape.rows, self.shape.columns
        return [
            Run(len(rows.valid), rows.step, self.row_step),
            Run(len(columns.valid), columns.step, 1),
        ]

    @property
    def scratch_bytes(self) -> int:
        return self.shape.rows.positions * self.row_step * self.stager.field_bytes

    @property
    def workgroups(self) -> Affine:
        return Affine.of(self.shape.channels)

    def _load_groups(self, columns: int) -> list[list[_Product]]:
        """The products of a kernel row, in batches whose operands are loaded together."""
        products = sorted(
            self._products(columns), key=lambda each: (self._word_of(each), each.column)
        )
        size = 2 if self.is_dual else 1
        batches = itertools.groupby(products, lambda each: (self._word_of(each) or 0) // size)
        return [list(batch) for _, batch in batches]

    def _data(self, batch: list[_Product]) -> list[int]:
        """The elements, or for a dual multiply the words, of the plane that a batch reads."""
        return sorted({each.position // (1 + self.is_dual) for each in batch})

    @property
    def is_usable(self) -> bool:
        """Whether a tile fits the registers and, for a dual multiply, starts on a whole word."""
        columns, axis = self.tiling.tile_columns, self.shape.columns
        if self.is_dual and columns < axis.outputs and columns * axis.stride % 2:
            return False
        operands = max(len(self._data(batch)) for batch in self._load_groups(columns))
        is_float = isinstance(self.shape.total, FloatType) and self.target.has_fpu
        registers = 32 if is_float else self.target.integer_registers
        return columns <= 1 + self.is_dual or columns + operands + 3 + self.is_dual <= registers

    def cost(self) -> tuple[int, int]:
        """Cycles, and bytes of code."""
        shape = self.shape
        finishing = 1 + shape.nest.finishing_instructions

        def instructions(columns: int) -> int:
            products, batches = self._products(columns), self._load_groups(columns)
            row = len(products) + len(self._data(products)) + len(self.words) + len(batches)
            return columns and shape.rows.taps * row + columns * finishing + 14

        whole, rest = divmod(shape.columns.outputs, self.tiling.tile_columns)
        row = whole * instructions(self.tiling.tile_columns) + instructions(rest)
        plane = shape.rows.outputs * row + self.stager.cycles(self._plane_runs) + 20
        cycles = plane * shape.channels * shape.nest.iterations(shape.outer_loops)
        code = instructions(self.tiling.tile_columns) + instructions(rest)
        return round(cycles), 4 * (code + 3 * self.tiling.copy_unroll) + 120

    def _sizes(self) -> tuple[int, int, int]:
        """The bytes of a channel's bias, of its weights, and of all of it."""
        bias = self.alignment if self.constants.bias else 0
        weights = round_up(
            self.shape.rows.taps * len(self.words) * self._word_bytes, self.alignment
        )
        return bias, weights, bias + weights + self.constants.epilogue_bytes(1, self.alignment)

    def pack(self, constants: Constants) -> bytes:
        shape = self.shape
        loops = [[shape.channel_loop], []]
        values = {
            each: packing.gather(shape.nest, each, constants, loops)
            for each in self.constants.accesses
        }
        taps = [tap + half for tap in self.words for half in range(1 + self.is_dual)]
        weights = np.pad(shape.weight_values(constants), [(0, 0), (0, 0), (0, 1)])[..., taps]
        arrays = [values[self.constants.bias]] if self.constants.bias else []
        arrays.append(weights.astype(numpy_dtype(self.weight)))
        pieces = [packing.as_rows_of_bytes(array, self.alignment) for array in arrays]
        pieces += self.constants.pack_epilogue(values, slice(None), self.alignment)
        return np.concatenate(pieces, axis=1).tobytes()

    def emit(self, kernel: Evaluator) -> None:
        shape, builder = self.shape, kernel.builder
        rows, columns = shape.rows, shape.columns
        if rows.is_padded or columns.is_padded:
            self.stager.pad(kernel, 0, [Run(rows.positions * self.row_step, 0, 1)])
        outer = {loop: kernel.affine(shape.nest.extents[loop]) for loop in shape.outer_loops}
        with (
            builder.loop(kernel.end, kernel.first, hint="channel") as channel,
            kernel.loops(outer, Point().moved(shape.channel_loop, channel)) as origin,
        ):
            skipped = rows.valid.start * rows.step + columns.valid.start * columns.step
            source = kernel.offset(shape.activations.access, origin) + skipped
            target = rows.valid.start * self.row_step + columns.valid.start
            self.stager.copy(kernel, source, target, self._plane_runs)
            block = builder.cursor(kernel.weights, channel * self._sizes()[2], "block")
            with builder.loop(rows.outputs, hint="y") as row:
                for column, count in builder.tiles(columns.outputs, self.tiling.tile_columns, "x"):
                    start = row * (rows.stride * self.row_step) + column * columns.stride
                    window = builder.cursor(
                        kernel.scratch, start * self.stager.field_bytes, "window"
                    )
                    first = origin.moved(rows.loop, row).moved(columns.loop, column)
                    self._tile(kernel, block, window, first, count)

    def _tile(
        self, kernel: Evaluator, block: ir.Cursor, window: ir.Cursor, first: Point, count: int
    ) -> None:
        shape, builder = self.shape, kernel.builder
        bias_bytes, weight_bytes, _ = self._sizes()
        bias = builder.load(ir.ValueType(shape.total), block, 0) if self.constants.bias else None
        starts = (
            shape.start(kernel, bias, first.moved(shape.columns.loop, n)) for n in range(count)
        )
        totals = [builder.variable(start, "total") for start in starts]

        def load(stored: ir.Element, place: ir.Place, offset: int) -> ir.Expr:
            value = builder.load(ir.ValueType(I32 if self.is_dual else stored), place, offset)
            return builder.let(elements.resize(value, shape.total))

        unit = 4 if self.is_dual else self.stager.field_bytes
        for row in range(shape.rows.taps):
            data: dict[int, ir.Expr] = {}
            row_offset = row * shape.rows.dilation * self.row_step * self.stager.field_bytes
            for batch in self._load_groups(count):
                for at in self._data(batch):
                    data[at] = data.get(at) or load(self.field, window, row_offset + at * unit)
                weights = {
                    word: load(
                        self.weight,
                        block,
                        bias_bytes + (row * len(self.words) + word) * self._word_bytes,
                    )
                    for word in sorted({self._word_of(each) or 0 for each in batch})
                }
                for each in batch:
                    word = self._word_of(each) or 0
                    operands = data[each.position // (1 + self.is_dual)], weights[word]
                    halves = each.position % 2, each.tap - self.words[word]
                    total = self._multiply(each, operands, halves, totals[each.column])
                    builder.assign(totals[each.column], total)
                builder.hold((window, block), totals)
        preloaded = self.constants.load_epilogue(
            kernel, block, bias_bytes + weight_bytes, 1, self.alignment
        )
        first = kernel.anchored(first, shape.nest.final_accesses)
        for column, total in enumerate(totals):
            kernel.finish(
                shape.nest, first.moved(shape.columns.loop, column), [(total,)], preloaded
            )

    def _multiply(
        self,
        product: _Product,
        operands: tuple[ir.Expr, ir.Expr],
        halves: tuple[int, int],
        total: ir.Expr,
    ) -> ir.Expr:
        if product.taps == 2:
            return ir.Dot(total.type, total, *operands, 16)
        if not self.is_dual:
            return multiply_add(*operands, total)
        left, right = (
            ir.apply(Kind.SHRSI, word if half else ir.apply(Kind.SHLI, word, 16), 16)
            for word, half in zip(operands, halves, strict=True)
        )
        return multiply_add(left, right, total)
