"""Seeded random graphs: optimised on `cpu` against unoptimised on `reference`."""

import random

import numpy as np
import onnx
import pytest
import tenon
from onnx import helper, numpy_helper


class Graph:
    """Every tensor has three axes: a symbolic batch, and two whose sizes are kept here."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.initializers = [], []
        self.shapes = {"x": (self.size(), self.size())}

    def size(self):
        return self.random.choice([1, 2, 3, 7, 16, 17, 33])

    def constant(self, value, dtype=np.float32):
        self.initializers.append(
            numpy_helper.from_array(np.asarray(value, dtype), f"c{len(self.initializers)}")
        )
        return self.initializers[-1].name

    def integers(self, *values):
        return self.constant(values, np.int64)

    def weights(self, *shape):
        return self.constant(self.numbers.normal(0, shape[0] ** -0.5, shape))

    def op(self, name, *inputs, **attributes):
        self.nodes.append(helper.make_node(name, inputs, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def like(self, x):
        """Something that broadcasts to x, often one of the values at which a rewrite is tempting."""
        rows, columns = self.shapes[x]
        others = [
            name
            for name, shape in self.shapes.items()
            if shape[0] in (1, rows) and shape[1] in (1, columns)
        ]
        special = self.random.choice([0, 1, -1, 2, 0.5])
        return self.random.choice(
            [
                self.random.choice(others),
                self.weights(columns),
                self.weights(rows, 1),
                self.constant(special),
            ]
        )

    def grow(self):
        x = self.random.choice(list(self.shapes)[-3:])
        name, shape = self.random.choice(STEPS)(self, x, *self.shapes[x])
        self.shapes[name] = shape


def unary(g, x, *shape):
    return g.op(
        g.random.choice(
            ["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Erf", "Identity", "Gelu", "Softmax"]
        ),
        x,
    ), shape


def binary(g, x, *shape):
    return g.op(
        g.random.choice(["Add", "Sub", "Mul", "Max", "Min"]), *g.random.sample([x, g.like(x)], 2)
    ), shape


def product(g, x, rows, columns):
    width = g.size()
    return g.op("MatMul", x, g.weights(columns, width)), (rows, width)


def transpose(g, x, rows, columns):
    return g.op("Transpose", x, perm=[0, 2, 1]), (columns, rows)


def reshape(g, x, rows, columns):
    batch = g.op("Shape", x, end=1)
    return g.op(
        "Reshape", x, g.op("Concat", batch, g.integers(columns, rows), axis=0), allowzero=1
    ), (columns, rows)


def cut(g, x, rows, columns):
    step = g.random.choice([1, 2, -1, -3])
    ends = (-(2**63), 2**63 - 1) if step > 0 else (2**63 - 1, -(2**63))
    return g.op("Slice", x, *map(g.integers, (*ends, 2, step))), (rows, len(range(columns)[::step]))


def join(g, x, rows, columns):
    return g.op("Concat", x, g.op("Gather", x, g.integers(-1, 0), axis=1), axis=1), (
        rows + 2,
        columns,
    )


def reduce(g, x, rows, columns):
    return g.op(g.random.choice(["ReduceMean", "ReduceMax", "ReduceMin"]), x, g.integers(1)), (
        1,
        columns,
    )


def window(g, x, rows, columns):
    padded = g.op("Pad", x, g.integers(0, 0, 1, 0, 0, 2), g.constant(g.random.choice([0, 0, -1])))
    kind = g.random.choice(["MaxPool", "AveragePool", "Conv"])
    filters = [g.constant(g.numbers.normal(0, (3 * rows) ** -0.5, (rows, rows, 3)))] * (
        kind == "Conv"
    )
    more = g.random.choice([0, 1])
    result = g.op(kind, padded, *filters, kernel_shape=[3], pads=[more, more], strides=[2])
    return result, (rows, columns // 2 + more + 1)


def batch_norm(g, x, rows, columns):
    spread = g.constant(g.numbers.uniform(0.5, 2, rows))
    return g.op(
        "BatchNormalization", x, g.weights(rows), g.weights(rows), g.weights(rows), spread
    ), (rows, columns)


def spelled_softmax(g, x, *shape):
    """Sometimes over two different axes, which only looks like one."""
    first, second = (g.integers(g.random.choice([1, 2, 2])) for _ in range(2))
    powers = g.op("Exp", g.op("Tanh", x))
    powers = g.op("Exp", g.op("Sub", powers, g.op("ReduceMax", powers, first)))
    return g.op("Div", powers, g.op("ReduceSum", powers, second)), shape


def spelled_norm(g, x, *shape):
    first, second = (g.integers(g.random.choice([1, 2, 2])) for _ in range(2))
    centred = g.op("Sub", x, g.op("ReduceMean", x, first))
    variance = g.op("ReduceMean", g.op("Pow", centred, g.constant(2)), second)
    return g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, g.constant(0.1)))), shape


def spelled_gelu(g, x, *shape):
    gate = g.op(
        "Add",
        g.op("Erf", g.op("Div", x, g.constant(g.random.choice([2**0.5, 1.4])))),
        g.constant(1),
    )
    return g.op("Mul", g.op("Mul", x, gate), g.constant(0.5)), shape


def attention(g, x, rows, columns):
    scores = g.op(
        "Mul", g.op("MatMul", g.op("Tanh", x), transpose(g, x, rows, columns)[0]), g.constant(0.25)
    )
    visible = g.constant(np.tri(rows, k=g.random.choice([0, 0, 1, -1])), bool)
    masked = g.op(
        "Where", visible, scores, g.constant(g.random.choice([-1e4, np.finfo("f").min, 0]))
    )
    return g.op("MatMul", g.op("Softmax", masked, axis=g.random.choice([2, 2, 1])), x), (
        rows,
        columns,
    )


def through_integers(g, x, *shape):
    whole = g.op("Cast", g.op("Greater", x, g.constant(1e9)), to=onnx.TensorProto.INT64)
    extreme = g.op("Add", whole, g.integers(g.random.choice([2**63 - 2, -(2**63), 2**31, -7])))
    rest = g.op("Mod", g.op("Div", extreme, g.integers(3)), g.integers(g.random.choice([5, -5])))
    return g.op("Add", x, g.op("Cast", rest, to=onnx.TensorProto.FLOAT)), shape


STEPS = [unary, binary, binary, binary, product, product, transpose, reshape, cut, join, reduce, window, batch_norm,
         spelled_softmax, spelled_norm, spelled_gelu, attention, through_integers]  # fmt: skip


@pytest.mark.parametrize("seed", range(300))
def test_optimising_changes_no_answer_and_inference_foretells_each_shape(seed):
    graph = Graph(seed)
    for _ in range(8):
        graph.grow()
    names = {list(graph.shapes)[-1], *graph.random.sample(list(graph.shapes), 2)}
    inputs = [
        helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", *graph.shapes["x"]])
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in sorted(names)]
    proto = helper.make_graph(graph.nodes, "random", inputs, outputs, graph.initializers)
    contents = helper.make_model(
        proto, opset_imports=[helper.make_opsetid("", 21)]
    ).SerializeToString()
    fast = tenon.load_from_memory(contents, backend="cpu").session()
    plain = tenon.load_from_memory(contents, backend="reference", optimise=False).session()
    for batch in (3, 0, 1):
        feed = {"x": graph.numbers.normal(size=(batch, *graph.shapes["x"])).astype(np.float32)}
        results, expected = fast.run(feed), plain.run(feed)
        for port in fast.model.outputs:
            assert port.shape == ("batch", *graph.shapes[port.name])
            wanted = np.asarray(expected[port.name])
            assert wanted.shape == (batch, *port.shape[1:])
            bound = 1e-4 * np.abs(wanted).max(initial=1)
            np.testing.assert_allclose(results[port.name], wanted, 0, bound, strict=True)
            assert not np.shares_memory(results[port.name], feed["x"])
