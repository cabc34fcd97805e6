"""Compares compiled results with the reference interpreter's, on seeded or given inputs."""

from __future__ import annotations

import argparse

from aot.cli.calling import add_call_options, choose_function, load_program, model_path, read_inputs
from aot.cli.compile_options import add_compile_options, compile_keywords
from aot.cli.parser import positive_integer
from aot.cli.progress import progress
from aot.cli.streams import read_source
from aot.reference.tolerances import DEFAULT_TOLERANCE
from aot.runtime import Function, Model, sample_inputs
from aot.verification import Verifier


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_call_options(parser, takes_folder=False)
    add = parser.add_argument
    add("--calls", type=positive_integer, default=5, metavar="N", help="how many seeded calls (5)")
    add(
        "--tolerance",
        type=float,
        metavar="X",
        help=f"for floats, relative to a tensor's largest element ({DEFAULT_TOLERANCE:g} for f32)",
    )
    add_compile_options(parser)


def run(arguments: argparse.Namespace) -> int:
    keywords, source = compile_keywords(arguments), read_source(model_path(arguments))
    with progress("compiling") as on_progress:
        verifier = Verifier(
            source,
            keywords,
            lambda program: load_program(program, arguments),
            arguments.tolerance,
            on_progress,
        )
    with load_program(verifier.program, arguments) as model:
        functions = list(model.functions.values())
        if arguments.function is not None or arguments.input:
            functions = [model[choose_function(arguments.function, model.functions)]]
        verdicts = [_verify(verifier, model, function, arguments) for function in functions]
    return 0 if all(verdicts) else 1


def _verify(
    verifier: Verifier, model: Model, function: Function, arguments: argparse.Namespace
) -> bool:
    name, target = function.name, model.manifest["target"]
    if arguments.input:
        calls = [read_inputs(arguments.input, name, function.inputs)]
    else:
        calls = [sample_inputs(function.inputs, seed) for seed in range(arguments.calls)]
    with progress(f"running {name}"):
        mismatch = verifier.first_mismatch(model, name, calls)
    if mismatch is None:
        count = f"{len(calls)} call{'s' * (len(calls) > 1)}"
        print(f"PASS {name}: {target} agrees with the reference over {count}")
        return True
    output = function.outputs[mismatch.result].name
    print(f"FAIL {name}: call {mismatch.call}, {output}: {mismatch.difference}", flush=True)
    print(f"  {verifier.explain(name, calls[: mismatch.call + 1])}")
    return False
