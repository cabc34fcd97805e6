"""Pooling over channels-last images. Padding never counts towards a result."""

from __future__ import annotations

import functools
import math

import numpy as np

from aot.dialects.builder import Builder
from aot.dialects.scalar_kinds import Kind
from aot.frontends.builders.elementwise import elementwise
from aot.frontends.builders.number import Formula, Number, Term, as_body
from aot.frontends.builders.quantization import Encoding, Limits
from aot.frontends.builders.tensors import element_of, filled
from aot.frontends.builders.window import AnyWindow, Window, padded, positions
from aot.ir.affine import AffineMap, dims
from aot.ir.core import Value
from aot.ir.types import I32, ScalarType, numpy_dtype
from aot.limits import check_table


def pool(
    builder: Builder,
    source: Value,
    window: AnyWindow,
    neutral: float,
    accumulator: ScalarType,
    combine: Formula,
) -> Value:
    """`combine(so_far, element)` over each window."""
    batch, *_, channels = builder.shape(source)
    shape = (batch, *(slide.steps for slide in window), channels)
    loops = dims(len(shape) + len(window))
    kept, taps = loops[: len(shape)], loops[len(shape) :]
    indices = [kept[0], *positions(window, kept[1:-1], taps), kept[-1]]
    extents = builder.empty([slide.size for slide in window], element_of(source))
    return builder.generic(
        [
            (padded(builder, source, window, neutral), AffineMap.of(len(loops), indices)),
            (extents, AffineMap.of(len(loops), taps)),
        ],
        [(filled(builder, shape, neutral, accumulator), AffineMap.of(len(loops), kept))],
        as_body(lambda x, _, so_far: combine(so_far, x.to(accumulator))),
    )[0]


def _with_counts(
    builder: Builder, sums: Value, window: Window, element: ScalarType, finish: Formula
) -> Value:
    """`finish(sum, count)`, where `count` is how many elements the window covered."""
    check_table([max(slide.steps for slide in window)])
    along = [slide.taps_inside() for slide in window]
    if all(each.min() == each.max() for each in along):
        count = math.prod(int(each[0]) for each in along)
        return elementwise(builder, element, [sums], lambda total: finish(total, count))
    check_table([slide.steps for slide in window])
    counts = functools.reduce(np.multiply.outer, along)
    table = builder.tensor(counts[..., np.newaxis].astype(numpy_dtype(element_of(sums))))
    return elementwise(builder, element, [sums, table], finish)


def max_pool(
    builder: Builder, source: Value, window: AnyWindow, output: Encoding, limits: Limits
) -> Value:
    lowest = -math.inf if output.is_float else output.bounds()[0]
    maxima = pool(builder, source, window, lowest, output.element, Number.max)
    bounds = limits if output.is_float else output.bounds(limits)
    if bounds == ((None, None) if output.is_float else output.bounds()):
        return maxima
    return elementwise(builder, output.element, [maxima], lambda x: x.clamp(*bounds))


def average_pool(
    builder: Builder,
    source: Value,
    window: Window,
    output: Encoding,
    limits: Limits,
    *,
    halves_up: bool = False,
) -> Value:
    """Integer means round halves away from zero, or upwards with `halves_up`."""

    def mean(total: Number, count: Term) -> Number:
        if output.is_float:
            return (total / count).clamp(*limits)
        half = count >> 1 if isinstance(count, Number) else int(count) >> 1
        if halves_up:
            offset = -output.bounds()[0]
            nearest = (total + half + count * offset) / count - offset
        else:
            nearest = (total > 0).select(total + half, total - half) / count
        return nearest.clamp(*output.bounds(limits))

    accumulator = output.element if output.is_float else I32
    sums = pool(builder, source, window, 0, accumulator, Number.__add__)
    return _with_counts(builder, sums, window, output.element, mean)


def l2_pool(
    builder: Builder, source: Value, window: Window, output: Encoding, limits: Limits
) -> Value:
    """The root of the mean square, for floats."""

    def root(total: Number, count: Term) -> Number:
        return (total / count).apply(Kind.SQRT).clamp(*limits)

    sums = pool(builder, source, window, 0, output.element, lambda total, x: total + x * x)
    return _with_counts(builder, sums, window, output.element, root)
