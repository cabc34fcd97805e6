"""Builds a graph's list of operators anew, with the operators and constants that rewrites add."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from aot.frontends.onnx.model import Graph, Operator
from aot.frontends.onnx.registry import INTERNAL
from aot.ir.attributes import Array


class Editor:
    """The graph starts empty. `original` has its operators, which `keep` puts back one by one."""

    def __init__(self, graph: Graph, traced: frozenset[str]) -> None:
        self.graph = graph
        self.original, graph.operators = graph.operators, []
        self.producers: dict[str, Operator] = {}
        self.label = ""  # of the node that new operators stand for
        self.readers = Counter(name for each in self.original for name in each.reads())
        self.readers.update([*traced, *(port.name for port in graph.outputs)])
        self._names = {*self.readers, *graph.constants, *(port.name for port in graph.inputs)}
        self._names.update(name for each in self.original for name in each.outputs)

    def fresh_name(self) -> str:
        name = f"{self.label}#{len(self._names)}"
        while name in self._names:
            name += "'"
        self._names.add(name)
        return name

    def constant(self, array: Array) -> str:
        self.graph.constants[name := self.fresh_name()] = array
        return name

    def keep(self, operator: Operator) -> None:
        self.graph.operators.append(operator)
        self.producers.update(dict.fromkeys(operator.outputs, operator))

    def add(
        self,
        type_: str,
        inputs: Sequence[str],
        attributes: dict[str, Any] | None = None,
        *,
        output: str = "",
        domain: str = INTERNAL,
    ) -> str:
        """Adds an operator with one output, and gives that output's name."""
        output = output or self.fresh_name()
        self.keep(Operator(type_, list(inputs), [output], attributes or {}, domain, self.label))
        return output

    def repeat(self, operator: Operator, inputs: Sequence[str]) -> list[str]:
        """Adds the same operator on other inputs, and gives the names of its outputs."""
        outputs = [name and self.fresh_name() for name in operator.outputs]
        self.keep(
            Operator(
                operator.type,
                list(inputs),
                outputs,
                operator.attributes,
                operator.domain,
                operator.label,
                operator.proto,
            )
        )
        return outputs
