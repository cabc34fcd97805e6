"""The converters, by family. Each registers itself as its module is imported."""

from aot.frontends.onnx.converters import (  # noqa: F401
    arithmetic,
    casts,
    convolutions,
    gathers,
    normalization,
    pooling,
    products,
    reductions,
    shapes,
    slicing,
)
