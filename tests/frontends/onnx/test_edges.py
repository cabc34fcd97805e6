"""Empty axes, extreme values and last bits, where a program could differ without a word."""

import numpy as np
import pytest

import aot
from aot import onnx_backend
from tests.support.onnx_cases import Interpreted, assert_same
from tests.support.onnx_text import assert_matches_runtime, parse, random_inputs, runtime_results


def test_a_squeeze_without_axes_fails_the_call_that_would_change_its_rank():
    model = parse("(float[N,1,3] x) => (float[] y) { y = Squeeze(x) }")
    prepared, arrays = onnx_backend.prepare(model), random_inputs(model, {"N": 2})
    assert_same(prepared.run(arrays), runtime_results(model, arrays), 0, 0)
    with pytest.raises(aot.Error, match="has no axes, and its dynamic dimension 0 is 1"):
        prepared.run(random_inputs(model, {"N": 1}))
    assert_matches_runtime(model, {"N": 1}, shape={"x": (1, 1, 3)})


def test_the_mean_of_nothing_is_zero():
    model = parse("(float[2,T] x) => (float[] y) { y = ReduceMean<axes = [1]>(x) }", 17)
    assert_matches_runtime(model, {"T": 0}, {"T": 3})
    assert_matches_runtime(model, {"T": 0}, shape={"x": (2, 0)})


@pytest.mark.parametrize(
    "large", ["float large = {12582912}", "float[3] large = {12582912, 49152, 6291456}"]
)
def test_adding_and_subtracting_a_large_number_still_rounds(large):
    text = f"""(float[20,2] x) => (float[] y) <float[2,3] w = {{1.5, 2, -3, 4, 0.7, 6}}, {large}> {{
        s = MatMul(x, w)  raised = Add(s, large)  y = Sub(raised, large) }}"""
    assert_matches_runtime(parse(text), prepare=onnx_backend.prepare)


@pytest.mark.parametrize(
    ("type_", "length", "size"),
    [("float", 40, 3e38), ("float", "T", 3e38), ("float", "T", 1e-30), ("float16", 40, 6e4)],
)
def test_attention_takes_values_at_the_ends_of_their_range(type_, length, size):
    text = f"""({type_}[9,{length}] s, {type_}[{length},16] v) => ({type_}[] y) {{
        p = Softmax(s)  y = MatMul(p, v) }}"""
    model = parse(text)
    arrays = random_inputs(model, {"T": 40})
    arrays["v"] = (1 - abs(arrays["v"]) / 8) * size
    expected = runtime_results(model, arrays)
    assert np.isfinite(expected).all()
    tolerance = 4 * np.finfo(expected[0].dtype).eps
    assert_same(onnx_backend.prepare(model).run(arrays), expected, tolerance, 0)


def test_an_inverse_transform_has_complex_results():
    text = """(float[2,6,2] x, float[2,5,1] r) => (float[] y, float[] z) <int64 n = {8}> {
        y = DFT<inverse = 1>(x)  z = DFT<inverse = 1>(r, n) }"""
    assert_matches_runtime(parse(text, 17), prepare=Interpreted)
