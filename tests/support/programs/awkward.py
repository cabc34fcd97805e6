"""The functions of awkward.mlir, with inputs on which their arithmetic is exact."""

from pathlib import Path

import numpy as np

from aot.dialects import func
from aot.frontends.mlir import import_mlir
from aot.ir.types import ComplexType, is_integer
from aot.reference.scalars import convert


def _whole_numbers(type_, random):
    numbers = random.integers(-128, 128, type_.shape)
    if isinstance(type_.element, ComplexType):
        return convert(numbers % 7 + 1j * (numbers % 5), type_.element)
    return convert(numbers if is_integer(type_.element) else numbers % 7 - 3, type_.element)


def awkward_programs():
    """The text, and each function's inputs by its name."""
    text = Path(__file__).with_name("awkward.mlir").read_text()
    random = np.random.default_rng(0)
    calls = {
        function.symbol: [_whole_numbers(argument.type, random) for argument in function.arguments]
        for function in import_mlir(text, "awkward.mlir").all(func.Func)
    }
    return text, calls
