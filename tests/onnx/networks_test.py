"""The operators of networks against ONNX Runtime and NumPy."""

import numpy as np
import pytest
import tenon
from onnx import parser

from tests.onnx.cases import assert_similar
from tests.onnx.formula_cases import FORMULA_CASES, Draws
from tests.onnx.nodes import f32, floats, load, one_node, ours, positive, theirs
from tests.onnx.peer_cases import PEER_CASES
from tests.onnx.tool_cases import TOOL_CASES

CASES = PEER_CASES + TOOL_CASES


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("op", "inputs", "options"), CASES, ids=[case[0] for case in CASES])
def test_matches_onnx_runtime(op, inputs, options):
    model, feed = one_node(op, inputs, **options)
    expected = theirs(model, feed)
    for backend in ("reference", "cpu"):
        for result, wanted in zip(ours(model, feed, backend=backend), expected, strict=True):
            np.testing.assert_allclose(result, wanted, 1e-4, 2e-5, strict=True)


# Against NumPy, since ONNX Runtime's own error at such lengths is above the tolerance.
@pytest.mark.parametrize(("shape", "step", "size"), [((2, 1000, 1), 160, 400), ((1, 50), 5, 20)])
def test_short_time_transforms_match_numpy(shape, step, size):
    signal, window = floats(*shape), positive(size)
    model, feed = one_node("STFT", [signal, np.int64(step), window], free=(0, 1))
    frames = np.lib.stride_tricks.sliding_window_view(signal.reshape(shape[:2]), size, 1)[:, ::step]
    result = np.asarray(load(model).session().run(feed)["y0"]) @ [1, 1j]
    np.testing.assert_allclose(result, np.fft.rfft(frames * window.astype(float)), 1e-4, 2e-5)


@pytest.mark.parametrize("length", [257, 1000, 1025, 2 * 1031, 10007, 1 << 17])
@pytest.mark.parametrize(("inverse", "free"), [(0, ()), (1, ()), (0, (1,))])
def test_long_transforms_match_numpy(length, inverse, free):
    model, feed = one_node("DFT", [floats(2, length, 2)], inverse=inverse, free=free)
    result = np.asarray(load(model).session().run(feed)["y0"]) @ [1, 1j]
    expected = (np.fft.ifft if inverse else np.fft.fft)(feed["x0"] @ [1, 1j])
    np.testing.assert_allclose(result, expected, atol=1e-5 * np.abs(expected).max())


def test_a_transform_of_a_prime_length_takes_linear_memory():
    model, feed = one_node("DFT", [floats(1, 65537, 1)], onesided=1, free=(1,))
    result = np.asarray(load(model, memory_budget=1000 * 65537).session().run(feed)["y0"]) @ [1, 1j]
    expected = np.fft.rfft(feed["x0"][..., 0])
    np.testing.assert_allclose(result, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize(
    ("op", "inputs", "options", "expected"), FORMULA_CASES, ids=[c[0] for c in FORMULA_CASES]
)
def test_matches_its_formula(op, inputs, options, expected, backend):
    model, feed = one_node(op, inputs, **options)
    result = load(model, backend=backend).session().run(feed)["y0"]
    if not isinstance(expected, Draws):
        return assert_similar(result, expected, rtol=1e-5, atol=1e-5)
    drawn = np.ravel(result)
    assert drawn.dtype == expected.dtype
    assert drawn.mean() == pytest.approx(expected.mean, abs=0.02 * expected.deviation)
    assert drawn.std() == pytest.approx(expected.deviation, rel=0.02)
    assert abs(np.corrcoef(drawn[1:], drawn[:-1])[0, 1]) < 0.02


def test_multinomial_draws_each_class_as_often_as_it_is_likely():
    logits = f32([[0, -np.inf, np.log(3), -np.inf]])
    model, feed = one_node("Multinomial", [logits], sample_size=20_000, seed=1.0)
    drawn = np.asarray(load(model).session().run(feed)["y0"])
    assert np.bincount(drawn[0]) / 20_000 == pytest.approx([0.25, 0, 0.75], rel=0.05)


def test_dropout_in_training_drops_its_ratio_and_scales_the_rest():
    model, feed = one_node("Dropout", [floats(20_000), f32(0.25), np.True_], outputs=2, seed=1)
    kept, mask = map(np.asarray, load(model).session().run(feed).values())
    assert mask.mean() == pytest.approx(0.75, abs=0.01)
    np.testing.assert_allclose(kept, feed["x0"] * mask / 0.75, 1e-6)


def test_draws_follow_the_seed_on_every_backend_and_repeat_after_a_rollback():
    model, feed = one_node("RandomUniformLike", [floats(50)])

    def draws(**options):
        session = load(model, **options).session()
        first = session.run(feed)["y0"]
        mark = session.checkpoint()
        second = session.run(feed)["y0"]
        session.rollback(mark)
        np.testing.assert_array_equal(session.run(feed)["y0"], second)
        assert not np.array_equal(first, second)
        return np.stack([first, second])

    np.testing.assert_array_equal(draws(seed=1, backend="cpu"), draws(seed=1, backend="reference"))
    assert not np.array_equal(draws(seed=1), draws(seed=2))
    assert not np.array_equal(draws(), draws())


def test_an_input_of_the_branch_not_taken_may_have_any_length():
    text = """<ir_version: 10, opset_import: ["": 21]>
    g (bool cached, float[b, n] fresh, float[b, n] past) => (float[b, n] y) {
        y = If <then_branch = t () => (float[b, n] p) { p = Neg(past) },
                else_branch = e () => (float[b, n] f) { f = Abs(fresh) }> (cached) }"""
    session = tenon.load_from_memory(parser.parse_model(text).SerializeToString()).session()
    inputs = {"cached": np.array(False), "fresh": [[-1, 2]], "past": np.zeros((1, 0), "f")}
    assert session.run(inputs)["y"].tolist() == [[1, 2]]
