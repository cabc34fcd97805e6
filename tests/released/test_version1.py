"""Files of format version 1 work in every later release. The archives are never written again."""

import os
import platform
import re

import numpy as np
import pytest

import aot
from aot.api import lower
from aot.dialects import hal
from aot.dialects.device import target_of
from aot.frontends.load import Source
from aot.instruments import read_rings
from aot.kernels.build import build_kernel
from tests.support import oracles
from tests.support.c_programs import write_files
from tests.support.command import run_aot
from tests.support.hal_modules import require_board
from tests.support.plans import PlanRunner
from tests.support.released import MODELS, released_files
from tests.support.vulkan import require_vulkan, shimmed, validated

_KINDS = {"contraction", "depthwise-lanes", "depthwise-planes", "general", "sequential"}
_KINDS |= {"depthwise-sliding", "open-contraction", "pooling", "winograd"}
_KINDS |= {"gpu-blocked", "gpu-ordered", "gpu-reduction", "gpu-tiled"}
_EMULATED = ("cortex-m4", "cortex-m55", "rv32imac", "aarch64")
_FOLDERS = ("net.host", "net.instrumented", "net.cortex-m4", "history.c")
_FOLDERS += ("float_net.x86-64-v3", "net.vulkan")
# Between them these have every phase and every kind of schedule. AOT_EXHAUSTIVE=1 runs the rest.
_RUN = (
    "history.input.mlir",
    "net.flow.mlir",
    "history.host.stream.mlir",
    "net.cortex-m4.stream.mlir",
    "net.host.hal.mlir",
    "float_net.host.hal.mlir",
    "net.x86-64-v3.hal.mlir",
    "wide_net.x86-64-v3.hal.mlir",
    "kinds.x86-64-v3.stream.mlir",
    "kinds.vulkan.hal.mlir",
    "history.vulkan.stream.mlir",
)


def _require_machine(name):
    target = name.split(".")[1]
    if target in _EMULATED:
        require_board(target)
    elif target == "vulkan":
        require_vulkan()
    elif target not in ("input", "flow") and platform.machine() != "x86_64":
        pytest.skip("it was compiled for an x86-64 host")


def _check_results(name, model):
    stem = name.split(".")[0]
    if stem == "history":
        step = np.array([3, -1, 2, 9, 0, -4], np.float32)
        for count in (1, 2):
            assert model["accumulate"](step).tolist() == sorted(1 + count * step)
        assert model["double"](np.array([1, -2, 5], np.int32), 3).tolist() == [8, -16, 40]
        return
    if stem == "kinds":
        whole = np.random.default_rng(0).integers(-3, 4, (2, 3000), np.int32)
        a = whole.flat[: 64 * 64].reshape(64, 64).astype(np.float32)
        np.testing.assert_array_equal(model["square"](a), a @ a + a)
        np.testing.assert_array_equal(model["multiply"](a[:9], a, a[1:10]), a[:9] @ a + a[1:10])
        start = np.int32([1, 2])
        np.testing.assert_array_equal(model["sum"](whole, start), start + whole.sum(1))
        return
    source = (MODELS / f"{stem}.tflite").read_bytes()
    inputs = oracles.random_inputs(source)
    (expected,) = oracles.run_micro(source, *inputs)
    assert len(np.unique(expected)) > 2
    np.testing.assert_allclose(model(*inputs), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", _FOLDERS)
def test_a_saved_folder_loads_and_runs(tmp_path, name):
    _require_machine(name)
    write_files(tmp_path, released_files(f"folders/{name}"))
    with aot.load(tmp_path) as model:
        _check_results(name, model)
        if name == "net.instrumented":
            (ring,) = read_rings(model.instruments())
            assert ring.profile.dispatches["site"].tolist() == list(range(len(ring.metadata.sites)))


def test_a_saved_plan_runs(tmp_path):
    write_files(tmp_path, released_files("folders/net.webgpu"))
    runner = PlanRunner(aot.Program.read(tmp_path).files)
    _check_results("net", lambda *inputs: runner.call("main", *inputs)[0])


def test_a_saved_vulkan_model_links_with_the_newest_runtime():
    require_vulkan()
    newest = aot.compile(MODELS / "history.mlir", target="vulkan").files
    runtime = {path: data for path, data in newest.items() if re.fullmatch(r"runtime/.*\.c", path)}
    runtime |= {path: data for path, data in newest.items() if path.endswith("_private.h")}
    program = aot.Program(released_files("folders/net.vulkan") | runtime)
    with shimmed(storage_buffers=4), validated(program) as model:
        _check_results("net", model)


def test_a_saved_folder_is_compiled_over(tmp_path):
    write_files(tmp_path, released_files("folders/net.cortex-m4"))
    run_aot("compile", MODELS / "history.mlir", "--kernels=c", "-o", tmp_path)
    assert not list(tmp_path.glob("net*"))


@pytest.mark.parametrize("name", sorted(released_files("ir")))
def test_printed_ir_resumes(name):
    text, phase = released_files("ir")[name], name.split(".")[-2]
    if name in _RUN or os.environ.get("AOT_EXHAUSTIVE"):
        _require_machine(name)
        with aot.compile(text, compile_from=phase).load() as model:
            _check_results(name, model)
    else:
        module, _ = lower(Source(text), {"compile_from": phase}, lambda step: None)
        plain = [each for each in module.all(hal.Executable) if not each.is_instrumented]
        assert all(build_kernel(each, "kernel", target_of(module)).body for each in plain)


@pytest.mark.parametrize("phase", ["stream", "hal"])
def test_the_printed_ir_has_every_kind_of_schedule(phase):
    text = b"".join(each for name, each in released_files("ir").items() if phase in name)
    assert set(re.findall(r'kind = "(.*?)"', text.decode())) == _KINDS


def test_an_instrument_file_prints_as_it_did(tmp_path):
    write_files(tmp_path, released_files("instruments"))
    file = tmp_path / "history.bin"
    assert run_aot("dump-instruments", file).out == (tmp_path / "history.txt").read_text()
    for format_ in ("summary", "json", "html"):
        assert "dispatch_1_sort" in run_aot("dump-instruments", file, f"--format={format_}").out
