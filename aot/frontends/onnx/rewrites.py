"""Rewrites of whole graphs, which run before any node is converted."""

from __future__ import annotations

from collections.abc import Callable

from aot.frontends.onnx.model import Graph, Model, Opsets

# Changes a graph in place. Its outputs and the traced tensors, which are the third argument, must
# keep their names and values. Operators that it leaves unused are removed afterwards.
Rewrite = Callable[[Graph, Opsets, frozenset[str]], None]

REWRITES: list[Rewrite] = []


def rewrite(model: Model, traced: frozenset[str]) -> None:
    for graph in reversed(list(model.graph.graphs())):
        graph.remove_unused(traced)
        for each in REWRITES:
            each(graph, model.opsets, traced)
            graph.remove_unused(traced)
