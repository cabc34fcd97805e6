"""What the annotations of an op or a record say about its fields, for reading and printing them."""

from __future__ import annotations

import dataclasses
import typing
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass
from enum import Enum
from types import UnionType
from typing import Any

from aot.errors import did_you_mean
from aot.ir.attributes import UNIT, Dense, Symbol
from aot.ir.core import Op, Region, Size
from aot.ir.types import F64, I1, I64, ScalarType, TensorType

_NOT_OWN = {each.name for each in dataclasses.fields(Op)}
_PLAIN_NUMBERS: dict[type, ScalarType] = {bool: I1, int: I64, float: F64}
_LONGEST_INTEGER_LIST = 1024


class FieldError(ValueError):
    """The text gives a field the wrong kind of value, or none."""


@dataclass(frozen=True)
class Field:
    name: str
    annotation: str
    default: object
    convert: Callable[[Any], object]  # from what the text gave; `MISSING` if that does not fit
    is_list: bool
    holds_sizes: bool
    is_region: bool

    def is_unstated(self, held: object) -> bool:
        """Whether text that omits this field reads back as `held`."""
        if isinstance(held, Region):
            return not held.blocks
        return held == () if self.default is MISSING else held == self.default


_KNOWN_FIELDS: dict[type, dict[str, Field]] = {}


def fields_of(cls: type) -> dict[str, Field]:
    if cls not in _KNOWN_FIELDS:
        _KNOWN_FIELDS[cls] = _describe(cls)
    return _KNOWN_FIELDS[cls]


def _describe(cls: type) -> dict[str, Field]:
    hints = typing.get_type_hints(cls)
    found = {}
    for each in dataclasses.fields(cls):
        if not (issubclass(cls, Op) and each.name in _NOT_OWN):
            hint = hints[each.name]
            factory = each.default_factory
            found[each.name] = Field(
                each.name,
                str(each.type),
                each.default if factory is MISSING else factory(),
                _converter(hint),
                is_list=typing.get_origin(hint) is tuple,
                holds_sizes=hint == tuple[Size, ...],
                is_region=hint is Region,
            )
    return found


def arguments_for(cls: type, stated: Mapping[str, object]) -> dict[str, Any]:
    """The keywords that make a `cls` from the fields that its text states."""
    fields = fields_of(cls)
    for name in stated.keys() - fields.keys():
        raise FieldError(f"has no field {name!r}{did_you_mean(name, fields)}")
    arguments: dict[str, Any] = {}
    for name, field in fields.items():
        if name in stated:
            arguments[name] = field.convert(stated[name])
            if arguments[name] is MISSING:
                raise FieldError(f"needs {name!r} to be of type {field.annotation}")
        elif field.default is MISSING:
            if not (field.is_list or field.is_region):
                raise FieldError(f"needs {name!r}")
            arguments[name] = () if field.is_list else Region()
    return arguments


def as_constant(number: float | Dense) -> Dense:
    """An attribute as a typed constant. The reader gives i1, i64 and f64 as plain numbers."""
    return number if isinstance(number, Dense) else Dense(_PLAIN_NUMBERS[type(number)], number)


def _converter(hint: Any) -> Callable[[Any], object]:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is None:
        return lambda held: held if type(held) is hint else _convert(held, hint)
    converters = [_converter(part) for part in parts if part is not ...]

    def to_union(held: object) -> object:
        if type(held) in parts:
            return held
        results = (convert(held) for convert in converters)
        return next((result for result in results if result is not MISSING), MISSING)

    def to_tuple(held: object) -> object:
        if isinstance(held, Dense) and isinstance(held.type, TensorType):
            is_short = held.array.size <= _LONGEST_INTEGER_LIST
            held = tuple(held.array.reshape(-1).tolist()) if is_short else None
        if not isinstance(held, tuple) or (... not in parts and len(held) != len(parts)):
            return MISSING
        if ... in parts and set(map(type, held)) <= {parts[0]}:
            return tuple(held)
        each = converters * len(held) if ... in parts else converters
        items = tuple(convert(item) for convert, item in zip(each, held, strict=True))
        return MISSING if any(item is MISSING for item in items) else items

    def to_dict(held: object) -> object:
        if not isinstance(held, dict):
            return MISSING
        items = {key: converters[1](item) for key, item in held.items()}
        return MISSING if any(item is MISSING for item in items.values()) else items

    if origin in (UnionType, typing.Union):
        return to_union
    return to_tuple if origin is tuple else to_dict


def _convert(held: object, wanted: type) -> object:
    if isinstance(held, Dense) and wanted in (int, float) and isinstance(held.type, ScalarType):
        held = held.item()
    if wanted is Dense and isinstance(held, int | float):
        return as_constant(held)
    if wanted is float and type(held) is int:
        return float(held)
    if wanted is bool and held is UNIT:
        return True
    if wanted is str and isinstance(held, Symbol) and not held.nested:
        return held.root
    if issubclass(wanted, Enum) and isinstance(held, str):
        return wanted.__members__.get(held, MISSING)
    return held if isinstance(held, wanted) else MISSING
