"""PyTorch writes some things of a static size with operators whose results have none."""

from __future__ import annotations

from collections.abc import Mapping

from aot.frontends.onnx.model import Graph, Operator, Opsets
from aot.frontends.onnx.recompose import chain_to
from aot.frontends.onnx.registry import INTERNAL

_SPREADERS = ("Expand", "Reshape", "Unsqueeze", "Identity")


def _repeated_number(graph: Graph, producers: Mapping[str, Operator], name: str) -> str | None:
    """The constant of one element that every element of `name` is."""
    for _ in producers:  # A cycle must not hold us.
        maker = producers.get(name)
        if maker is None or maker.domain or maker.type not in _SPREADERS or not maker.inputs:
            break
        name = maker.inputs[0]
    return name if name in graph.constants and graph.constants[name].size == 1 else None


def _masked_fill(
    graph: Graph, producers: Mapping[str, Operator], last: Operator
) -> Operator | None:
    """`x[mask] = number` is a scatter to the positions that NonZero finds."""
    if len(last.inputs) != 3 or last.attributes.get("reduction", "none") != "none":
        return None
    found = chain_to(producers, last.inputs[1], "Transpose", "NonZero")
    number = _repeated_number(graph, producers, last.inputs[2])
    if not found or not number or found[0].attributes.get("perm", [1, 0]) != [1, 0]:
        return None
    inputs = [last.inputs[0], *found[1].inputs[:1], number]
    return Operator("MaskedFill", inputs, last.outputs, {}, INTERNAL, last.name)


def _split_part(graph: Graph, producers: Mapping[str, Operator], last: Operator) -> Operator | None:
    """`x.split(sizes)[n]` makes a sequence only to take it apart."""
    if len(last.inputs) != 2 or last.inputs[1] not in graph.constants:
        return None
    match chain_to(producers, last.inputs[0], "SplitToSequence"):
        case [split] if len(split.inputs) in (1, 2):
            inputs = [split.inputs[0], last.inputs[1], *split.inputs[1:]]
            return Operator(
                "SplitPart", inputs, last.outputs, split.attributes, INTERNAL, last.name
            )
    return None


_FORMS = {("", "ScatterND"): _masked_fill, ("", "SequenceAt"): _split_part}


def use_static_forms(graph: Graph, opsets: Opsets, traced: frozenset[str]) -> None:
    producers = {name: operator for operator in graph.operators for name in operator.outputs}
    for position, operator in enumerate(graph.operators):
        if form := _FORMS.get((operator.domain, operator.type)):
            graph.operators[position] = form(graph, producers, operator) or operator
