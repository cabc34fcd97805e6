"""Applies `--shape`, `--max-shape` and `--bind` to the arguments of the public functions.

Assumes signless types and no calls. A fixed or bound argument is cast back to the type that its
users know; refining shapes then carries what is known through them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from aot.dialects import arith, func
from aot.dialects.builder import Builder
from aot.dialects.builtin import Module
from aot.dialects.recipes import cast_shape
from aot.errors import UsageError, did_you_mean
from aot.ir.attributes import Dense
from aot.ir.core import Value
from aot.ir.types import ComplexType, IntegerType, TensorType, element_type, is_integer
from aot.ir.verify import shapes_agree
from aot.limits import check_shape
from aot.options import Options
from aot.reference.scalars import convert

_Setting = TypeVar("_Setting")


@dataclass(frozen=True)
class _Input:
    function: func.Func
    value: Value
    attributes: dict[str, object]
    names: tuple[str, ...]  # the one that messages use comes first

    @property
    def shape(self) -> tuple[int | None, ...]:
        return self.value.tensor_type.shape if self.value.is_tensor else ()

    def refuse(self, option: str, given: str) -> UsageError:
        return UsageError(
            f"{option} gives {given} for the input {self.names[0]!r} of {self.function.symbol},"
            f" which is a {self.value.type}"
        )

    def builder(self) -> Builder:
        entry = self.function.body.entry
        return Builder(entry, self.function.location, entry.first)


def apply_input_options(module: Module, options: Options) -> None:
    if not (options.shape or options.max_shape or options.bind):
        return
    inputs = [each for op in module.all(func.Func) if op.is_public for each in _inputs_of(op)]
    for each, shape in _matches("--shape", options.shape, inputs):
        _fix(each, tuple(shape))
    for each, shape in _matches("--max-shape", options.max_shape, inputs):
        _bound(each, tuple(shape))
    for each, value in _matches("--bind", options.bind, inputs):
        _bind(each, value)


def _inputs_of(function: func.Func) -> Iterator[_Input]:
    """Each is given its name now, since binding one moves the others up."""
    function.argument_attributes = tuple(
        {func.NAME: f"input{position}"} | own
        for position, own in enumerate(
            function.argument_attributes or [{}] * len(function.arguments)
        )
    )
    stated = [str(own[func.NAME]) for own in function.argument_attributes]
    for position, value in enumerate(function.arguments):
        by_position = [name for name in (f"input{position}", str(position)) if name not in stated]
        names = (stated[position], *by_position)
        qualified = (f"{function.symbol}.{name}" for name in names)
        yield _Input(function, value, function.argument_attributes[position], (*names, *qualified))


def _matches(
    option: str, settings: Mapping[str, _Setting], inputs: Sequence[_Input]
) -> Iterator[tuple[_Input, _Setting]]:
    done: set[Value] = set()
    for name, setting in settings.items():
        named = [each for each in inputs if str(name) in each.names]
        if not named:
            known = list(dict.fromkeys(each.names[0] for each in inputs))
            hint = (
                did_you_mean(str(name), known) or f"; the inputs are: {', '.join(known) or 'none'}"
            )
            raise UsageError(f"{option} names {name!r}, which is not an input{hint}")
        for each in named:
            if each.value in done:
                raise UsageError(f"{option} is given twice for the input {each.names[0]!r}")
            done.add(each.value)
            yield each, setting


def _shape_text(shape: Sequence[int]) -> str:
    return f"the shape {'x'.join(map(str, shape))}" if shape else "a scalar"


def _fix(fixed: _Input, shape: tuple[int, ...]) -> None:
    if not shapes_agree(shape, fixed.shape) or min(shape, default=0) < 0:
        raise fixed.refuse("--shape", _shape_text(shape))
    if shape != fixed.shape:
        argument, declared, users = fixed.value, fixed.value.tensor_type, list(fixed.value.users)
        argument.type = replace(declared, shape=shape)
        cast = cast_shape(fixed.builder(), argument, declared)
        for user in users:
            user.replace_operand(argument, cast)


def _bound(bounded: _Input, limits: tuple[int, ...]) -> None:
    pairs = list(zip(bounded.shape, limits, strict=False))
    if len(limits) != len(bounded.shape) or any(limit < (extent or 0) for extent, limit in pairs):
        raise bounded.refuse("--max-shape", _shape_text(limits))
    if None in bounded.shape:
        bounds = tuple(limit if extent is None else extent for extent, limit in pairs)
        check_shape(bounds, f"the --max-shape of {bounded.names[0]!r}")
        bounded.attributes[func.MAX_SHAPE] = bounds


def _bind(bound: _Input, value: object) -> None:
    try:
        array, argument, function = np.asarray(value), bound.value, bound.function
    except ValueError:
        raise bound.refuse("--bind", "lists of different lengths") from None
    element = element_type(argument.type)
    shape = array.shape if array.ndim or None in bound.shape else tuple(n or 0 for n in bound.shape)
    if not shapes_agree(shape, bound.shape):
        raise bound.refuse("--bind", _shape_text(shape))
    kinds = (
        "biu" if is_integer(element) else "biufVc" if isinstance(element, ComplexType) else "biufV"
    )
    if array.dtype.kind not in kinds:
        raise bound.refuse("--bind", f"values of type {array.dtype}")
    if isinstance(element, IntegerType) and array.size:
        lowest = 0 if bound.attributes.get(func.SIGN) == "u" else -(1 << element.bits - 1)
        if int(array.min()) < lowest or int(array.max()) >= 1 << element.bits:
            raise bound.refuse("--bind", f"values from {array.min()} to {array.max()}")
    builder, type_ = bound.builder(), TensorType(shape, element) if argument.is_tensor else element
    constant = builder.value(arith.Constant(Dense(type_, convert(array.copy(), element))))
    if argument.is_tensor:
        constant = cast_shape(builder, constant, argument.tensor_type)
    argument.replace_uses_with(constant)
    attributes, position = function.argument_attributes, argument.position
    function.argument_attributes = attributes[:position] + attributes[position + 1 :]
    del function.arguments[position]
