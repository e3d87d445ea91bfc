"""Which axes of paired state grow, and the sizes at which the others start."""

import numpy as np
import onnx
import onnxruntime
import pytest
import tenon

X = np.random.default_rng(0).normal(size=(3, 3, 4)).astype("f")
CONSTANTS = """<int64 twice = {2}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] back = {-4},
  int64[1] end = {9223372036854775807}, int64[1] flat = {-1}, int64[2] rows = {-1, 4},
  bool yes = {1}, float[4, 4] w = {1,0,2,0, 0,1,0,3, 1,1,0,0, 0,0,1,1},
  float[8, 4] wide = {1,0,2,0, 0,1,0,3, 1,1,0,0, 0,0,1,1, 1,0,0,0, 0,1,0,0, 0,0,1,0, 0,0,0,1}>"""


def model(body, state="float[?, 4] h"):
    text = f"""<ir_version: 8, opset_import: ["": 18]>
    g (float[?, 4] x, bool c, {state}) => (float[?, ?] y, float[?, ?] next) {CONSTANTS} {{ {body} }}"""
    return onnx.parser.parse_model(text).SerializeToString()


def branches(then, otherwise):
    return f"""If(c) <then_branch = t () => (float[?, ?] p) {{ {then} }},
                      else_branch = e () => (float[?, ?] q) {{ {otherwise} }}>"""


def repeated(step):
    return f"""Loop(twice, yes, h) <body = b (int64 i, bool go, float[?, ?] v) =>
               (bool again, float[?, ?] u) {{ again = Identity(go) {step} }}>"""


def check_stream(contents, start, output="next"):
    """Against ONNX Runtime, which is handed the state from zeros of this shape."""
    loaded = tenon.load_from_memory(contents, state={"h": output})
    session, peer = loaded.session(), onnxruntime.InferenceSession(contents)
    state = np.zeros(start, "f")
    for x, choice in zip(X, (False, True, False), strict=True):
        inputs = {"x": x, "c": np.array(choice)}
        expected, state = peer.run(None, inputs | {"h": state})
        ours = np.asarray(session.run(inputs)["y"])
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-5, strict=True)
    return loaded


FOLLOW_THE_INPUT = {
    "in both branches": f"next = {branches('p = Add(x, h)', 'q = Sub(x, h)')} y = Tanh(next)",
    "in one branch": f"next = {branches('p = Add(x, h)', 'q = Neg(h)')} y = Tanh(next)",
    "after a reset": f"m = {branches('p = Neg(x)', 'q = Neg(h)')} next = Add(m, x) y = Neg(next)",
    "in a loop": f"next = {repeated('u = Add(v, x)')} y = Tanh(next)",
    "through a reshape": """a = Reshape(x, flat) b = Reshape(h, flat) s = Shape(x)
                            r = Reshape(b, s) next = Add(r, x) y = Neg(next)""",
    "off a joined axis": "j = Concat<axis = 1>(x, h) next = MatMul(j, wide) y = Neg(next)",
}


@pytest.mark.parametrize("body", FOLLOW_THE_INPUT.values(), ids=FOLLOW_THE_INPUT)
def test_an_unnamed_batch_is_that_of_the_input_that_it_meets(body):
    loaded = check_stream(model(body), (3, 4))
    assert loaded.state[0].shape == loaded.inputs[0].shape


def test_a_width_that_the_weights_decide_does_not_grow_though_it_is_concatenated():
    check_stream(model(FOLLOW_THE_INPUT["off a joined axis"], "float[?, ?] h"), (3, 4))


JOINED = "Concat<axis = 0>(h, x)"
GROW = {
    "in main": f"next = {JOINED} y = Neg(next)",
    "in a branch": f"next = {branches(f'p = {JOINED}', 'q = Neg(h)')} y = Neg(next)",
    "in a loop": f"next = {repeated('u = Concat<axis = 0>(v, x)')} y = Neg(next)",
    "within a window": f"y = {JOINED} next = Slice(y, back, end, zero)",
    "as the last chunk": f"y = {JOINED} next = Neg(x)",
}


@pytest.mark.parametrize("body", GROW.values(), ids=GROW)
def test_an_axis_that_is_extended_starts_empty(body):
    assert check_stream(model(body), (0, 4)).state[0].shape == ("?", 4)


DELAY = "y = MatMul(h, w) next = Tanh(x)"


UNTOLD = {
    "replaced": DELAY,
    "shrinking": "y = Neg(h) next = Slice(h, one, end, zero)",
    "checked by what any empty tensor meets": """s = Shape(x) n = Slice(s, zero, one)
        shape = Concat<axis = 0>(n, flat) y = Reshape(h, shape) next = Tanh(x)""",
}


@pytest.mark.parametrize("body", UNTOLD.values(), ids=UNTOLD)
def test_a_starting_size_that_nothing_shows_is_asked_for(body):
    with pytest.raises(tenon.ModelError, match=r'(?s)axis 0 of "h" starts.*"next\[SIZE, \?\]"'):
        tenon.load_from_memory(model(body), state={"h": "next"})


@pytest.mark.parametrize(
    ("body", "output", "start"),
    [
        (DELAY, "next[x.0, ?]", (3, 4)),
        (DELAY, "next[5, 4]", (5, 4)),
        (DELAY, "next[0, 4]", (0, 4)),
        (GROW["in main"], "next[2, 4]", (2, 4)),
        (GROW["within a window"], "next[4, ?]", (4, 4)),
    ],
)
def test_the_user_may_give_the_starting_shape(body, output, start, tmp_path):
    loaded = check_stream(model(body), start, output)
    loaded.save(tmp_path / "saved.tn")
    first, again = (
        each.session().run({"x": X[0], "c": np.array(True)})["y"].tolist()
        for each in (loaded, tenon.load(tmp_path / "saved.tn"))
    )
    assert first == again


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("next[3]", "ranks differ"),
        ("next[3, 5]", "axis 1 has to be 4"),
        ("next[rows, 4]", "no other input has a size rows"),
        ("next[-1, 4]", "not a size"),
        ("next[, 4]", "not a size"),
    ],
)
def test_a_starting_shape_that_cannot_be_is_refused(output, message):
    with pytest.raises(tenon.ModelError, match=message):
        tenon.load_from_memory(model(DELAY), state={"h": output})
