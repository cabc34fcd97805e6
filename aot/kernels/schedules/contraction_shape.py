"""A contraction's loops by role, and where the activations of one tile lie."""

from __future__ import annotations

from dataclasses import dataclass

from aot.kernels.nest import Nest
from aot.kernels.schedules.window import (
    NO_LOOP,
    Operand,
    WindowAxis,
    has_fixed_geometry,
    is_padded_elsewhere,
    step_of,
    window_axis,
)


@dataclass(frozen=True)
class ContractionShape:
    """The pixels (`rows` by `columns`) share weights, and the channels share activations.

    The other parallel loops are `outer_loops`. The reduction is the two axes' taps, and then
    `depth_loops`.
    """

    nest: Nest
    activations: Operand
    weights: Operand
    channel_loop: int
    rows: WindowAxis
    columns: WindowAxis
    outer_loops: tuple[int, ...]
    depth_loops: tuple[int, ...]

    @property
    def channels(self) -> int:
        return 1 if self.channel_loop == NO_LOOP else self.nest.iterations([self.channel_loop])

    @property
    def group_loops(self) -> list[int]:
        """The outer loops that choose among the packed constants."""
        static = (loop for loop in self.outer_loops if self.nest.extent(loop) is not None)
        return [loop for loop in static if step_of(self.weights.access, loop)]

    @property
    def reduction_loops(self) -> list[int]:
        taps = (axis.tap_loop for axis in (self.rows, self.columns))
        return [loop for loop in (*taps, *self.depth_loops) if loop != NO_LOOP]

    @property
    def depth_steps(self) -> tuple[tuple[int, int], ...]:
        """The count, and the step in the input, of each depth loop."""
        access = self.activations.access
        return tuple((self.nest.iterations([n]), step_of(access, n)) for n in self.depth_loops)


def classify_loops(nest: Nest, activations: Operand, weights: Operand) -> ContractionShape | None:
    read, weighted = activations.access.loops, weights.access.loops
    parallel = nest.parallel_loops
    channel_loop = max((loop for loop in parallel if loop in weighted - read), default=NO_LOOP)
    found = (window_axis(nest, activations.access, n) for n in parallel if n in read - weighted)
    axes = [axis for axis in found if axis is not None][-2:]
    if len(axes) == 2 and nest.extent(axes[1].loop) is None:  # Only rows can be dynamic.
        del axes[0]
    rows, columns = (*axes, WindowAxis(), WindowAxis())[:2]
    if is_padded_elsewhere(nest, activations.access, axes):
        return None
    if rows.tap_loop == columns.tap_loop != NO_LOOP:
        return None
    taken = {channel_loop, rows.loop, rows.tap_loop, columns.loop, columns.tap_loop}
    fixed = [channel_loop, columns.loop, *nest.reduction_loops]
    if not all(has_fixed_geometry(nest, each.access, fixed) for each in (activations, weights)):
        return None
    return ContractionShape(
        nest,
        activations,
        weights,
        channel_loop,
        rows,
        columns,
        tuple(loop for loop in parallel if loop not in taken),
        tuple(loop for loop in nest.reduction_loops if loop not in taken),
    )
