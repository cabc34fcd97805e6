"""A TFLite model as plain data. Every index in it is in range."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from aot.ir.attributes import Array
from aot.ir.types import BF16, numpy_dtype

COMPILED_TYPES = (
    *("float16", "float32", "float64", "bool"),
    *(name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")),
    *("bfloat16", "int4"),
)


def dtype_of(type_: str) -> np.dtype[Any]:
    """How one of `COMPILED_TYPES` is held in memory, once int4 is unpacked."""
    if type_ == "bfloat16":
        return numpy_dtype(BF16)
    return np.dtype("int8" if type_ == "int4" else type_)


@dataclass(frozen=True, eq=False)
class Tensor:
    """`open_axes` are those that the exporter left open; `shape` has a stand-in for each."""

    name: str
    type: str
    shape: tuple[int, ...]
    open_axes: frozenset[int]
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    quantized_axis: int
    data: Array | None
    is_variable: bool


@dataclass(frozen=True, eq=False)
class Operator:
    """`name` is a builtin's, such as CONV_2D, or a custom operator's. Options are in snake case."""

    name: str
    is_custom: bool
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]
    options: Mapping[str, Any]
    custom_options: bytes

    @property
    def node(self) -> str:
        return self.outputs[0].name if self.outputs else self.name


@dataclass(frozen=True, eq=False)
class Subgraph:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]


Named = tuple[tuple[str, Tensor], ...]


def by_own_names(tensors: Sequence[Tensor]) -> Named:
    return tuple((tensor.name, tensor) for tensor in tensors)


@dataclass(frozen=True)
class Signature:
    """An entry point, with the names that its callers use."""

    name: str
    subgraph: Subgraph
    inputs: Named
    outputs: Named


@dataclass(frozen=True)
class Model:
    subgraphs: tuple[Subgraph, ...]
    signatures: tuple[Signature, ...]
