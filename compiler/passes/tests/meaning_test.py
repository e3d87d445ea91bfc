"""Every pattern means what it replaces, also for NaN, infinity, the extremes and hidden rows."""

import numpy as np
import pytest
import tenon

from compiler.passes.tests.programs import FIRING, NEAR_MISSES

GREATEST = np.finfo("f").max
NOT_FINITE = [np.nan, np.inf, -np.inf, 0]
EXTREME = [GREATEST, -GREATEST, 1e19, -1e19, 1e30, 1e-40, 88.5, -88.5, -95]
TRIALS = 60

each_program = pytest.mark.parametrize("name", [*FIRING, *NEAR_MISSES])
each_backend = pytest.mark.parametrize("backend", ["cpu", "reference"])


def draw(random, name, kind, specials):
    dtype, _, sizes = kind.rstrip("]").partition("[")
    shape = [int(size) for size in sizes.split(",")]
    if dtype == "bool":
        # Often all false for one item, which hides whole rows.
        return random.random(shape) < random.choice([0, 0.6, 1], [shape[0], 1, 1, 1])
    values = random.standard_normal(shape).astype("f")
    if name == "bias":
        hidden = random.random(shape) < random.choice([0, 0.4, 1], [*shape[:-1], 1])
        values[hidden] = random.choice([-np.inf, -GREATEST])
    if random.random() < 0.6:
        places = random.integers(values.size, size=random.integers(1, 4))
        values.flat[places] = random.choice(specials, len(places))
    return values


def trials(name, backend, specials):
    program = (FIRING | NEAR_MISSES)[name]
    fast, plain = (
        tenon.load_from_memory(program.text, backend=backend, optimise=on).session()
        for on in (True, False)
    )
    random = np.random.default_rng(0)
    for _ in range(TRIALS):
        feed = {each: draw(random, each, kind, specials) for each, kind in program.inputs.items()}
        yield [np.asarray(*session.run(feed).values()) for session in (fast, plain)]


@each_program
@each_backend
def test_nan_and_infinity_go_where_they_would(name, backend):
    for fast, plain in trials(name, backend, NOT_FINITE):
        np.testing.assert_allclose(fast, plain, rtol=1e-4, atol=1e-5)


@each_program
@each_backend
def test_a_finite_answer_stays_finite(name, backend):
    for fast, plain in trials(name, backend, EXTREME):
        assert np.isfinite(fast[np.isfinite(plain)]).all()


@each_backend
@pytest.mark.parametrize("held", [np.nan, np.inf, GREATEST])
@pytest.mark.parametrize("name", ["a selection", "a selection for one row"])
def test_a_hidden_key_has_no_effect(name, held, backend):
    session = tenon.load_from_memory(FIRING[name].text, backend=backend).session()
    random = np.random.default_rng(1)
    feed = {each: draw(random, each, kind, [0]) for each, kind in FIRING[name].inputs.items()}
    feed["keys"] = np.broadcast_to(np.arange(11) % 3 > 0, [2, 1, 1, 11])
    before = np.asarray(*session.run(feed).values())
    feed["k"][:, :, ::3] = held
    assert np.isfinite(before).all()
    np.testing.assert_array_equal(np.asarray(*session.run(feed).values()), before)


@pytest.mark.parametrize("function", ["softmax(x, axis=0)[1:]", "sigmoid(x[1:])"])
def test_small_exponentials_are_not_flushed(function):
    session = tenon.load_from_memory(f"tenon 1\nfn main(x: f32[4]) {{ log({function}) }}").session()
    x = np.float32([0, -88, -95, -100])
    np.testing.assert_allclose(np.asarray(*session.run({"x": x}).values()), x[1:], atol=0.05)


@pytest.mark.parametrize(
    ("extent", "stride", "dilation"), [(3, 2, 1), (1, 3, 1), (5, 3, 1), (2, 1, 3), (3, 4, 2)]
)
def test_an_infinite_pixel_reaches_only_its_own_window(extent, stride, dilation):
    text = f"""tenon 1
    fn main(x: f32[1, 1, 5]) {{
      conv_transpose(x, reshape(f32(range(1, {extent + 1}, 1)), shape=[1, 1, {extent}]),
                     strides=[{stride}], dilations=[{dilation}], low=[0], high=[0], groups=1)
    }}"""
    x = np.float32([1, 2, np.inf, 3, 4])
    want = np.zeros(4 * stride + (extent - 1) * dilation + 1)
    for tap in range(extent):
        want[tap * dilation + stride * np.arange(5)] += (tap + 1) * x
    got = tenon.load_from_memory(text, backend="cpu").session().run({"x": [[x]]})
    np.testing.assert_array_equal(np.ravel(*got.values()), want)


@each_backend
def test_a_norm_that_is_spelled_out_in_float16_does_not_overflow(backend):
    text = """tenon 1
    fn main(x: f16[2, 4]) { x * (1.0 / sqrt(mean(x * x, axis=1, keepdims=true) + 1e-5)) }"""
    x = np.float16([[3000, -4000, 0, 0], [1, 1, 1, 1]])
    got = tenon.load_from_memory(text, backend=backend).session().run({"x": x})
    np.testing.assert_allclose(np.asarray(*got.values()), [[1.2, -1.6, 0, 0], [1] * 4], rtol=1e-3)
