"""Runs a HAL function's host code now, to leave a plain list of dispatches over one buffer.

That works only where nothing on the host depends on the inputs. Anything else is refused.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from aot.dialects import arith, cf, func, hal, scf
from aot.errors import ModelError
from aot.ir.core import Op, Region, Size, Value
from aot.ir.types import element_type, numpy_dtype
from aot.reference.scalars import apply

_MOST_STEPS = 1 << 18  # ops that run, in all
_NEEDS_A_HOST: dict[type[Op], str] = {
    hal.Load: "the host reads a tensor's element here",
    hal.Store: "the host writes a tensor's element here",
    hal.Trace: "a trace or a check needs a host",
    hal.CustomCall: "a custom operator needs a host",
    scf.While: "a `while` loop needs a host",
}


@dataclass(frozen=True)
class Call:
    """A dispatch, with each binding as its offset in the buffer."""

    executable: str
    offsets: tuple[int, ...]
    scalars: tuple[int, ...]
    workgroups: int


def refuse(op: Op, cause: str) -> ModelError:
    return ModelError(
        f"a dispatch plan cannot express this program: {cause}; use --target vulkan", op.location
    )


def unroll(function: hal.Func, ports: Sequence[int], places: Mapping[str, int]) -> list[Call]:
    """`ports` and `places` give the offsets of its buffers and of globals. The arena is at 0."""
    host = _Host(places)
    host.region(function.body, ports)
    return host.calls


class _Host:
    def __init__(self, places: Mapping[str, int]) -> None:
        self.places = places
        self.values: dict[Value, Any] = {}
        self.calls: list[Call] = []
        self.steps = 0

    def number(self, size: Size) -> int:
        return size if isinstance(size, int) else int(self.values[size])

    def region(self, region: Region, arguments: Sequence[Any] = ()) -> list[Any]:
        if len(region.blocks) > 1:
            raise refuse(region.entry.terminator, "a branch needs a host")
        self.values.update(zip(region.entry.arguments, arguments, strict=True))
        for op in region.entry:
            self.steps += 1
            if self.steps > _MOST_STEPS:
                raise refuse(op, "its loops are too long to write out")
            if isinstance(op, scf.Yield | func.Return):
                return [self.values[value] for value in op.operands]
            self.values.update(zip(op.results, self.run(op), strict=True))
        return []

    def run(self, op: Op) -> Sequence[Any]:
        match op:
            case arith.Constant(value):
                return [value.array]
            case arith.Scalar(_, (condition, first, second)) if first.type == hal.BUFFER:
                return [self.values[first if self.number(condition) else second]]
            case arith.Scalar(kind, args):
                types = element_type(args[0].type), element_type(op.result.type)
                return [apply(kind, [self.values[arg] for arg in args], *types)]
            case hal.Arena():
                return [0]
            case hal.GlobalBuffer(target):
                return [self.places[target.root]]
            case hal.Subspan(source, offset):
                return [self.number(source) + self.number(offset)]
            case hal.Dispatch(entry, workgroups, bindings, scalars):
                numbers = (tuple(map(self.number, each)) for each in (bindings, scalars))
                if (count := self.number(workgroups)) > 0:
                    self.calls.append(Call(entry.root, next(numbers), next(numbers), count))
            case scf.If(condition, then_region, else_region):
                chosen = then_region if self.number(condition) else else_region
                return self.region(chosen) if chosen.blocks else []
            case scf.ExecuteRegion(body):
                return self.region(body)
            case scf.For():
                return self.loop(op)
            case cf.Assert(condition, message):
                if not self.number(condition):
                    raise op.error(f"always fails: {message}")
            case _:
                raise refuse(op, _NEEDS_A_HOST.get(type(op), f"'{op.name}' needs a host"))
        return []

    def loop(self, op: scf.For) -> list[Any]:
        start, stop, step = map(self.number, (op.start, op.stop, op.step))
        if step <= 0 and start < stop:
            raise op.error("has a step that is not positive")
        carried, dtype = (
            [self.values[each] for each in op.initial],
            numpy_dtype(element_type(op.start.type)),
        )
        for counter in range(start, stop, max(step, 1)):
            carried = self.region(op.body, [np.array(counter, dtype), *carried])
        return carried
