"""Empty axes, extreme values and last bits, where a program could differ without a word."""

import numpy as np
import pytest

import aot
from aot import onnx_backend
from tests.support.onnx_cases import Interpreted, assert_same
from tests.support.onnx_text import assert_matches_runtime, parse, random_inputs, runtime_results


def squeezing(shape, rest):
    constants = "float[3,2] w = {1, 2, 3, 4, 5, 6}, float[2] b = {7, 8}, int64 first = {0}"
    return parse(f"(float[{shape}] x) => (float[] y) <{constants}> {{ s = Squeeze(x)  {rest} }}")


@pytest.mark.parametrize(
    ("shape", "rest"),
    [
        ("N,1,3", "y = Gather(s, first)"),
        ("N,1,3", "r = Relu(s)  y = Softmax<axis = 0>(r)"),
        ("3,N,1", "y = Softmax<axis = -1>(s)"),
        ("3,N,1", "r = Relu(s)  y = Add(r, x)"),
    ],
)
def test_a_squeeze_without_axes_fails_the_call_whose_result_would_differ(shape, rest):
    model = squeezing(shape, rest)
    prepared, arrays = onnx_backend.prepare(model), random_inputs(model, {"N": 3})
    assert_same(prepared.run(arrays), runtime_results(model, arrays), 1e-6, 1e-6)
    arrays = random_inputs(model, {"N": 1})
    with pytest.raises(aot.Error, match=r"has no axes, and its dynamic dimension \d is 1"):
        prepared.run(arrays)
    assert_matches_runtime(model, {"N": 1}, shape={"x": arrays["x"].shape})


@pytest.mark.parametrize(
    ("shape", "rest", "axis"),
    [
        ("N,1,3", "m = MatMul(s, w)  a = Add(b, m)  y = Softmax<axis = -1>(a)", 0),
        ("3,N,1", "y = Sigmoid(s)", 1),
    ],
)
def test_a_squeeze_without_axes_keeps_a_harmless_one(shape, rest, axis):
    model = squeezing(shape, rest)
    arrays = random_inputs(model, {"N": 1})
    expected = [np.expand_dims(each, axis) for each in runtime_results(model, arrays)]
    assert_same(onnx_backend.prepare(model).run(arrays), expected, 1e-6, 1e-6)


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
