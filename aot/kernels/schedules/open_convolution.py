"""Convolutions with constant weights on a host, whose image has dynamic sizes.

A workgroup is a band of pixels, counted straight through the image's rows and the batch. Their
windows are copied to scratch memory, so the register tile meets no padding and no dynamic stride.
Its sums go to scratch too, where the epilogue finds them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from aot.dialects.scalar_kinds import Kind
from aot.dialects.stream import Schedule
from aot.ir.affine import Affine
from aot.ir.types import FloatType
from aot.kernels import loop_ir as ir
from aot.kernels.evaluator import Evaluator, Point, is_contiguous
from aot.kernels.numerics.legalize import held_as
from aot.kernels.schedules import packing
from aot.kernels.schedules.multipliers import multiply_add
from aot.kernels.schedules.plan import Constants, Job
from aot.kernels.schedules.staging import factor_value
from aot.kernels.views import Access
from aot.targets.description import round_up

KIND = "open-convolution"
_TILE_REGISTERS = 12
_BAND_PIXELS = (24, 96)  # the least, which still shares each fetch of a weight, and the most
_LONGEST_ROW = 1 << 14  # elements of a pixel's window and its sums together


def offer(job: Job, constants: Constants) -> Iterator[Schedule]:
    nest, found, target = job.nest, job.contraction, job.target
    if nest is None or found is None or job.static_contraction or not nest.parallel_loops:
        return
    if target.is_microcontroller or not target.vector_bytes or not nest.reduction_loops:
        return
    channel_loop, depth = nest.parallel_loops[-1], nest.iterations(nest.reduction_loops)
    if depth + nest.iterations([channel_loop]) > _LONGEST_ROW:
        return
    for which in (0, 1):
        activations, weights = found.roles(which)
        loops = weights.access.loops
        is_layer = channel_loop in loops - activations.access.loops
        is_layer = is_layer and set(nest.reduction_loops) <= loops
        if not is_layer or not packing.can_pack(job, weights.access, constants):
            continue
        pixels = target.l2_cache_bytes // 8 // (depth * found.total.bits // 8)
        band = round_up(min(max(pixels, _BAND_PIXELS[0]), _BAND_PIXELS[1]), _TILE_REGISTERS)
        parameters = {"weights": which, "band": band}
        plan = OpenConvolutionPlan(job, Schedule(KIND, parameters))
        steps = nest.iterations(range(len(nest.extents)))
        cycles = (steps + 8 * nest.iterations(nest.parallel_loops)) // plan.lanes
        packed = (job.argument_number(weights.access),)
        overwrites = job.in_place_overwrites()
        yield Schedule(KIND, parameters, cycles, 2000, plan.scratch_bytes, packed, overwrites)


class OpenConvolutionPlan:
    def __init__(self, job: Job, schedule: Schedule) -> None:
        assert job.nest is not None
        assert job.contraction is not None
        self.nest, self.band = job.nest, schedule.parameters["band"]
        self.activations, self.weights = job.contraction.roles(schedule.parameters["weights"])
        (self.total,) = held_as(job.contraction.total)
        self.size = self.total.bits // 8
        self.lanes = max(1, job.target.vector_bytes // self.size)
        *others, self.channel_loop = self.nest.parallel_loops
        self.group_loops = [loop for loop in others if loop in self.weights.access.loops]
        self.pixel_loops = [loop for loop in others if loop not in self.group_loops]
        self.channels = self.nest.iterations([self.channel_loop])
        self.depth = self.nest.iterations(self.nest.reduction_loops)
        registers = 1 if self.channels <= self.lanes else 2
        self.width, self.rows = registers * self.lanes, _TILE_REGISTERS // registers
        self.pixels = math.prod(
            (self.nest.extents[n] for n in self.pixel_loops), start=Affine.of(1)
        )
        # Scratch memory has a row of sums for each pixel, and then a window for each.
        self.sums_bytes = round_up(self.channels, self.width) * self.size
        self.window_bytes = self.depth * self.size
        self.scratch_bytes = self.band * (self.sums_bytes + self.window_bytes)

    @property
    def workgroups(self) -> Affine:
        return self.pixels.ceildiv(self.band) * self.nest.iterations(self.group_loops)

    def pack(self, constants: Constants) -> bytes:
        """[group][block of channels][depth][channel]"""
        loops = [self.group_loops, self.nest.reduction_loops, [self.channel_loop]]
        weights = packing.gather(self.nest, self.weights.access, constants, loops)
        blocks = packing.padded(weights, 2, self.width).reshape(*weights.shape[:2], -1, self.width)
        return blocks.transpose(0, 2, 1, 3).tobytes()

    def emit(self, kernel: Evaluator) -> None:
        builder = kernel.builder
        pixels = builder.let(kernel.affine(self.pixels))
        groups = self.nest.iterations(self.group_loops)
        with builder.loop(kernel.end, kernel.first, hint="workgroup") as workgroup:
            group, top = (
                builder.let(workgroup % groups),
                builder.let(workgroup // groups * self.band),
            )
            count = builder.let(builder.minimum(pixels - top, self.band))
            origin = kernel.unravelled(group, self.nest, self.group_loops)
            first = kernel.unravelled(top, self.nest, self.pixel_loops)
            first = Point({**origin.counters, **first.counters})
            windows = builder.cursor(kernel.scratch, self.band * self.sums_bytes, "windows")
            with self._each_pixel(kernel, first, count) as (_, point):
                self._stage(kernel, point, windows)
            spare = builder.let((self.rows - 1 - (count - 1) % self.rows) * self.depth)
            with builder.loop(spare) as element:
                builder.store(ir.Const(ir.ValueType(self.total), 0), windows, element * self.size)
            with (
                builder.loop(self.channels, 0, self.width, "channel") as channel,
                builder.loop(count, 0, self.rows, "pixel") as pixel,
            ):
                self._tile(kernel, group, channel, pixel)
            with self._each_pixel(kernel, first, count) as (pixel, point):
                self._finish(kernel, pixel, point)

    @contextmanager
    def _each_pixel(
        self, kernel: Evaluator, first: Point, count: ir.Expr
    ) -> Iterator[tuple[ir.Expr, Point]]:
        """The counters carry like digits, which spares divisions."""
        builder = kernel.builder
        counters = {loop: builder.variable(first[loop], "at") for loop in self.pixel_loops}
        with builder.loop(count, hint="pixel") as pixel:
            current = {loop: builder.let(each) for loop, each in counters.items()}
            yield pixel, Point({**first.counters, **current})
            with ExitStack() as carries:
                for loop, counter in reversed(counters.items()):
                    builder.assign(counter, counter + 1)
                    if loop != self.pixel_loops[0]:
                        end = kernel.affine(self.nest.extents[loop])
                        carries.enter_context(builder.when(ir.apply(Kind.CMPI_EQ, counter, end)))
                        builder.assign(counter, 0)

    def _stage(self, kernel: Evaluator, pixel: Point, place: ir.Cursor) -> None:
        """A window whose corners are inside the image needs no other test."""
        builder, access, loops = kernel.builder, self.activations.access, self.nest.reduction_loops
        guarded = [axis.index for axis in access.axes if axis.limit is not None]
        if not guarded or any(not n.is_linear or len(n.dims & {*loops}) > 1 for n in guarded):
            self._copy(kernel, access, pixel, place)
            return
        last = pixel
        for loop in loops:
            last = last.moved(loop, self.nest.iterations([loop]) - 1)
        corners = filter(None, (kernel.inside(access, each) for each in (pixel, last)))
        with builder.when(ir.apply(Kind.ANDI, *corners)):
            axes = tuple(replace(axis, limit=None) for axis in access.axes)
            self._copy(kernel, replace(access, axes=axes, padding=None), pixel, place)
        with builder.otherwise():
            self._copy(kernel, access, pixel, place)

    def _copy(self, kernel: Evaluator, access: Access, pixel: Point, place: ir.Cursor) -> None:
        builder, (*taps, inner) = kernel.builder, self.nest.reduction_loops
        length = self.nest.iterations([inner])
        # Taps that lie side by side in memory are one run.
        while is_contiguous(access, inner) and taps and access.static_step(taps[-1]) == length:
            if taps[-1] in access.guarded_loops:
                break
            length *= self.nest.iterations([taps.pop()])
        with kernel.loops({loop: self.nest.iterations([loop]) for loop in taps}, pixel) as tap:
            for start, lanes in builder.tiles(length, 4 * self.lanes):
                (stored,) = kernel.load(access, tap.moved(inner, start).spanning(inner, lanes))
                value = factor_value(self.activations.factor, stored, self.total)
                builder.store(builder.let(ir.broadcast(value, lanes)), place, 0)
                builder.advance(place, lanes * self.size)

    def _tile(self, kernel: Evaluator, group: ir.Expr, channel: ir.Expr, pixel: ir.Expr) -> None:
        builder, (stored,) = kernel.builder, held_as(self.weights.access.element)
        column = group * round_up(self.channels, self.width) + channel
        weights = builder.cursor(
            kernel.weights, column * (self.depth * stored.bits // 8), "weights"
        )
        start = pixel * self.window_bytes + self.band * self.sums_bytes
        windows = builder.cursor(kernel.scratch, start, "windows")
        builder.free_vector_registers()
        zero = ir.Const(ir.ValueType(self.total, self.width), 0)
        totals = [builder.variable(zero, "total") for _ in range(self.rows)]
        with builder.loop(self.depth):
            block = builder.load(ir.ValueType(stored, self.width), weights, 0)
            block = builder.let(factor_value(self.weights.factor, block, self.total))
            for row, total in enumerate(totals):
                value = builder.load(ir.ValueType(self.total), windows, row * self.window_bytes)
                builder.assign(total, multiply_add(value, block, total))
            builder.advance(weights, self.width * stored.bits // 8)
            builder.advance(windows, self.size)
        sums = builder.cursor(kernel.scratch, pixel * self.sums_bytes + channel * self.size, "sums")
        for row, total in enumerate(totals):
            builder.store(total, sums, row * self.sums_bytes)

    def _finish(self, kernel: Evaluator, pixel: ir.Expr, first: Point) -> None:
        builder = kernel.builder
        for channel, lanes in builder.tiles(self.channels, self.width):
            point = first.moved(self.channel_loop, channel).spanning(self.channel_loop, lanes)
            offset = pixel * self.sums_bytes + channel * self.size
            sums = builder.load(ir.ValueType(self.total, lanes), kernel.scratch, offset)
            ((initial,),) = kernel.initial_totals(self.nest, point)
            add = Kind.ADDF if isinstance(self.total, FloatType) else Kind.ADDI
            kernel.finish(self.nest, point, [(builder.apply(add, sums, initial),)])
