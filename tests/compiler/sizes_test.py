"""Arithmetic on symbolic sizes: it stays small, and means what it does on numbers."""

import itertools

import numpy as np
import onnx
import pytest
import tenon
import tenon.numpy as tnp
from onnx import helper, numpy_helper

node = helper.make_node
EXTREMES = [-(2**63), 1 - 2**63, -(2**31), 2**31 - 1, 2**63 - 1]


def load(nodes, inputs, optimise=True, **constants):
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info(name, *kind) for name, kind in inputs.items()],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return tenon.load_from_memory(model.SerializeToString(), optimise=optimise)


def run(model, **inputs):
    (result,) = model.session().run(inputs).values()
    return np.asarray(result)


def crop(x, count, xp=tnp):
    for i in range(count):
        x = [x[1:-1], x[1:], xp.concatenate([x[::2], x[1::2]]), x[-900:][::-1]][i % 4]
    return x


def test_a_chain_of_slices_gives_a_program_of_linear_size(tmp_path):
    lengths = []
    for count in (24, 48):
        path = tmp_path / f"{count}.tn"
        model = tenon.trace(lambda x, count=count: crop(x, count), {"x": "f32[n]"})
        model.save(path)
        lengths.append(len(path.read_text()))
        for each, size in itertools.product((model, tenon.load(path)), (0, 5, 100, 1001)):
            x = np.arange(size, dtype="f")
            np.testing.assert_array_equal(run(each, x=x), crop(x, count, np))
    assert lengths[1] < 2.5 * lengths[0]


def test_a_named_size_passes_through_transforms_and_leaves_loops_and_branches():
    def total(rows):
        _, cut = tenon.scan(lambda carry, row: (carry, crop(row, 8)), 0.0, rows)
        kept = tenon.cond(rows.sum() > 0, lambda: cut[:, 1:] * 2, lambda: cut[:, 1:] * 3)
        return (kept * tenon.vmap(lambda row: crop(row, 8)[1:])(rows)).sum()

    rows = np.arange(60, dtype="f").reshape(2, 30)
    expected = np.zeros_like(rows)
    places = crop(np.arange(30), 8, np)[1:]
    expected[:, places] = 4 * rows[:, places]
    np.testing.assert_array_equal(tenon.jit(tenon.grad(total))(rows), expected)


def test_python_may_look_at_a_named_size():
    padded = tenon.jit(lambda x: x.sum() + len([0] * int(crop(x, 12).shape[0])))
    for size in (40, 51, 40):
        assert padded(np.zeros(size, "f")).item() == len(crop(np.zeros(size), 12, np))


def test_arithmetic_on_sizes_alone_stays_small():
    def shrink(n):
        for _ in range(40):
            n = n // 2 + n // 3 + 7
        return n

    traced = tenon.trace(lambda x: tnp.zeros([shrink(x.shape[0])]), {"x": "f32[n]"})
    steps = "m = m // 2 + m // 3 + 7\n" * 40
    written = tenon.load_from_memory(f"tenon 1\nfn main(x: f32[n]) {{ m = n\n{steps} zeros([m]) }}")
    for model in (traced, written):
        assert run(model, x=np.zeros(100_000, "f")).shape == (shrink(100_000),)


def test_a_wavenet_of_many_blocks_loads():
    nodes, x = [], np.random.default_rng(0).normal(size=(1, 1, 200)).astype("f")
    expected = x
    for i in range(40):
        nodes += [
            node("Conv", [f"v{i}", "w"], [f"c{i}"]),
            node("Slice", [f"v{i}", "two", "end", "two"], [f"s{i}"]),
            node("Add", [f"c{i}", f"s{i}"], [f"v{i + 1}" if i < 39 else "y"]),
        ]
        expected = 0.25 * expected[..., :-2] + 0.75 * expected[..., 2:]
    weights = np.float32([[[0.25, 0, -0.25]]])
    model = load(nodes, {"v0": (1, [1, 1, "n"])}, w=weights, two=[2], end=[2**63 - 1])
    np.testing.assert_allclose(run(model, v0=x), expected, atol=1e-5)


def test_a_size_that_only_a_result_mentions_keeps_its_name():
    parts = {f"x{i}": np.zeros(i % 3, "f") for i in range(100)}
    concat = node("Concat", list(parts), ["y"], axis=0)
    assert run(load([concat], dict.fromkeys(parts, (1, [None]))), **parts).shape == (99,)


def test_many_unnamed_sizes_broadcast_and_are_checked():
    inputs = {f"x{i}": np.full((1 if i % 3 else 5, 2), i, "f") for i in range(400)}
    model = load([node("Sum", list(inputs), ["y"])], dict.fromkeys(inputs, (1, [None, 2])))
    np.testing.assert_array_equal(run(model, **inputs), sum(inputs.values()), strict=True)
    assert len(model.outputs[0].type) < 1000
    with pytest.raises(tenon.Error, match="cannot broadcast"):
        run(model, **inputs | {"x390": np.zeros((4, 2), "f")})


@pytest.mark.parametrize("step", [1, -1, 2, *EXTREMES])
def test_the_extreme_integers_slice_as_in_python(step):
    cases = list(itertools.product([None, 1, -2, *EXTREMES], repeat=2))
    sliced = tenon.jit(lambda x: [x[start:stop:step] for start, stop in cases])
    slopes = tenon.jit(tenon.grad(lambda x: x[::step].sum()))
    for size in (0, 2, 5):
        x = list(range(size))
        results = sliced(np.float32(x))
        assert [each.tolist() for each in results] == [x[a:b:step] for a, b in cases]
        assert slopes(np.float32(x)).tolist() == [i in x[::step] for i in x]


@pytest.mark.parametrize("step", [1, -1, 3, *EXTREMES])
def test_the_extreme_integers_may_arrive_at_run_time(step):
    vector = (onnx.TensorProto.INT64, [1])
    model = load(
        [node("Slice", ["x", "start", "stop", "axis", "step"], ["y"])],
        {"x": (1, ["n"]), "start": vector, "stop": vector},
        axis=[0],
        step=[step],
    )
    x = list(range(6))
    for start, stop in itertools.product([1, -2, *EXTREMES], repeat=2):
        # ONNX clamps a start to the first element, where Python would leave the axis.
        expected = x[max(start, -len(x)) : stop : step]
        assert run(model, x=np.float32(x), start=[start], stop=[stop]).tolist() == expected


@pytest.mark.parametrize("optimise", [True, False])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32"])
@pytest.mark.parametrize("last", ["Mod", "Div", "Less", "Max"])
def test_narrow_integers_wrap_when_they_come_from_a_shape(dtype, last, optimise):
    operations = {
        "Mod": np.mod,
        "Div": lambda a, b: np.trunc(a / b),
        "Less": np.less,
        "Max": np.maximum,
    }
    for factor in (np.array(3, dtype), np.array(1103515245).astype(dtype)):
        nodes = [
            node("Shape", ["x"], ["n"], start=1),
            node("Cast", ["n"], ["a"], to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))),
            node("Mul", ["a", "a"], ["square"]),
            node("Mul", ["square", "factor"], ["b"]),
            node(last, ["b", "seven"], ["y"]),
        ]
        seven = np.array(7, dtype)
        model = load(nodes, {"x": (1, [0, "n"])}, optimise, factor=factor, seven=seven)
        for size in (5, 200, 30_000, 70_000, 2**31 + 5):
            a = np.array([size]).astype(dtype)
            expected = operations[last](a * a * factor, seven)
            assert run(model, x=np.zeros((0, size), "f")).tolist() == expected.tolist()


def test_sizes_that_pass_through_int32_stay_known_and_may_not_wrap():
    nodes = [
        node("Shape", ["x"], ["wide"]),
        node("Cast", ["wide"], ["sizes"], to=onnx.TensorProto.INT32),
        node("Split", ["sizes"], ["first", "rest"], num_outputs=2),
        node("ReduceProd", ["rest"], ["area"]),
        node("Concat", ["first", "area"], ["narrow"], axis=0),
        node("Cast", ["narrow"], ["shape"], to=onnx.TensorProto.INT64),
        node("Reshape", ["x", "shape"], ["y"], allowzero=1),
    ]
    model = load(nodes, {"x": (1, ["a", 3, "h", "w"])})
    assert model.outputs[0].shape == ("a", 3, "h*w")
    assert run(model, x=np.zeros((2, 3, 4, 5), "f")).shape == (2, 3, 20)
    with pytest.raises(tenon.Error, match="int32 arithmetic"):
        run(model, x=np.zeros((0, 3, 70_000, 70_000), "f"))


@pytest.mark.parametrize("step", EXTREMES)
def test_the_extreme_integers_may_be_the_step_of_a_range(step):
    ends = "0, n" if step > 0 else "n, 0"
    written = tenon.load_from_memory(f"tenon 1\nfn main(x: f32[n]) {{ range({ends}, {step}) }}")
    nodes = [
        node("Size", ["x"], ["n"]),
        node("Range", ["zero", "n", "step"] if step > 0 else ["n", "zero", "step"], ["y"]),
    ]
    imported = load(nodes, {"x": (1, ["n"])}, zero=0, step=step)
    for model, n in itertools.product((written, imported), (0, 3)):
        expected = range(0, n, step) if step > 0 else range(n, 0, step)
        assert run(model, x=np.zeros(n, "f")).tolist() == list(expected)


def test_two_requirements_of_one_size_that_clash_are_refused_at_load():
    source = "tenon 1\nfn main(x: f32[1, k], a: f32[64, 1], b: f32[32, 1]) { matmul(x, a) + matmul(x, b) }"
    with pytest.raises(tenon.ModelError, match=r"(?s)32.*64|64.*32"):
        tenon.load_from_memory(source)
