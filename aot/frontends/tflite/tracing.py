"""`--trace PATTERN`: traces of tensors as the file states them. A node goes by its first result."""

from __future__ import annotations

from collections.abc import Sequence

from aot.dialects import flow, stream
from aot.dialects.builder import Builder
from aot.dialects.builtin import Module
from aot.frontends.tflite import storage
from aot.frontends.tflite.list_updates import with_list_updates
from aot.frontends.tflite.model import COMPILED_TYPES, Model, Subgraph, Tensor
from aot.frontends.traced_names import select_names
from aot.ir.core import Value


def select_traced(model: Model, patterns: Sequence[str], module: Module) -> frozenset[Tensor]:
    tensors = [
        each
        for graph in model.subgraphs
        for each in _computed(graph)
        if each.type in COMPILED_TYPES
    ]
    names = select_names(patterns, {tensor.name for tensor in tensors})
    traced = [tensor for tensor in tensors if tensor.name in names]
    if unsigned := tuple(tensor.name for tensor in traced if tensor.type.startswith("uint")):
        module.attributes[stream.UNSIGNED_TRACES] = unsigned
    return frozenset(traced)


def _computed(graph: Subgraph) -> list[Tensor]:
    """The file's tensors that get a value. The slices around a list update never do."""
    stated = {tensor for operator in graph.operators for tensor in operator.outputs}
    results = (tensor for operator in with_list_updates(graph) for tensor in operator.outputs)
    return [*graph.inputs, *(tensor for tensor in results if tensor in stated)]


def trace_tensor(builder: Builder, tensor: Tensor, held: Value) -> None:
    builder.add(flow.Trace(tensor.name, (storage.across_boundary(builder, tensor, held),)))
