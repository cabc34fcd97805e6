"""Writes each QLinear operator as what it means: dequantise, compute, quantise.

One fusion then serves both forms, and what it cannot take still has a meaning in floats.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from aot.frontends.onnx.model import Graph, Operator, Opsets
from aot.frontends.onnx.quantized.editing import Editor

MICROSOFT = "com.microsoft"
PROBLEM = "aot.problem"  # the attribute that says why an operator is left as it is
_NEWER_SOFTMAX = 13  # the opset from which Softmax works along one axis
_AXES_AS_INPUT = 18
_IN_SINGLES = {"precision": TensorProto.FLOAT}


class _Expansion:
    def __init__(self, editor: Editor, operator: Operator, opset: int) -> None:
        self.editor, self.operator, self.opset = editor, operator, opset
        self.attributes = dict(operator.attributes)

    def names(self, first: int, count: int) -> list[str]:
        return [*self.operator.inputs, *[""] * 9][first : first + count]

    def real(self, first: int, axis: int = 0) -> str:
        """The input at `first`, whose scale and zero point follow it."""
        return self.editor.add("Dequantize", self.names(first, 3), {"axis": axis} | _IN_SINGLES)

    def bias(self, position: int) -> list[str]:
        """It counts in steps of the input's scale times the weights'."""
        inputs = [self.names(each, 1)[0] for each in (position, 1, 4)]
        return [self.editor.add("DequantizeBias", inputs)] if inputs[0] else []

    def compute(self, type_: str, inputs: Sequence[str], **attributes: Any) -> str:
        return self.editor.add(type_, inputs, self.attributes | attributes, domain="")

    def finish(self, result: str, scale: int, like: int = 0, axis: int = 0) -> None:
        """Without a zero point, the result has the type of the input at `like`."""
        output, inputs = self.operator.outputs[0], [result, *self.names(scale, 2)]
        if not inputs[1]:
            self.editor.add("Identity", [result], output=output, domain="")
            return
        if not inputs[2]:
            known = self.editor.graph.constants.get(self.names(like + 2, 1)[0])
            inputs[2] = "" if known is None else self.editor.constant(np.zeros((), known.dtype))
        if not inputs[2]:
            inputs += self.names(like, 1)
        self.editor.add("Quantize", inputs, {"axis": axis} | _IN_SINGLES, output=output)


def _conv(each: _Expansion) -> None:
    each.finish(each.compute("Conv", [each.real(0), each.real(3), *each.bias(8)]), 6)


def _matmul(each: _Expansion) -> None:
    each.finish(each.compute("MatMul", [each.real(0, -2), each.real(3, -1)]), 6, axis=-2)


def _gemm(each: _Expansion) -> None:
    inputs = [each.real(0), each.real(3, 0 if each.attributes.get("transB") else 1), *each.bias(6)]
    each.finish(each.compute("Gemm", inputs, beta=each.attributes.get("alpha", 1.0)), 7)


def _binary(each: _Expansion) -> None:
    type_ = each.operator.type.removeprefix("QLinear")
    each.finish(each.compute(type_, [each.real(0), each.real(3)]), 6)


def _unary(each: _Expansion) -> None:
    each.attributes.pop("opset", None)
    each.attributes.pop("channels_last", None)
    inputs, type_ = [each.real(0)], each.operator.type.removeprefix("QLinear")
    if "axes" in each.attributes and each.opset >= _AXES_AS_INPUT:
        inputs.append(each.editor.constant(np.array(each.attributes.pop("axes"), np.int64)))
    each.finish(each.compute(type_, inputs), 3)


def _softmax(each: _Expansion) -> None:
    each.attributes.setdefault("axis", -1)
    _unary(each)


def _concat(each: _Expansion) -> None:
    parts = [each.real(first) for first in range(2, len(each.operator.inputs), 3)]
    each.finish(each.compute("Concat", parts), 0, like=2)


def _where(each: _Expansion) -> None:
    each.finish(each.compute("Where", [*each.names(0, 1), each.real(1), each.real(4)]), 7, like=1)


# With each, the positions of the inputs that it cannot do without.
EXPANSIONS: dict[tuple[str, str], tuple[Callable[[_Expansion], None], Sequence[int]]] = {
    ("", "QLinearConv"): (_conv, range(8)),
    ("", "QLinearMatMul"): (_matmul, range(8)),
    (MICROSOFT, "QLinearConv"): (_conv, range(8)),
    (MICROSOFT, "QGemm"): (_gemm, range(6)),
    (MICROSOFT, "QLinearAdd"): (_binary, (0, 1, 3, 4, 6)),
    (MICROSOFT, "QLinearMul"): (_binary, (0, 1, 3, 4, 6)),
    (MICROSOFT, "QLinearAveragePool"): (_unary, (0, 1, 3)),
    (MICROSOFT, "QLinearGlobalAveragePool"): (_unary, (0, 1, 3)),
    (MICROSOFT, "QLinearLeakyRelu"): (_unary, (0, 1, 3)),
    (MICROSOFT, "QLinearReduceMean"): (_unary, (0, 1, 3)),
    (MICROSOFT, "QLinearSigmoid"): (_unary, (0, 1, 3)),
    (MICROSOFT, "QLinearSoftmax"): (_softmax, (0, 1, 3)),
    (MICROSOFT, "QLinearConcat"): (_concat, range(5)),
    (MICROSOFT, "QLinearWhere"): (_where, range(9)),
}


def _problem_with(operator: Operator, opset: int) -> str | None:
    _, needed = EXPANSIONS[operator.domain, operator.type]
    missing = [n for n in needed if not any(operator.inputs[n : n + 1])]
    if missing or len(operator.outputs) != 1:
        return f"input {missing[0]} is missing" if missing else "it must have one output"
    if operator.attributes.get("channels_last"):
        return "channels_last is ONNX Runtime's own layout; save the model before it is optimised"
    stated = operator.attributes.get("opset", opset)
    if not isinstance(stated, int) or (stated < _NEWER_SOFTMAX) != (opset < _NEWER_SOFTMAX):
        return f"it follows opset {stated}, and the model opset {opset}; quantise the model again"
    return None


def expand_operators(graph: Graph, opsets: Opsets, traced: frozenset[str]) -> None:
    if not any((each.domain, each.type) in EXPANSIONS for each in graph.operators):
        return
    editor, opset = Editor(graph, traced), opsets.get("", 0)
    for operator in editor.original:
        expansion = EXPANSIONS.get((operator.domain, operator.type))
        if expansion is None:
            editor.keep(operator)
        elif problem := _problem_with(operator, opset):
            operator.attributes[PROBLEM] = problem
            editor.keep(operator)
        else:
            editor.label = operator.label
            expansion[0](_Expansion(editor, operator, opset))
