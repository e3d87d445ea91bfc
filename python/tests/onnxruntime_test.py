"""tenon.onnxruntime beside the real one."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import onnxruntime
import pytest
import tenon
import tenon.onnxruntime as ours
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

TEXT = """<ir_version: 10, opset_import: ["": 21], producer_name: "test", model_version: 3, metadata_props: ["words": "a b"]>
graph (float[n, 2] x, float[2] shift) => (float[n, 2] y, int64[2, ?] found, seq(float[n, 2]) both)
<float[2] shift = {1, 2}, float[2] scale = {3, 4}> {
    scaled = Mul(x, scale)  y = Add(scaled, shift)  found = NonZero(x)  both = SequenceConstruct(x, y)
}"""
MODEL = onnx.parser.parse_model(TEXT).SerializeToString()
X = np.float32([[1, 0], [2, 3], [0, 0]])

on_both = pytest.mark.parametrize("ort", [ours, onnxruntime], ids=["tenon", "real"])


@on_both
def test_a_session_describes_itself(ort):
    session = ort.InferenceSession(MODEL, providers=[("CPUExecutionProvider", {})])
    assert [(x.name, x.type, x.shape) for x in session.get_inputs()] == [
        ("x", "tensor(float)", ["n", 2])
    ]
    assert [x.name for x in session.get_overridable_initializers()] == ["shift"]
    assert [x.type for x in session.get_outputs()] == [
        "tensor(float)",
        "tensor(int64)",
        "seq(tensor(float))",
    ]
    assert session.get_outputs()[1].shape == [2, None]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.version) == ("test", "graph", 3)
    assert meta.custom_metadata_map == {"words": "a b"} == tenon.load_from_memory(MODEL).metadata
    assert session.get_providers() == ["CPUExecutionProvider"]


@on_both
def test_threads_get_the_outputs_that_they_chose_and_may_write_to_them(ort):
    session = ort.InferenceSession(MODEL)

    def work(i):
        both, y = session.run(["both", "y"], {"x": X * i})
        y += 1
        return np.array_equal(y, X * i * [3, 4] + [2, 3]) and np.array_equal(both[1], y - 1)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(200)))


@on_both
def test_bad_names_and_shapes_raise_the_real_packages_class(ort):
    session = ort.InferenceSession(MODEL)
    for names, x in [(["z"], X), (None, X.T)]:
        with pytest.raises(InvalidArgument):
            session.run(names, {"x": x})


@on_both
def test_a_binding_reads_at_the_run_and_writes_in_place(ort):
    session = ort.InferenceSession(MODEL)
    x, y, binding = X.copy(), np.zeros_like(X), session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(y))
    binding.bind_output("found")
    x[2] = 1
    session.run_with_iobinding(binding)
    assert y[2].tolist() == [4, 6]
    assert binding.get_outputs()[1].shape() == [2, 5]


@on_both
def test_an_initializer_can_be_replaced(ort):
    options, scale = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.float32([10, 20]))
    options.add_initializer("scale", scale)
    assert ort.InferenceSession(MODEL, options).run(["y"], {"x": X})[0][1].tolist() == [21, 62]


def test_what_would_change_a_result_is_refused():
    options = ours.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    with pytest.raises(tenon.Error, match="could change a result"):
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
    with pytest.raises(tenon.Error, match="libraries of operators"):
        options.register_custom_ops_library("ops.so")
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    with pytest.warns(UserWarning, match="TensorrtExecutionProvider is not available"):
        ours.InferenceSession(MODEL, options, ["TensorrtExecutionProvider"])


def test_terminate_stops_a_run():
    text = """<ir_version: 10, opset_import: ["": 21]> spin (float x, int64 n) => (float y) {
        y = Loop <body = turn (int64 i, bool go, float a) => (bool again, float b) { again = Identity(go)  b = Sin(a) }> (n, , x) }"""
    session, options = (
        ours.InferenceSession(onnx.parser.parse_model(text).SerializeToString()),
        ours.RunOptions(),
    )
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(tenon.Error):
        session.run(None, {"x": np.float32(1), "n": np.int64(2**60)}, options)
    options.terminate = False
    assert session.run(None, {"x": np.float32(0), "n": np.int64(2)}, options) == [0]


@pytest.mark.parametrize("has_real", [True, False])
def test_install_answers_the_import(has_real):
    program = f"""import importlib.metadata, importlib.util, sys, tenon.onnxruntime
if not {has_real}:
    sys.path[:] = [each for each in sys.path if "site-packages" not in each]
tenon.onnxruntime.install()
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
assert onnxruntime.InferenceSession is tenon.onnxruntime.InferenceSession
assert importlib.util.find_spec("onnxruntime") and importlib.metadata.version("onnxruntime")
if {has_real}:
    from onnxruntime.quantization import quantize_dynamic"""
    subprocess.run([sys.executable, "-c", program], check=True)
