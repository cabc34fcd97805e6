"""Convolutions of images whose sizes are dynamic, against ONNX Runtime."""

import numpy as np
import pytest

import aot
from tests.support.onnx_cases import assert_same
from tests.support.onnx_quantized import Network, runtime_session


def floats():
    net = Network("n", 3, "h", "w")
    stem = net.op("Relu", net.conv("x", 3, 20, strides=[2, 1]))
    wide = net.conv(stem, 20, 38, group=2, dilations=[1, 2], pads=[0, 3, 2, 1])
    residual = net.op("Add", wide, net.conv(wide, 38, 38))
    return net.model(net.conv(residual, 38, 5, auto_pad="SAME_UPPER", strides=[2, 2]))


def bytes_():
    net = Network("n", 3, "h", "w", dtype=np.uint8)
    weights = net.rng.integers(0, 256, (17, 3, 2, 3), np.uint8)
    return net.model(net.op("ConvInteger", "x", weights, np.uint8(7), np.uint8(128), pads=[1] * 4))


@pytest.mark.parametrize(
    ("network", "layers", "options"),
    [(floats, 4, {}), (bytes_, 1, {}), (bytes_, 1, {"kernels": "c"})],
)
def test_any_image_gives_onnx_runtimes_results(network, layers, options):
    data, rng = network().SerializeToString(), np.random.default_rng(0)
    if not options:
        assert aot.compile(data, compile_to="hal").count('"open-convolution"') == layers
    session = runtime_session(data)
    with aot.compile(data, **options).load(threads=2) as model:
        for batch, height, width in ((1, 1, 1), (2, 3, 2), (3, 17, 13), (1, 2, 200)):
            shape = batch, 3, height, width
            image = (
                rng.random(shape, np.float32) if layers > 1 else rng.integers(0, 256, shape, "u1")
            )
            assert_same([model(image)], session.run(None, {"x": image}), 1e-4, 1e-5)
