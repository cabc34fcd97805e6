"""A Squeeze with no axes keeps a dynamic dimension that is 1, since a result's rank is fixed.

That is harmless if it only gives the model's outputs one more axis of 1, as with a batch of one.
"""

from __future__ import annotations

from aot.frontends.onnx.model import Graph, Operator, UnitAxes

_ONE_BY_ONE = frozenset(
    name
    for names in (
        "Abs Cast Clip Elu Erf Exp Gelu HardSigmoid HardSwish Identity LeakyRelu Log Neg Relu",
        "Sigmoid Softplus Sqrt Tanh",
    )
    for name in names.split()
)
_BROADCASTING = frozenset(("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min"))


def _tolerated_by(graph: Graph, reader: Operator) -> UnitAxes:
    constants = [graph.constants.get(name) for name in reader.inputs[1:] if name]
    ranks = {None if each is None else each.ndim for each in constants}
    match "" if reader.domain else reader.type:
        case name if name in _ONE_BY_ONE or (name in _BROADCASTING and ranks == {0}):
            return UnitAxes.ANY
        # A Gemm could not run at all without the axis.
        case name if name in _BROADCASTING or name == "Gemm":
            return UnitAxes.FIRST
        case "MatMul" if ranks == {2}:
            return UnitAxes.FIRST
        case "Softmax" | "LogSoftmax" if reader.attributes.get("axis") == -1:
            return UnitAxes.FIRST
    return UnitAxes.NONE


def mark_harmless_units(main: Graph) -> None:
    tolerated: dict[str, UnitAxes] = {}
    for operator in reversed(main.operators):
        results = (tolerated.get(name, UnitAxes.ANY) for name in operator.outputs)
        operator.harmless_units = min(results, default=UnitAxes.ANY)
        own = min(operator.harmless_units, _tolerated_by(main, operator))
        for name in operator.reads():
            tolerated[name] = min(own, tolerated.get(name, own))
