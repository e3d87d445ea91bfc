"""Files as ONNX Runtime's quantisers and optimiser really write them, against its own results."""

import numpy as np
import onnx
import onnxruntime
import pytest
import tenon
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

from tests.onnx.nodes import floats, i32, one_node, ours, theirs

pytestmark = pytest.mark.filterwarnings("error::UserWarning:tenon")

CONVOLUTIONAL = (
    """(float[n, 4, 8, 8] x) => (float[n, 5] y) {
  c = Conv <pads = [1, 1, 1, 1]> (x, filters)   r = Relu(c)   sum = Add(r, x)
  d = Conv <pads = [1, 1, 1, 1], group = 4> (sum, depthwise)   leaky = LeakyRelu <alpha = 0.2> (d)
  gate = Sigmoid(leaky)   gated = Mul(gate, sum)
  mean = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (gated)
  most = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (gated)
  both = Concat <axis = 1> (mean, most)   pooled = GlobalAveragePool(both)   flat = Flatten(pooled)
  dense = Gemm(flat, weights, bias)   squashed = Tanh(dense)   y = Softmax(squashed)
}""",
    {"filters": (4, 4, 3, 3), "depthwise": (4, 1, 3, 3), "weights": (8, 5), "bias": (5,)},
    (2, 4, 8, 8),
)

RECURRENT = (
    """(float[n, 1, 16] x) => (float[n, 1, 1, 5] y) {
  states = LSTM <hidden_size = 16> (x, w, r, b)   y = MatMul(states, weights)
}""",
    {"w": (1, 64, 16), "r": (1, 64, 16), "b": (1, 128), "weights": (16, 5)},
    (6, 1, 16),
)

ATTENDING = (
    """(float[n, 6, 16] x) => (float[n, 6, 5] y) {
  attended = com.microsoft.Attention <num_heads = 2> (x, qkv, bias)   y = MatMul(attended, weights)
}""",
    {"qkv": (16, 48), "bias": (48,), "weights": (16, 5)},
    (2, 6, 16),
)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feed):
        self.rest = iter([feed])

    def get_next(self):
        return next(self.rest, None)


# With weights of 7 bits, ONNX Runtime's sums do not saturate on processors without VNNI.
def static(form, dtype):
    return lambda source, target, feed: quantization.quantize_static(
        source,
        target,
        Samples(feed),
        quantization.QuantFormat[form],
        activation_type=quantization.QuantType[dtype],
        per_channel=True,
        reduce_range=True,
    )


def dynamic(source, target, feed):
    types = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(source, target, reduce_range=True, extra_options=types)


def four_bit_codes(source, target, feed):
    quantiser = MatMulBnb4Quantizer(onnx.load(source), MatMulBnb4Quantizer.NF4, 16)
    quantiser.process()
    quantiser.model.save_model_to_file(target)


def optimised(source, target, feed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = target
    onnxruntime.InferenceSession(source, options)


QLINEAR = "QGemm QLinearAdd QLinearMul QLinearConcat QLinearAveragePool QLinearSoftmax"


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize(
    ("network", "tools", "written"),
    [
        (CONVOLUTIONAL, [static("QOperator", "QUInt8")], QLINEAR),
        (CONVOLUTIONAL, [static("QOperator", "QInt8")], QLINEAR),
        (CONVOLUTIONAL, [static("QDQ", "QInt8")], "DequantizeLinear"),
        (CONVOLUTIONAL, [static("QDQ", "QUInt8"), optimised], QLINEAR),
        (CONVOLUTIONAL, [optimised], "FusedConv FusedGemm"),
        (CONVOLUTIONAL, [dynamic], "ConvInteger"),
        (RECURRENT, [dynamic], "DynamicQuantizeLSTM"),
        (RECURRENT, [dynamic, optimised], "DynamicQuantizeMatMul"),
        (ATTENDING, [dynamic], "QAttention"),
        (ATTENDING, [four_bit_codes], "MatMulBnb4"),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_what_a_tool_writes_gives_onnx_runtimes_results(network, tools, written, backend, tmp_path):
    text, weights, shape = network
    header = '<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]> network '
    model, feed = onnx.parser.parse_model(header + text), {"x": floats(*shape)}
    for name, sizes in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(floats(*sizes) / 4, name))
    paths = [str(tmp_path / f"{i}.onnx") for i in range(len(tools) + 1)]
    onnx.save(model, paths[0])
    for i, tool in enumerate(tools):
        tool(paths[i], paths[i + 1], feed)

    model = onnx.load(paths[-1])
    assert set(written.split()) <= {node.op_type for node in model.graph.node}
    expected = theirs(model, feed)[0]
    result = tenon.load(paths[-1], backend=backend).session().run(feed)["y"]
    # A value near the middle of two levels may go to either.
    np.testing.assert_allclose(result, expected, atol=0.02 * np.abs(expected).max(), strict=True)


def test_a_sliding_cache_gives_what_one_that_keeps_everything_gives():
    def step(rows, cache, end, **options):
        inputs = [*rows, *cache, i32([end - 1]), i32(end)]
        options |= {"num_heads": 1, "kv_num_heads": 1, "local_window_size": 3, "outputs": 3}
        return ours(*one_node("com.microsoft.GroupQueryAttention", inputs, fed=7, **options))

    end, sliding, whole = 0, np.full((2, 1, 1, 5, 16), np.nan, np.float32), floats(2, 1, 1, 0, 16)
    for length in (7, 1, 1, 1, 1, 4, 1, 2):
        rows, end = floats(3, 1, length, 16), end + length
        result, *sliding = step(rows, sliding, end, sliding_window_cache=1)
        expected, *whole = step(rows, whole, end)
        np.testing.assert_allclose(result, expected, 1e-5, 1e-6, equal_nan=False)
