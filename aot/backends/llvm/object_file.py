"""Compiles kernels and constants into one object file."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from aot.backends.llvm import elf
from aot.backends.llvm.children import compile_modules
from aot.backends.llvm.printer import PLACEHOLDER_BYTES, placeholder, print_module
from aot.kernels.loop_ir import Kernel
from aot.targets.description import Target

# LLVM reports frame sizes only as the warning that `warn-stack-size` asks for.
_FRAME_SIZE = re.compile(r"stack frame size \((\d+)\).* in function '(\w+)'")
# What that figure leaves out on x86-64: the return address and the red zone.
_X86_EXTRA_STACK_BYTES = 8 + 128
_MOST_CONSTANT_SECTIONS = 1 << 14  # an object has room for four times as many sections


@dataclass(frozen=True)
class ObjectCode:
    data: bytes
    stack_bytes: dict[str, int]  # by kernel, without the library functions that it calls
    code_bytes: int


def _with_constants(code: bytes, constants: Mapping[str, bytes]) -> bytes:
    """The object with each constant written over its placeholder and the zeros that follow."""
    pieces, end = [], 0
    for symbol, data in constants.items():
        if len(data) >= PLACEHOLDER_BYTES:
            start = code.index(placeholder(symbol), end)
            pieces += [code[end:start], data]
            end = start + len(data)
    return b"".join([*pieces, code[end:]])


def _placed(constants: Mapping[str, bytes], section: str | None) -> Iterator[elf.Constant]:
    if len(constants) > _MOST_CONSTANT_SECTIONS:
        section = section or ".rodata"
    for symbol, data in constants.items():
        yield elf.Constant(symbol, section or f".rodata.{symbol}", data)


def compile_object(
    kernels: Iterable[Kernel],
    constants: Mapping[str, bytes],
    target: Target,
    code_section: str | None = None,
    constant_section: str | None = None,
) -> ObjectCode:
    """Firmware is one module. On a host, where kernels and weights are far larger, each kernel is
    compiled as soon as `kernels` gives it, and the weights never pass through LLVM."""
    symbols: list[str] = []

    def module_of(group: list[Kernel], data: Mapping[str, bytes]) -> str:
        symbols.extend(kernel.symbol for kernel in group)
        return print_module(group, data, target, code_section, constant_section)

    if target.is_microcontroller:
        parts = compile_modules([module_of(list(kernels), constants)], target)
        data = _with_constants(parts[0].data, constants)
    else:
        # The empty module gives the object its header even if there is no kernel.
        groups = itertools.chain([[]], ([kernel] for kernel in kernels))
        parts = compile_modules((module_of(group, {}) for group in groups), target)
        placed = _placed(constants, constant_section)
        data = elf.join_objects([part.data for part in parts], placed, target.alignment)
    messages = "".join(part.messages for part in parts)
    frames = {symbol: int(size) for size, symbol in _FRAME_SIZE.findall(messages)}
    extra = _X86_EXTRA_STACK_BYTES if target.architecture == "x86-64" else 0
    stack_bytes = {symbol: frames.get(symbol, 0) + extra for symbol in symbols}
    return ObjectCode(data, stack_bytes, sum(part.code_bytes for part in parts))
