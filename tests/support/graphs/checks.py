"""Holds a build's results to an oracle's, and shrinks a graph on which they differ."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tests.support.graphs.onnx import write_onnx
from tests.support.graphs.tflite import write_tflite
from tests.support.onnx_quantized import runtime_session
from tests.support.oracles import OracleError, run_micro_calls

# The first three are .tflite models, for TFLite Micro. ONNX Runtime runs the others.
FORMS = ("int8", "int16", "float32", "onnx", "onnx-open")
_FLOAT_TOLERANCE = 1e-4  # of a result's largest element
_LEAST_MAGNITUDE = 0.05  # A result may cancel to nothing, but its terms are near 1.


@dataclass(frozen=True)
class Sample:
    seed: int
    model: bytes
    calls: list
    expected: list
    bounds: dict = field(default_factory=dict)

    @property
    def telling_outputs(self):
        """How many vary enough to show a fault: no one value fills nine tenths of them."""
        outputs = (np.concatenate(list(map(np.ravel, n))) for n in zip(*self.expected, strict=True))
        return sum(np.unique(n, return_counts=True)[1].max() < 0.9 * n.size for n in outputs)


def sample_of(graph, form):
    """Raises OracleError if the oracle does not run it."""
    if not form.startswith("onnx"):
        model, calls = write_tflite(graph, form)
        return Sample(graph.seed, model, calls, run_micro_calls(model, calls))
    model, calls, bounds = write_onnx(graph, is_open=form == "onnx-open")
    try:
        session = runtime_session(model)
        names = [each.name for each in session.get_inputs()]
        expected = [session.run(None, dict(zip(names, each, strict=True))) for each in calls]
    except Exception as error:  # its errors share no base class
        raise OracleError(str(error)) from None
    return Sample(graph.seed, model, calls, expected, bounds)


def _difference(actual, expected, is_exact):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    margin = 0
    if expected.dtype.kind == "f" and not is_exact:
        margin = _FLOAT_TOLERANCE * max(np.abs(expected).max(), _LEAST_MAGNITUDE)
    errors = np.abs(actual.astype(np.float64) - expected)
    if count := np.count_nonzero(~(errors <= margin)):
        return f"differs in {count} of {errors.size}, by up to {errors.max():.3g} ({margin=:.3g})"
    return None


def _first_difference(actual_calls, expected_calls, is_exact=False):
    for call, pair in enumerate(zip(actual_calls, expected_calls, strict=True)):
        for output, (actual, expected) in enumerate(zip(*pair, strict=True)):
            if text := _difference(np.asarray(actual), expected, is_exact):
                return f"output {output} of call {call} {text}"
    return None


def wrong_result(sample, build, reached=None):
    """How the build's results are wrong, or None. Threads must not change a bit of them."""
    first, *others = build.run(sample, Counter() if reached is None else reached)
    for other in others:
        if text := _first_difference(other, first, is_exact=True):
            return f"with threads, {text}"
    return _first_difference(first, sample.expected)


def shrink(layers, fails):
    """Fewer of `layers` for which `fails` still holds, found by dropping ever shorter runs."""
    length = len(layers) // 2
    while length:
        start = len(layers) - length
        while start > -length and len(layers) > 1:
            fewer = layers[: max(start, 0)] + layers[start + length :]
            if fewer and fewer != layers and fails(fewer):
                layers = fewer
            start -= length
        length //= 2
    return layers
