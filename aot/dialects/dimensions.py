"""Where a tensor's dynamic dimensions come from."""

from __future__ import annotations

from collections.abc import Callable

from aot.dialects import flow, linalg, linalg_ext, tensor, util
from aot.dialects.builder import Builder
from aot.dialects.scalar_kinds import Kind
from aot.ir.core import Size, Value


def _shaped_like(value: Value) -> Value | None:
    """The operand whose shape a result has."""
    match op := value.owner:
        case linalg.Generic() | linalg_ext.Sort():
            return op.outputs[value.position]
        case linalg.Fill(output=like) | tensor.Insert(destination=like) | flow.Update(target=like):
            return like
        case tensor.InsertSlice(destination=like) | linalg_ext.Scatter(original=like):
            return like
        case linalg_ext.Scan():
            return (op.output, op.accumulator)[value.position]
        case util.OptimizationBarrier():
            return op.values[value.position]
    return None


def dimension(
    builder: Builder, value: Value, axis: int, ask: Callable[[Value, int], Size] | None = None
) -> Size:
    """A dimension, from the operands of the ops that make `value`. Where they stop, from `ask`."""
    while (like := _shaped_like(value)) is not None:
        value = like
    shape = value.tensor_type.shape
    if (extent := shape[axis]) is not None:
        return extent
    ordinal = shape[:axis].count(None)
    match op := value.owner:
        case tensor.Empty():
            return op.dynamic_dims[ordinal]
        case flow.Reshape() | flow.Splat():
            return op.result_dims[ordinal]
        case flow.Dispatch():
            earlier = (result.tensor_type.shape for result in op.results[: value.position])
            return op.result_dims[sum(each.count(None) for each in earlier) + ordinal]
        case tensor.ExtractSlice():
            return op.sizes[(tensor.kept_axes(op.sizes, shape) or range(len(shape)))[axis]]
        case flow.Slice():
            return op.lengths[axis]
        case tensor.Pad():
            border = builder.size(Kind.ADDI, op.low[axis], op.high[axis])
            return builder.size(Kind.ADDI, dimension(builder, op.source, axis, ask), border)
    return (ask or builder.dim)(value, axis)
