"""The short way into a native function, for arrays that need no conversion.

runner/arrays.c checks the arguments. Whatever it declines goes the long way, which converts it or
says what is wrong with it.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aot.errors import RunError
from aot.ir.attributes import Array
from aot.runtime.native import NativeInstance
from aot.runtime.ports import Signature
from aot.runtime.program import Program
from aot.runtime.seats import Seat

DirectCall = Callable[[Sequence[Any]], list[Array] | None]

_DECLINED = -(1 << 31)  # from aot_runner.h
_IS_LAYOUT_KNOWN = sys.implementation.name == "cpython" and np.__version__.startswith("2.")
_TYPE_OFFSET = object.__basicsize__ - struct.calcsize("P")  # the header ends with the type


def decline(_: Sequence[Any]) -> None:
    return None


def direct_call(program: Program, seat: Seat, function: Signature) -> DirectCall:
    """A function from the arguments to the results, or to None if it has done nothing."""
    instance = seat.instance
    is_suited = function.is_plain and not program.manifest.get("has_traces", True)
    if not (_IS_LAYOUT_KNOWN and is_suited and isinstance(instance, NativeInstance)):
        return decline
    examples = [
        np.broadcast_to(np.empty((), port.dtype), port.shape_with(iter(())))
        for port in function.inputs
    ]
    run, plan = instance.array_call(function, examples, _TYPE_OFFSET)
    lock, layouts, count, empty = seat.lock, function.static_outputs, len(examples), np.empty
    is_one_to_one = count == len(layouts) == 1
    shape, dtype = layouts[0] if layouts else ((), None)

    def call(args: Sequence[Any]) -> list[Array] | None:
        if len(args) != count or lock.locked():
            return None
        if is_one_to_one:
            outputs = [empty(shape, dtype)]
            objects = [id(args[0]), id(outputs[0])]
        else:
            outputs, objects = [], [*map(id, args)]
            for layout in layouts:
                outputs.append(output := empty(*layout))
                objects.append(id(output))
        with lock:
            status = run(plan, objects) if seat.is_open else _DECLINED
            if not status:
                return outputs
            if status == _DECLINED:
                return None
            raise RunError(program.failure_text(function.name, instance.explain(status)))

    return call
