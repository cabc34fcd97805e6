"""A classifier's list of dictionaries becomes the matrix of probabilities that it is made from."""

from __future__ import annotations

import numpy as np

from aot.frontends.onnx.model import Graph, Opsets, Port


def drop_zip_maps(graph: Graph, opsets: Opsets, traced: frozenset[str]) -> None:
    """Column N then belongs to the Nth class of the ZipMap node."""
    maps: set[str] = set()
    for operator in graph.operators:
        is_copy = (operator.domain, operator.type) == ("", "Identity")
        if (operator.domain, operator.type) == ("ai.onnx.ml", "ZipMap"):
            operator.domain, operator.type = "", "Identity"
            operator.attributes, operator.proto = {}, None
            maps.update(operator.outputs)
        elif is_copy and maps.intersection(operator.inputs):
            maps.update(operator.outputs)
    single = np.dtype(np.float32)
    graph.outputs = [
        Port(each.name, single) if each.name in maps else each for each in graph.outputs
    ]
