"""What ONNX Runtime's own converters write stays narrow, and agrees with that runtime."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import tenon
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

RANDOM = np.random.default_rng(0)
HEADER = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>\n'


def model_of(text, **constants):
    model = onnx.parser.parse_model(HEADER + text)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()
    )
    return model


def weights(*shape):
    return RANDOM.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("f")


CONVOLUTIONS = model_of(
    """g (float[n, 3, 20, 20] x) => (float[n, 24, 10, 10] y) {
      a = Conv <pads=[1, 1, 1, 1]> (x, stem, bias)  b = Relu(a)
      c = MaxPool <kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]> (b)
      d = Conv <pads=[1, 1, 1, 1], group=24> (c, depthwise, bias)  e = Relu(d)
      f = Conv <pads=[1, 1, 1, 1], group=4> (e, grouped)
      h = Conv(f, pointwise, bias)  y = Add(h, c) }""",
    stem=weights(24, 3, 3, 3),
    depthwise=weights(24, 1, 3, 3),
    grouped=weights(24, 6, 3, 3),
    pointwise=weights(24, 24, 1, 1),
    bias=weights(1, 24)[0],
)
LAYERS = model_of(
    """g (float[n, 96] x) => (float[n, 70] y) {
      a = Gemm <transB=1> (x, first, bias)  b = Relu(a)  y = MatMul(b, second) }""",
    first=weights(80, 96),
    bias=weights(1, 80)[0],
    second=weights(80, 70),
)
FEEDS = {
    "convolutions": {"x": RANDOM.standard_normal((2, 3, 20, 20), "f")},
    "layers": {"x": RANDOM.standard_normal((9, 96), "f")},
}
MODELS = {"convolutions": CONVOLUTIONS, "layers": LAYERS}


def products_of(model, feed, tolerance, **options):
    """Checks the answer, and returns the kinds of the steps that multiply."""
    contents = model.SerializeToString()
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    want = onnxruntime.InferenceSession(contents, settings).run(None, feed)[0]
    loaded = tenon.load_from_memory(contents, backend="cpu", **options)
    got = np.asarray(loaded.session().run(feed)["y"])
    assert got.dtype == want.dtype
    assert np.linalg.norm(got - want.astype("d")) <= tolerance * np.linalg.norm(want.astype("d"))
    assert loaded.fallbacks == []
    kinds = [row.kind for row in loaded.session().profile(feed)]
    return [kind for kind in kinds if "conv " in kind or "matmul" in kind]


def is_integer(kind):
    return kind.endswith(("by i8", "conv u8"))


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feed):
        self.feeds = iter([feed])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("activations", "stored"),
    [
        (QuantType.QUInt8, QuantType.QInt8),
        (QuantType.QInt8, QuantType.QInt8),
        (QuantType.QUInt8, QuantType.QUInt8),
    ],
)
def test_a_qdq_model_multiplies_integers(name, per_channel, activations, stored, tmp_path):
    onnx.save(MODELS[name], tmp_path / "float.onnx")
    quantization.quantize_static(
        tmp_path / "float.onnx",
        tmp_path / "qdq.onnx",
        Calibration(FEEDS[name]),
        QuantFormat.QDQ,
        per_channel=per_channel,
        activation_type=activations,
        weight_type=stored,
    )
    kinds = products_of(onnx.load(tmp_path / "qdq.onnx"), FEEDS[name], 2e-3)
    assert len(kinds) == {"convolutions": 4, "layers": 2}[name]
    assert all(map(is_integer, kinds)), kinds


@pytest.mark.parametrize("name", MODELS)
def test_a_dynamically_quantised_model_multiplies_integers(name, tmp_path):
    onnx.save(MODELS[name], tmp_path / "float.onnx")
    quantization.quantize_dynamic(
        tmp_path / "float.onnx", tmp_path / "int8.onnx", weight_type=QuantType.QUInt8
    )
    kinds = products_of(onnx.load(tmp_path / "int8.onnx"), FEEDS[name], 2e-3)
    assert kinds
    assert all(map(is_integer, kinds)), kinds


@pytest.mark.parametrize("name", MODELS)
def test_a_float16_model_runs_on_cpu(name):
    narrow = OnnxModel(convert_float_to_float16(MODELS[name], keep_io_types=True))
    narrow.topological_sort()
    kinds = products_of(narrow.model, FEEDS[name], 2e-3)
    assert name != "layers" or kinds == ["matmul f32 by narrow weights"] * 2


@pytest.mark.parametrize(("precision", "tolerance"), [("bf16", 0.01), ("int8", 0.02)])
def test_a_precision_narrows_the_products_and_not_the_outputs(precision, tolerance):
    assert "matmul f32" not in products_of(LAYERS, FEEDS["layers"], tolerance, precision=precision)
    assert products_of(LAYERS, FEEDS["layers"], 1e-6) == ["matmul f32"] * 2


def test_an_image_of_bytes_is_transposed_to_and_from_channels_last():
    text = "g (uint8[2, 37, 5, 9] x) => (uint8[2, 37, 4, 8] y) { y = MaxPool <kernel_shape=[2, 2]> (x) }"
    products_of(model_of(text), {"x": RANDOM.integers(0, 256, (2, 37, 5, 9), "B")}, 0)


def levels_model(text, dtype, levels, **constants):
    model = model_of(text, **constants)
    model.graph.initializer.append(onnx.helper.make_tensor("w", dtype, levels.shape, levels.flat))
    return model


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        (onnx.TensorProto.INT4, -8, 8),
        (onnx.TensorProto.UINT4, 0, 16),
        (onnx.TensorProto.INT8, -128, 128),
        (onnx.TensorProto.UINT8, 0, 256),
    ],
)
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("block", [0, 32])
def test_weights_behind_a_dequantize_stay_narrow(dtype, low, high, is_transposed, block):
    depth, columns = 200, 400
    levels = RANDOM.integers(low, high, (depth, columns))
    scales = RANDOM.uniform(0.01, 0.02, (7, columns) if block else columns).astype("f")
    if is_transposed:
        levels, scales = levels.T, scales.T
    axis = int(is_transposed == bool(block))
    text = f"""g (float[n, {depth}] x) => (float[n, {columns}] y) {{
      f = DequantizeLinear <axis={axis}, block_size={block}> (w, s)
      y = Gemm <transB={int(is_transposed)}> (x, f) }}"""
    model = levels_model(text, dtype, levels, s=scales)
    feed = {"x": RANDOM.standard_normal((7, depth), "f")}
    assert products_of(model, feed, 1e-5) == ["matmul f32 by narrow weights"]


@pytest.mark.parametrize("is_transposed", [False, True])
def test_weights_behind_a_cast_stay_narrow(is_transposed):
    text = f"""g (float[n, 300] x) => (float[n, 300] y) {{
      f = Cast <to=1> (w)  y = Gemm <transB={int(is_transposed)}> (x, f) }}"""
    model = model_of(text, w=weights(300, 300).astype("e"))
    feed = {"x": RANDOM.standard_normal((7, 300), "f")}
    assert products_of(model, feed, 1e-6) == ["matmul f32 by narrow weights"]


def test_only_the_rows_that_are_gathered_from_a_table_are_dequantised():
    text = """g (int64[n] x) => (float[n, 64] y) {
      f = DequantizeLinear <axis=0> (w, s)  y = Gather(f, x) }"""
    levels = RANDOM.integers(-128, 128, (2000, 64))
    model = levels_model(text, onnx.TensorProto.INT8, levels, s=weights(1, 2000)[0])
    feed = {"x": np.array([5, 1999, -2])}
    products_of(model, feed, 0)
    rows = tenon.load_from_memory(model.SerializeToString()).session().profile(feed)
    assert any("i8[2000, 64]" in row.inputs for row in rows)


@pytest.mark.parametrize(("level", "tolerance"), [(0, 1e-5), (4, 0.02)])
def test_accuracy_level_permits_rounding_the_activations(level, tolerance):
    text = f"""g (float[n, 96] x) => (float[n, 70] y) {{ y = com.microsoft.MatMulNBits
      <K=96, N=70, bits=4, block_size=32, accuracy_level={level}> (x, w, s) }}"""
    model = model_of(text, w=RANDOM.integers(0, 256, (70, 3, 16), "B"), s=weights(70, 3))
    rounds = level == 4 and "avx2" in Path("/proc/cpuinfo").read_text()
    left = "i8 blocks" if rounds else "f32"
    assert products_of(model, FEEDS["layers"], tolerance) == [f"matmul {left} by narrow weights"]
