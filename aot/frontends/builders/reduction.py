"""Reductions along axes. Results keep those axes, with an extent of 1, so that they broadcast."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from aot.dialects import linalg_ext
from aot.dialects.builder import Builder
from aot.frontends.builders.elementwise import broadcast_map
from aot.frontends.builders.number import Formula, Number, as_body, loop_counter
from aot.frontends.builders.quantization import Encoding
from aot.frontends.builders.tensors import element_of, filled, reshape
from aot.ir.affine import AffineMap, dims
from aot.ir.core import Block, Region, Value
from aot.ir.types import I32, ScalarType


def reduce(
    builder: Builder,
    inputs: Sequence[Value],
    axes: Collection[int],
    initial: float,
    element: ScalarType,
    combine: Formula,
) -> Value:
    """`combine(so_far, elements...)` along `axes`. Other inputs broadcast to the first."""
    shape = builder.shape(inputs[0])
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    loops_to_axes = AffineMap.of(len(shape), (dims(len(shape))[a] for a in kept + sorted(axes)))
    indices = loops_to_axes.inverse()
    start = filled(builder, [shape[axis] for axis in kept], initial, element)
    (result,) = builder.generic(
        [(each, broadcast_map(builder.shape(each), shape).after(indices)) for each in inputs],
        [(start, AffineMap.of(len(shape), dims(len(kept))))],
        as_body(lambda *numbers: combine(numbers[-1], *numbers[:-1])),
    )
    return reshape(builder, result, [1 if a in axes else n for a, n in enumerate(shape)])


def extreme(builder: Builder, source: Value, axes: Collection[int], *, largest: bool) -> Value:
    plain = Encoding(element_of(source))
    low, high = (-math.inf, math.inf) if plain.is_float else plain.bounds()
    initial, combine = (low, Number.max) if largest else (high, Number.min)
    return reduce(builder, [source], axes, initial, plain.element, combine)


def extreme_position(builder: Builder, source: Value, axis: int, *, largest: bool) -> Value:
    """Where the first largest or smallest element is, as an i32."""
    last = (source.tensor_type.shape[axis] or 1 << 31) - 1

    def earliest(so_far: Number, x: Number, best: Number) -> Number:
        position = loop_counter(x.builder, source.tensor_type.rank - 1).to(I32)
        return so_far.min(x.equals(best).select(position, last))

    inputs = [source, extreme(builder, source, [axis], largest=largest)]
    return reduce(builder, inputs, [axis], last, I32, earliest)


def running_sum(builder: Builder, source: Value, axis: int, *, inclusive: bool) -> Value:
    return running(builder, source, axis, 0, Number.__add__, inclusive=inclusive)


def running(
    builder: Builder, source: Value, axis: int, neutral: float, combine: Formula, *, inclusive: bool
) -> Value:
    """At each position along `axis`, the combination of the elements up to it."""
    shape, element = builder.shape(source), element_of(source)
    body = Block([element, element])
    inner = builder.inside(body)
    inner.add(linalg_ext.Yield((as_body(combine)(inner, *body.arguments),)))
    totals = filled(builder, shape[:axis] + shape[axis + 1 :], neutral, element)
    output = builder.empty(shape, element)
    scan = linalg_ext.Scan(source, output, totals, axis, inclusive, Region(body))
    return builder.add(scan).results[0]
