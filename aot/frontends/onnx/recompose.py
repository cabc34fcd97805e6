"""Turns the nodes that spell out a LogSoftmax back into one, which keeps results near 0 precise."""

from __future__ import annotations

from collections.abc import Mapping

from aot.frontends.onnx.model import Graph, Operator, Opsets


def chain_to(producers: Mapping[str, Operator], name: str, *types: str) -> list[Operator] | None:
    """The operators of `types` that lead to `name`, each through its first input, last first."""
    chain = []
    for type_ in types:
        operator = producers.get(name)
        if operator is None or (operator.domain, operator.type) != ("", type_):
            return None
        chain.append(operator)
        name = next(iter(operator.inputs), "")
    return chain


def _kept_axis(graph: Graph, reduction: Operator) -> int | None:
    """The only axis of a reduction that keeps its dimensions."""
    given = graph.constants.get("".join(reduction.inputs[1:]))
    match reduction.attributes.get("axes") if given is None else given.tolist():
        case [int() as axis] if reduction.attributes.get("keepdims", 1) == 1:
            return axis
    return None


def recompose_log_softmax(graph: Graph, opsets: Opsets, traced: frozenset[str]) -> None:
    """`d - log(sum(exp(d)))`, where `d` is `x - max(x)`."""
    producers = {name: operator for operator in graph.operators for name in operator.outputs}
    for position, last in enumerate(graph.operators if opsets.get("", 0) >= 13 else ()):
        if (last.domain, last.type, len(last.inputs)) != ("", "Sub", 2):
            continue
        logarithm = chain_to(producers, last.inputs[1], "Log", "ReduceSum", "Exp", "Sub")
        if logarithm is None:
            continue
        _, total, _, shift = logarithm
        maxima = chain_to(producers, "".join(shift.inputs[1:]), "ReduceMax")
        if (
            not maxima
            or shift.outputs != last.inputs[:1]
            or maxima[0].inputs[:1] != shift.inputs[:1]
        ):
            continue
        if (axis := _kept_axis(graph, total)) is not None and axis == _kept_axis(graph, maxima[0]):
            whole = Operator(
                "LogSoftmax", shift.inputs[:1], last.outputs, {"axis": axis}, "", last.name
            )
            graph.operators[position] = whole
