"""Models of one node, and ways to run them."""

import numpy as np
import onnxruntime
import tenon
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(0)
onnxruntime.set_default_logger_severity(3)


def floats(*shape):
    return RANDOM.normal(0, 1, shape).astype(np.float32)


def positive(*shape):
    return RANDOM.uniform(0.5, 2, shape).astype(np.float32)


def levels(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min // 2, np.iinfo(dtype).max // 2, shape, dtype)


def f32(value):
    return np.array(value, np.float32)


def i32(value):
    return np.array(value, np.int32)


def one_node(op, inputs, outputs=1, opset=22, free=(), fed=1, **attributes):
    """A model and its feed. The first `fed` inputs are the model's, and the others constants.

    The `free` axes of the first input are symbols. With "all", every size of every input is one.
    An attribute that has the name of a parameter is given with `attribute_` before it.
    """
    domain, _, op = op.rpartition(".")
    attributes = {name.removeprefix("attribute_"): value for name, value in attributes.items()}
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    values = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    feed = {name: values.pop(name) for name in names[:fed] if name}
    results = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs

    def port(name, x):
        is_free = [free == "all" or (name == "x0" and i in free) for i in range(x.ndim)]
        shape = [f"{name}_{i}" if is_free[i] else size for i, size in enumerate(x.shape)]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)

    graph = helper.make_graph(
        [helper.make_node(op, names, results, domain=domain, **attributes)],
        op,
        [port(name, x) for name, x in feed.items()],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        [numpy_helper.from_array(x, name) for name, x in values.items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(domain or "com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


def load(model, **options):
    return tenon.load_from_memory(model.SerializeToString(), **options)


def ours(model, feed, **options):
    return [np.asarray(y) for y in load(model, **options).session().run(feed).values()]


def theirs(model, feed):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
