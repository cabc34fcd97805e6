"""How large a size can get, and the sizes that are known as soon as a function is called."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable

from aot.dialects import arith, scf, stream
from aot.dialects.scalar_kinds import Kind
from aot.ir.core import Op, Size, Value
from aot.ir.types import TensorType, element_type, is_integer

Bounds = tuple[int, int]

# Each has its extremes where its operands have theirs, given a divisor that is positive.
_MONOTONIC: dict[Kind, Callable[[int, int], int]] = {
    Kind.ADDI: operator.add,
    Kind.SUBI: operator.sub,
    Kind.MULI: operator.mul,
    Kind.MAXSI: max,
    Kind.MINSI: min,
    Kind.MAXUI: max,
    Kind.MINUI: min,
    Kind.FLOORDIVSI: operator.floordiv,
    Kind.CEILDIVSI: lambda left, right: -(-left // right),
    Kind.DIVSI: lambda left, right: left // right if left >= 0 else -(-left // right),
    Kind.DIVUI: operator.floordiv,
}
_DIVISIONS = (Kind.FLOORDIVSI, Kind.CEILDIVSI, Kind.DIVSI, Kind.DIVUI)
_UNSIGNED = (Kind.MAXUI, Kind.MINUI, Kind.DIVUI, Kind.EXTUI, Kind.INDEX_CASTUI)
_CASTS = (Kind.INDEX_CAST, Kind.INDEX_CASTUI, Kind.EXTSI, Kind.EXTUI, Kind.TRUNCI)
_UNBOUNDED = (-(1 << 63), (1 << 63) - 1)


class SizeBounds:
    """Interval arithmetic over a function's integers, starting from its inputs' bounds."""

    def __init__(self, function: stream.Func) -> None:
        self.known: dict[Value, Bounds] = {}
        arguments = iter(function.body.entry.arguments)
        for port in function.inputs:
            next(arguments)
            shape = port.type.shape if isinstance(port.type, TensorType) else ()
            for axis in (axis for axis, extent in enumerate(shape) if extent is None):
                size = next(arguments)
                if port.max_shape is not None:
                    self.known[size] = (0, port.max_shape[axis])
        for op in function.walk():
            if isinstance(op, scf.For):
                counter = op.body.entry.arguments[0]
                self.known[counter] = (self._of(op.start)[0], self._of(op.stop)[1])
            elif isinstance(op, arith.Constant | arith.Scalar) and is_integer(op.result.type):
                # Bounds that pass the ends of the type say nothing, since the value may wrap.
                bounds, half = self._compute(op), 1 << (element_type(op.result.type).bits - 1)
                if bounds is not None and -half <= bounds[0] <= bounds[1] < half:
                    self.known[op.result] = bounds

    def _of(self, value: Value) -> Bounds:
        return self.known.get(value, _UNBOUNDED)

    def _compute(self, op: arith.Constant | arith.Scalar) -> Bounds | None:
        if isinstance(op, arith.Constant):
            return int(op.value.item()), int(op.value.item())
        operands = [self._of(arg) for arg in op.args]
        if op.kind in _UNSIGNED and min(least for least, _ in operands) < 0:
            return None
        if op.kind in _CASTS:
            return operands[0]
        if op.kind is Kind.SELECT:
            corners = [*operands[1], *operands[2]]
        elif op.kind in _DIVISIONS and operands[1][0] < 1:
            return None
        elif op.kind in _MONOTONIC:
            corners = list(itertools.starmap(_MONOTONIC[op.kind], itertools.product(*operands)))
        else:
            return None
        return min(corners), max(corners)

    def greatest(self, size: Size) -> int | None:
        if isinstance(size, int):
            return size
        greatest = self._of(size)[1]
        return max(greatest, 0) if greatest < 1 << 48 else None


def hoist_entry_values(function: stream.Func) -> set[Value]:
    """Moves to the function's start the scalars that only its arguments decide; returns them."""
    entry = function.body.entry
    available = {argument for argument in entry.arguments if argument.type != stream.RESOURCE}
    hoisted: list[Op] = []
    for op in list(function.walk()):
        if isinstance(op, arith.Constant | arith.Scalar) and available.issuperset(op.operands):
            available.add(op.result)
            hoisted.append(op.detach())
    rest = entry.first
    for op in hoisted:
        entry.insert(op, rest)
    return available
