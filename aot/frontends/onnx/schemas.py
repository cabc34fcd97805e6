"""What the `onnx` package says of an operator: its version, signature, defaults and function."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import onnx
from onnx.defs import OpSchema

from aot.errors import ModelError
from aot.frontends.onnx.model import DType, Operator, Opsets
from aot.frontends.onnx.reader import Reader

# The converters follow each version of an operator that these opsets hold.
OLDEST_OPSET, NEWEST_OPSET = 7, 29


# These versions have no function, but compute what the later version that has one does.
_SAME_AS = {("LeakyRelu", 6): 16, ("PRelu", 7): 16, ("PRelu", 9): 16}


@functools.cache
def find_schema(domain: str, type_: str, opset: int) -> OpSchema | None:
    if not 0 < opset < 1 << 31 or not onnx.defs.has(type_, opset, domain):
        return None
    schema = onnx.defs.get_schema(type_, opset, domain)
    later = _SAME_AS.get((type_, schema.since_version))
    return onnx.defs.get_schema(type_, later, domain) if later else schema


def schema_of(operator: Operator, opsets: Opsets) -> OpSchema | None:
    return find_schema(operator.domain, operator.type, opsets.get(operator.domain, 0))


def attributes_of(operator: Operator, schema: OpSchema | None) -> dict[str, Any]:
    """Those that the node states, and the defaults of the others."""
    stated = schema.attributes.items() if schema else ()
    defaults = {name: Reader().attribute(each.default_value) for name, each in stated}
    return {name: each for name, each in defaults.items() if each is not None} | operator.attributes


def formal(parameters: Sequence[OpSchema.FormalParameter], position: int) -> Any:
    """The last parameter may stand for any number."""
    return parameters[min(position, len(parameters) - 1)]


def check_signature(operator: Operator, schema: OpSchema) -> None:
    for what, names, least, most in (
        ("inputs", operator.inputs, schema.min_input, schema.max_input),
        ("outputs", operator.outputs, schema.min_output, schema.max_output),
    ):
        if not least <= len(names) <= most:
            raise ModelError(f"it cannot have {len(names)} {what}")
    for name, parameter in zip(operator.inputs, schema.inputs, strict=False):
        if not name and parameter.option == OpSchema.FormalParameterOption.Single:
            raise ModelError(f"it needs its input {parameter.name}")
    for name, each in schema.attributes.items():
        if each.required and name not in operator.attributes:
            raise ModelError(f"it needs the attribute {name!r}")
    for given in operator.proto.attribute if operator.proto else ():
        wanted: Any = schema.attributes.get(given.name)
        if wanted is None:
            raise ModelError(f"it has no attribute {given.name!r} in this opset")
        if given.type != int(wanted.type) and not given.ref_attr_name:
            raise ModelError(f"its attribute {given.name!r} must be of type {wanted.type.name}")


def bind_types(schema: OpSchema, dtypes: Sequence[DType | None]) -> dict[str, DType]:
    """The type that the inputs give each of the schema's type parameters."""
    bound: dict[str, DType] = {}
    for position, dtype in enumerate(dtypes):
        parameter = formal(schema.inputs, position)
        if dtype is None or not parameter.is_homogeneous:
            continue
        name = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(dtype))
        if f"tensor({name.lower()})" not in parameter.types:
            raise ModelError(f"its input {parameter.name} cannot be {dtype} in this opset")
        if bound.setdefault(parameter.type_str, dtype) != dtype:
            raise ModelError(f"it is given both {bound[parameter.type_str]} and {dtype}")
    return bound


def _function_opsets(schema: Any) -> list[int]:
    return sorted(schema.function_opset_versions + schema.context_dependent_function_opset_versions)


def has_function(schema: OpSchema | None) -> bool:
    return schema is not None and bool(_function_opsets(schema))


def function_of(
    operator: Operator, schema: Any, opset: int, types: Sequence[onnx.TypeProto]
) -> onnx.FunctionProto:
    """The body by which ONNX defines `operator`, for inputs of `types`."""
    versions = _function_opsets(schema)
    version = max((each for each in versions if each <= opset), default=versions[0])
    if version in schema.function_opset_versions:
        body = schema.get_function_with_opset_version(version)
    else:
        node = onnx.helper.make_node(operator.type, operator.inputs, operator.outputs)
        stated = {each.name: each for each in operator.proto.attribute}
        for name, value in operator.attributes.items():
            given = stated[name]
            node.attribute.append(
                onnx.helper.make_attribute(name, value) if given.ref_attr_name else given
            )
        serialized = [each.SerializeToString() for each in types]
        try:
            body = schema.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), serialized
            )
        except (RuntimeError, ValueError, onnx.shape_inference.InferenceError) as error:
            raise ModelError(f"ONNX cannot expand it: {error}") from None
    function: onnx.FunctionProto = onnx.FunctionProto.FromString(body)
    if not function.node:
        raise ModelError("ONNX does not define it for these inputs and attributes")
    return function
