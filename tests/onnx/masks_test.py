"""What a mask or a length hides has no effect, whatever it holds."""

import numpy as np
import pytest
import tenon
import tenon.numpy as tnp

from tests.onnx.nodes import f32, floats, i32, load, one_node, ours, theirs

LOWEST = np.finfo(np.float32).min
POISONS = [np.nan, np.inf, -np.inf, 3e38]
SETTINGS = [{"backend": "cpu"}, {"backend": "cpu", "optimise": False}, {"backend": "reference"}]
MULTI, GROUPED = "com.microsoft.MultiHeadAttention", "com.microsoft.GroupQueryAttention"

# Of five keys, the first item lacks the last two and the second the last one.
LENGTHS = np.array([3, 4])
SHOWN = np.arange(5) < LENGTHS[:, None]


def masked_nodes():
    """Each is an operator, its inputs, its options, and what is hidden of which inputs."""
    query, key, value = floats(2, 4, 3, 8), floats(2, 2, 5, 8), floats(2, 2, 5, 8)
    hidden = dict.fromkeys((1, 2), ~SHOWN[:, None, :, None])
    mask = SHOWN[:, None, None].repeat(3, 2)
    for more in ({}, {"softcap": 2.0}, {"is_causal": 1}):
        options = {"opset": 25, **more}
        for given in (
            mask,
            mask.repeat(4, 1),
            f32(np.where(mask, 0, -np.inf)),
            f32(np.where(mask, 0, LOWEST)),
        ):
            yield "Attention", [query, key, value, given], options, hidden
        yield "Attention", [query, key, value, None, None, None, LENGTHS], options, hidden
    last = dict.fromkeys((1, 2), (np.arange(5) > 3)[:, None])
    yield "Attention", [query, key, value], {"opset": 25, "right_window_size": 1}, last

    rows = [floats(2, 5, 16) for _ in range(3)]
    hidden = dict.fromkeys((1, 2), ~SHOWN[..., None])
    for padding in (i32(SHOWN), i32(LENGTHS), i32(SHOWN[:, None].repeat(5, 1))):
        for more in ({}, {"unidirectional": 1}, {"mask_filter_value": float(LOWEST)}):
            yield MULTI, [*rows, None, padding], {"num_heads": 2, **more}, hidden
    bias = f32(np.where(SHOWN, 0, -np.inf))[:, None, None].repeat(5, 2)
    yield MULTI, [*rows, None, None, bias], {"num_heads": 2}, hidden

    step = [
        floats(2, 1, 32),
        floats(2, 1, 16),
        floats(2, 1, 16),
        key,
        value,
        i32(LENGTHS - 1),
        i32(4),
    ]
    unwritten = dict.fromkeys((3, 4), ~SHOWN[:, None, :, None])
    heads = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    for more in ({}, {"softcap": 2.0}, {"smooth_softmax": 1}, {"causal": 0}):
        yield GROUPED, step, heads | more, unwritten
    yield (
        GROUPED,
        step,
        heads | {"local_window_size": 2},
        dict.fromkeys((3, 4), (np.arange(5) < 1)[:, None]),
    )

    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        inputs = [
            floats(5, 2, 3),
            floats(2, 2 * gates, 3),
            floats(2, 2 * gates, 2),
            None,
            i32(LENGTHS),
        ]
        yield op, inputs, {"hidden_size": 2, "direction": "bidirectional"}, {0: ~SHOWN.T[..., None]}

    # The samples lie outside the image, and so never read its edge.
    yield "GridSample", [floats(1, 1, 3, 3), f32([[[[3, 0], [-3, -3]]]])], {}, {0: True}
    yield "RoiAlign", [floats(1, 1, 3, 3), f32([[9, 9, 12, 12]]), [0]], {"opset": 16}, {0: True}
    yield (
        "DeformConv",
        [floats(1, 1, 2, 2), floats(1, 1, 2, 2), np.full((1, 8, 1, 1), 9, "f")],
        {},
        {0: True},
    )


def poisoned(inputs, hidden, poison):
    return [np.where(hidden[i], f32(poison), x) if i in hidden else x for i, x in enumerate(inputs)]


NODES = list(masked_nodes())


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize(
    ("op", "inputs", "options", "hidden"), NODES, ids=[each[0] for each in NODES]
)
def test_hidden_elements_change_nothing(op, inputs, options, hidden, settings):
    model, feed = one_node(op, inputs, fed=len(inputs), **options)
    expected = theirs(model, feed)[0]
    session = load(model, **settings).session()
    for poison in POISONS:
        _, feed = one_node(op, poisoned(inputs, hidden, poison), fed=len(inputs), **options)
        np.testing.assert_allclose(session.run(feed)["y0"], expected, 1e-4, 1e-5)


@pytest.mark.parametrize("poison", POISONS)
def test_the_padding_of_a_first_prompt_does_not_reach_its_tokens(poison):
    inputs = [*(floats(2, 5, 16) for _ in range(3)), None, None, i32([2, 4]), i32(5)]
    options = {"num_heads": 2, "kv_num_heads": 2, "outputs": 3, "fed": 7}
    is_token = np.arange(5) < np.array([[3], [5]])
    expected = theirs(*one_node(GROUPED, inputs, **options))[0]
    spoilt = poisoned(inputs, dict.fromkeys((0, 1, 2), ~is_token[..., None]), poison)
    result = ours(*one_node(GROUPED, spoilt, **options))[0]
    np.testing.assert_allclose(result[is_token], expected[is_token], 1e-4, 1e-5)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("more", [{}, {"is_causal": 1}, {"softcap": 3.0}], ids=str)
@pytest.mark.parametrize("fill", [None, -np.inf, LOWEST])
def test_a_row_that_sees_no_key_gives_zeros(fill, more, settings):
    left_padded = np.tri(4, dtype=bool) & (np.arange(4) > 1)
    mask = left_padded if fill is None else f32(np.where(left_padded, 0, fill))
    model, feed = one_node("Attention", [*floats(3, 1, 2, 4, 8), mask], opset=23, fed=4, **more)
    result = ours(model, feed, **settings)[0]
    assert not result[:, :, :2].any()
    np.testing.assert_allclose(result, theirs(model, feed)[0], 1e-4, 1e-5)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_a_row_of_padding_attends_as_in_onnx_runtime(unidirectional, settings):
    inputs = [*floats(3, 2, 4, 8), None, i32([[0, 0, 1, 1], [0, 0, 0, 0]])]
    model, feed = one_node(MULTI, inputs, fed=5, num_heads=2, unidirectional=unidirectional)
    # Scores near -10000 are rounded to 1e-3.
    np.testing.assert_allclose(ours(model, feed, **settings)[0], theirs(model, feed)[0], atol=3e-3)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_two_masks_of_the_lowest_float_do_not_add_up_to_minus_infinity(dtype, settings):
    query, value = np.zeros((1, 3, 8), dtype), floats(1, 3, 8).astype(dtype)
    bias = np.full((1, 1, 3, 3), np.finfo(dtype).min)
    inputs = [query, query, value, None, i32([[0, 0, 0]]), bias]
    model, feed = one_node(MULTI, inputs, fed=6, num_heads=1, mask_filter_value=float(LOWEST))
    evenly = value.astype(float).mean(1, keepdims=True).repeat(3, 1)
    np.testing.assert_allclose(ours(model, feed, **settings)[0], evenly, atol=2e-3)


def gradient(model, feed, name):
    loaded = load(model)
    return np.asarray(tenon.grad(lambda x: tnp.sum(loaded(feed | {name: x})["y0"]))(feed[name]))


def test_padding_does_not_reach_the_gradient_of_a_recurrent_layer():
    inputs = [floats(5, 2, 3), floats(1, 8, 3), floats(1, 8, 2), None, i32(LENGTHS)]
    spoilt = poisoned(inputs, {0: ~SHOWN.T[..., None]}, np.nan)
    clean, result = (
        gradient(*one_node("LSTM", each, fed=2, hidden_size=2), "x1") for each in (inputs, spoilt)
    )
    np.testing.assert_allclose(result, clean, equal_nan=False)


def test_the_scores_of_an_ignored_target_get_no_gradient():
    scores = f32([[0, 0], [np.nan, np.inf]])
    model, feed = one_node("SoftmaxCrossEntropyLoss", [scores, [1, -100]], ignore_index=-100)
    np.testing.assert_allclose(gradient(model, feed, "x0"), [[0.5, -0.5], [0, 0]])


FUSED = [
    each
    for each in NODES
    if "Attention" in each[0] and not {"softcap", "smooth_softmax"} & each[2].keys()
]


@pytest.mark.parametrize(
    ("op", "inputs", "options", "hidden"), FUSED, ids=[each[0] for each in FUSED]
)
def test_masked_attention_stays_one_operation(op, inputs, options, hidden, tmp_path):
    load(one_node(op, inputs, fed=len(inputs), **options)[0]).save(tmp_path / "model.tn")
    program = (tmp_path / "model.tn").read_text()
    assert "attention(" in program
    assert "softmax" not in program
