"""The output folder for WebGPU and Metal: shaders, constants, and a dispatch plan in the manifest.

All tensors lie in one buffer, since WebGPU forbids writable bindings that overlap: the arena, then
the constants, then the inputs and outputs of whichever function is called.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from aot.backends import msl
from aot.backends.spirv import compile_shader
from aot.backends.wgsl import print_shader
from aot.dialects import hal, stream
from aot.dialects.builtin import Module
from aot.dialects.device import kernel_target_of, target_of
from aot.emit.gpu.memory import BINDING_ALIGNMENT, arena_sizes, gather_constants
from aot.emit.gpu.unroll import Call, refuse, unroll
from aot.emit.interface import Port
from aot.emit.kernel_code import kernel_of
from aot.emit.manifest import FORMAT_VERSION, describe_port, target_options
from aot.emit.names import Symbols, check_model_name
from aot.errors import ModelError, UsageError
from aot.options import Options
from aot.targets.description import Target, round_up

CONSTANTS_FILE = "constants.bin"
_NEED_C = ("instrument", "profile", "self_test", "constant_section")


def emit_plan(module: Module, options: Options) -> dict[str, bytes]:
    name, target = options.name or "model", kernel_target_of(module)
    check_model_name(name)
    for option in _NEED_C:
        if getattr(options, option):
            flag = f"--{option.replace('_', '-')}"
            raise UsageError(f"{flag} needs a C runtime, which {target.name} lacks; leave it out")
    planner = _Planner(module, target, Symbols(name))
    functions = [planner.function(op) for op in module.all(hal.Func) if op.symbol != hal.RESET]
    resets = [op for op in module.all(hal.Func) if op.symbol == hal.RESET]
    reset = [step for op in resets for step in planner.steps(op, [])]
    if planner.memory_bytes >= 1 << 31:
        raise ModelError(
            f"the tensors need {planner.memory_bytes} bytes, more than a shader reaches"
        )
    files, dispatches = planner.shaders()
    manifest = {
        "format_version": FORMAT_VERSION,
        "name": name,
        "target": target.name,
        "target_options": target_options(target_of(module)),
        "header": "",
        **{key: [] for key in ("sources", "objects", "include_dirs", "runtime_sources")},
        **{key: [] for key in ("cflags", "libraries", "custom_ops")},
        **dict.fromkeys(("fast_bank_offset", "ring_bytes")),
        "arena_bytes": planner.arena_bytes,
        "arena_alignment": target.alignment,
        "is_bounded": True,
        "state_bytes": planner.state_bytes,
        "is_profiled": False,
        "stack_bytes": 0,
        "constant_bytes": len(planner.constants.data),
        "kernel_code_bytes": sum(map(len, files.values())),
        "functions": functions,
        "dispatches": dispatches,
        "plan": {
            "memory_bytes": planner.memory_bytes,
            "constants_file": CONSTANTS_FILE,
            "constants_offset": planner.arena_bytes,
            "reset": reset,
        },
        "usage": ["There is no C runtime for this target: follow the plan in manifest.json."],
    }
    text = json.dumps(manifest, indent=2) + "\n"
    return {**files, CONSTANTS_FILE: planner.constants.data, "manifest.json": text.encode()}


class _Planner:
    def __init__(self, module: Module, target: Target, symbols: Symbols) -> None:
        self.module, self.target, self.symbols = module, target, symbols
        self.executables = module.symbols(hal.Executable)
        self.constants = gather_constants(module)
        self.state_bytes, needed = arena_sizes(module, target)
        self.arena_bytes = round_up(max(1, needed), BINDING_ALIGNMENT)
        self.places = {name: self.arena_bytes + at for name, at in self.constants.offsets.items()}
        self.places |= {each.symbol: each.offset for each in module.all(hal.Variable)}
        self.ports_offset = self.memory_bytes = self.arena_bytes + len(self.constants.data)
        self.numbers = {symbol: number for number, symbol in enumerate(self.executables)}

    def function(self, op: hal.Func) -> dict[str, Any]:
        if op.sizes.blocks:
            raise refuse(op, f"{op.symbol} has dynamic shapes, which --shape would fix")
        symbol, end = self.symbols.claim(op.symbol), self.ports_offset
        sides: dict[str, Sequence[stream.Port]] = {"input": op.inputs, "output": op.outputs}
        described: dict[str, list[dict[str, Any]]] = {f"{side}s": [] for side in sides}
        for side, ports in sides.items():
            for port in (Port(each, side, symbol) for each in ports):
                if not port.is_pointer:
                    raise refuse(op, f"{port.label} of {op.symbol} is a scalar, and not a tensor")
                place = {"offset": end, "bytes": port.max_bytes}
                described[f"{side}s"].append(describe_port(port) | place)
                end += round_up(max(1, port.max_bytes), BINDING_ALIGNMENT)
        self.memory_bytes = max(self.memory_bytes, end)
        steps = self.steps(op, [port["offset"] for each in described.values() for port in each])
        return {
            "name": op.symbol,
            "symbol": symbol,
            "has_sizes": False,
            **described,
            "steps": steps,
        }

    def steps(self, op: hal.Func, ports: list[int]) -> list[dict[str, Any]]:
        return [self._step(call) for call in unroll(op, ports, self.places)]

    def _step(self, call: Call) -> dict[str, Any]:
        assert self.target.gpu is not None
        rows = -(-call.workgroups // self.target.gpu.max_workgroup_counts[0])
        words = (*call.offsets, *call.scalars, call.workgroups, 0)
        return {
            "dispatch": self.numbers[call.executable],
            "parameters": [word % (1 << 32) for word in words],
            "workgroups": [-(-call.workgroups // rows), rows, 1],
        }

    def shaders(self) -> tuple[dict[str, bytes], list[dict[str, Any]]]:
        files, described, sites = {}, [], self.module.find(hal.Dispatch)
        for executable in self.executables.values():
            symbol = self.symbols.claim(executable.export or executable.symbol)
            kernel = kernel_of(executable, symbol, self.target)
            if self.target.name == "metal":
                if len(kernel.buffers) >= msl.MOST_BUFFERS:  # one is for the parameters
                    raise executable.error(
                        f"has {len(kernel.buffers)} tensors, and Metal binds at most "
                        f"{msl.MOST_BUFFERS - 1}; split the op"
                    )
                spirv = compile_shader(kernel, self.target, checks_loops=False).code
                file, text, entry = f"{symbol}.metal", msl.translate(spirv, symbol), msl.ENTRY_POINT
                memory_bindings = len(kernel.buffers)
            else:
                file, text, entry = f"{symbol}.wgsl", print_shader(kernel, self.target), "main"
                memory_bindings = 1
            files[file] = text.encode()
            nodes = [op.location.source for op in sites if op.entry.root == executable.symbol]
            described.append(
                {
                    "symbol": symbol,
                    "parameters": [],
                    "calls": len(nodes),
                    "nodes": [node for node in dict.fromkeys(nodes) if node],
                    "file": file,
                    "entry_point": entry,
                    "workgroup_size": [kernel.invocations, 1, 1],
                    "memory_bindings": memory_bindings,
                }
            )
        return files, described
