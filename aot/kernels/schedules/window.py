"""The geometry of a contraction's activations: how output positions and taps index the input."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from aot.ir.types import ScalarType, element_type
from aot.kernels import elements
from aot.kernels.multiply_accumulate import Factor, match_factors
from aot.kernels.nest import Nest
from aot.kernels.views import Access

NO_LOOP = -1


@dataclass(frozen=True)
class Operand:
    factor: Factor
    access: Access


@dataclass(frozen=True)
class Contraction:
    """A sum of products on plain types."""

    operands: tuple[Operand, Operand]
    total: ScalarType

    def roles(self, weights: int) -> tuple[Operand, Operand]:
        """The activations and the weights, if operand number `weights` serves as the weights."""
        return self.operands[1 - weights], self.operands[weights]


def match_contraction(nest: Nest | None) -> Contraction | None:
    if nest is None or nest.update is None:
        return None
    factors = match_factors(nest.update.generic)
    if factors is None or nest.iterations(range(len(nest.extents))) == 0:
        return None
    operands = []
    for factor in factors:
        access = nest.update.inputs[factor.position]
        if not isinstance(access, Access) or not elements.is_plain(factor.type):
            return None
        operands.append(Operand(factor, access))
    total = element_type(nest.update.generic.result.type)
    is_plain = elements.is_plain(total) and total.bits >= 32
    return Contraction((operands[0], operands[1]), total) if is_plain else None


@dataclass(frozen=True)
class WindowAxis:
    """Output `o` and tap `t` read position `o * stride + t * dilation`, `step` elements apart.

    Positions count only those that some tap can reach, from the first. Those in `valid` lie in
    the input and the rest in its padding.
    """

    loop: int = NO_LOOP
    outputs: int = 1
    stride: int = 1
    tap_loop: int = NO_LOOP
    taps: int = 1
    dilation: int = 1
    step: int = 0
    valid: range = range(1)

    def span(self, outputs: int) -> int:
        """The positions that so many neighbouring outputs read."""
        return (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    @property
    def positions(self) -> int:
        return self.span(self.outputs)

    @property
    def is_padded(self) -> bool:
        return len(self.valid) < self.positions


def window_axis(
    nest: Nest, access: Access, loop: int, tap_loop: int = NO_LOOP
) -> WindowAxis | None:
    """The axis that `loop` slides along, or that only `tap_loop` does; None if it is irregular."""
    axes = [axis for axis in access.axes if axis.index.dims & {loop, tap_loop}]
    if len(axes) != 1:
        return None
    (axis,) = axes
    if axis.stride.terms:
        return None
    others = [each for each in axis.index.dims if each != loop and nest.extent(each) != 1]
    if len(others) > 1 or not set(others) <= set(nest.reduction_loops):
        return None
    tap_loop = others[0] if others else NO_LOOP
    if sum(tap_loop in each.index.dims for each in access.axes) > 1:
        return None
    stride, dilation = (axis.index.coefficient(each) or 0 for each in (loop, tap_loop))
    unit = math.gcd(stride, dilation)  # 0 if the index is not linear in either loop
    if stride < 0 or dilation < 0 or not unit:
        return None
    outputs, taps = (1 if each == NO_LOOP else nest.iterations([each]) for each in (loop, tap_loop))
    stride, dilation = stride // unit or 1, dilation // unit or 1
    positions = (outputs - 1) * stride + (taps - 1) * dilation + 1
    valid = range(positions)
    if loop != NO_LOOP and nest.extent(loop) is None and (taps > 1 or axis.limit is not None):
        return None
    if axis.limit is not None:
        start = axis.index.offset
        first = min(max(0, -(start // unit)), positions)
        valid = range(first, max(first, min(positions, -((start - axis.limit.offset) // unit))))
    return WindowAxis(
        loop, outputs, stride, tap_loop, taps, dilation, unit * axis.stride.offset, valid
    )


def is_padded_elsewhere(nest: Nest, access: Access, axes: Sequence[WindowAxis]) -> bool:
    """Whether the access can reach padding on an axis other than these."""
    handled = {loop for axis in axes for loop in (axis.loop, axis.tap_loop)}
    extents = [nest.extent(loop) for loop in range(len(nest.extents))]
    for axis in access.axes:
        if axis.limit is not None and not axis.index.dims & handled:
            bounds = axis.index.bounds(extents)
            if bounds is None or bounds[0] < 0 or bounds[1] >= axis.limit.offset:
                return True
    return False


def has_fixed_geometry(nest: Nest, access: Access, fixed: Iterable[int]) -> bool:
    """Whether the indices are linear, padding lies where it is known to, and the `fixed` loops
    have known extents and steps. Other loops, such as a batch, may have neither."""
    for axis in access.axes:
        is_linear = axis.index.is_linear and len(axis.index.terms) == len(axis.index.dims)
        if not is_linear or (axis.limit is not None and axis.limit.terms):
            return False
    loops = [loop for loop in fixed if loop != NO_LOOP]
    return all(None not in (nest.extent(loop), access.static_step(loop)) for loop in loops)


@dataclass(frozen=True)
class Window:
    """Each channel of the result reads a window of the same channel of `access`."""

    nest: Nest
    access: Access
    channel_loop: int
    rows: WindowAxis
    columns: WindowAxis
    outer_loops: tuple[int, ...]

    @property
    def channels(self) -> int:
        return self.nest.iterations([self.channel_loop])


def match_window(nest: Nest, access: Access, channel_loop: int) -> Window | None:
    if channel_loop not in access.loops or channel_loop in access.guarded_loops:
        return None
    others = [loop for loop in nest.parallel_loops if loop != channel_loop]
    sliding = [loop for loop in others[-2:] if nest.extent(loop) is not None]
    if not has_fixed_geometry(nest, access, [channel_loop, *sliding, *nest.reduction_loops]):
        return None
    found = [window_axis(nest, access, loop) for loop in sliding]
    taps = {axis.tap_loop for axis in found if axis}
    # An axis with a single output has lost its loop, and has only taps.
    found += [window_axis(nest, access, NO_LOOP, n) for n in nest.reduction_loops if n not in taps]
    axes = sorted((axis for axis in found if axis is not None), key=lambda axis: -abs(axis.step))
    if (
        len(axes) != len(found)
        or not 1 <= len(axes) <= 2
        or is_padded_elsewhere(nest, access, axes)
    ):
        return None
    rows, columns = (WindowAxis(), *axes)[-2:]
    if rows.taps * columns.taps <= 1 or rows.tap_loop == columns.tap_loop:
        return None
    outer_loops = tuple(loop for loop in others if loop not in sliding)
    return Window(nest, access, channel_loop, rows, columns, outer_loops)


def step_of(access: Access, loop: int) -> int:
    """The step of a static access, in elements; 0 for `NO_LOOP`."""
    return access.static_step(loop) or 0
