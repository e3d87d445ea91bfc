"""tenon.nn and tenon.random, beside formulas in NumPy and differences of their own results."""

import itertools

import numpy as np
import pytest
import tenon
import tenon.numpy as tnp
from tenon import nn, random

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype("f4")


def close(ours, expected, tolerance=1e-4):
    assert np.shape(ours) == np.shape(expected)
    np.testing.assert_allclose(np.asarray(ours), expected, rtol=tolerance, atol=tolerance)


def windows(x, size, stride=1, padding=0, dilation=1, fill=0):
    padded = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * 2, constant_values=fill)
    reach = (size - 1) * dilation + 1
    every = np.lib.stride_tricks.sliding_window_view(padded, (reach, reach), (2, 3))
    return every[:, :, ::stride, ::stride, ::dilation, ::dilation]


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def steps_of(function, *operands, **options):
    names = [f"x{i}" for i in range(len(operands))]
    types = {name: f"f32{list(x.shape)}" for name, x in zip(names, operands, strict=True)}
    model = tenon.trace(function, types, backend="cpu", **options)
    assert not model.fallbacks
    return [row.kind for row in model.session().profile(dict(zip(names, operands, strict=True)))]


@pytest.mark.parametrize(("stride", "padding", "dilation"), [(1, 0, 1), (2, 1, 1), (3, 2, 2)])
def test_convolution_and_its_transpose(stride, padding, dilation):
    x, w, bias = normal(2, 6, 11, 11), normal(4, 3, 3, 3), normal(4)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": 2}
    seen = windows(x, 3, stride, padding, dilation)
    halves = zip(np.split(seen, 2, 1), np.split(w, 2), strict=True)
    y = np.concatenate([np.einsum("bcyxij,fcij->bfyx", *half) for half in halves], 1)
    close(nn.conv(x, w, bias, **options), y + bias[:, None, None])
    spare = (11 + 2 * padding - 2 * dilation - 1) % stride
    back = nn.conv_transpose(y, w, output_padding=spare, **options)
    close((np.asarray(back) * x).sum(), (y * y).sum())


def test_pooling():
    x = normal(2, 3, 9, 9)
    close(nn.max_pool(x, 3, stride=2, padding=1), windows(x, 3, 2, 1, fill=-np.inf).max((4, 5)))
    close(nn.avg_pool(x, 3, padding=1), windows(x, 3, 3, 1).mean((4, 5)))
    inside = np.nanmean(windows(x, 3, 1, 1, fill=np.nan), (4, 5))
    close(nn.avg_pool(x, 3, stride=1, padding="same", counts_padding=False), inside)


def test_attention_shares_heads_and_aligns_the_last_query_with_the_last_key():
    query, key, value = normal(2, 4, 3, 8), normal(2, 2, 5, 8), normal(2, 2, 5, 6)
    scores = query @ key.repeat(2, 1).mT / 8**0.5
    expected = softmax(np.where(np.tri(3, 5, 2), scores, -np.inf)) @ value.repeat(2, 1)
    close(nn.attention(query, key, value, causal=True), expected)
    close(nn.attention(query, key, value, np.tri(3, 5, 2, bool)), expected)
    close(nn.attention(query, key, value, np.zeros(5, bool)), np.zeros_like(expected))


def test_norms_rotation_and_top_k():
    x, scale = normal(2, 6, 4), normal(6)
    close(nn.rms_norm(x, 2.0), 2 * x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6))
    groups = x.reshape(2, 3, 8)
    normalised = (groups - groups.mean(2, keepdims=True)) / groups.std(2, keepdims=True)
    close(nn.group_norm(x, 3, scale, 1.0, 0), normalised.reshape(x.shape) * scale[:, None] + 1)
    turned = (x[..., :2] + 1j * x[..., 2:]) * np.exp(1j * np.arange(6)[:, None] * [1, 0.01])
    close(nn.rotary_embedding(x, np.arange(6)), np.concatenate([turned.real, turned.imag], -1))
    values, positions = nn.top_k(x, 2, 1)
    close(positions, np.argsort(-x, 1)[:, :2])
    close(values, -np.sort(-x, 1)[:, :2])


def test_cross_entropy():
    logits = normal(3, 5)
    logs = np.log(softmax(logits))
    close(nn.cross_entropy(logits, [4, -100, 0], ignore_index=-100), [-logs[0, 4], 0, -logs[2, 0]])
    chances = np.eye(5, dtype="f4")[[1, 2, 3]] * 0.9 + 0.02
    close(nn.cross_entropy(logits, [1, 2, 3], label_smoothing=0.1), -(logs * chances).sum(1))
    close(nn.cross_entropy(logits, chances), -(logs * chances).sum(1))


LAYERS = {
    "conv": (
        lambda x, w: nn.conv(x, w, padding=1),
        [(2, 20, 13, 13), (24, 20, 3, 3)],
        "conv_weight_gradient",
    ),
    "patches": (
        lambda x, w: nn.conv(x, w, stride=4),
        [(2, 3, 13, 16), (5, 3, 4, 4)],
        "conv_weight_gradient",
    ),
    "depthwise": (
        lambda x, w: nn.conv(x, w, groups=20),
        [(2, 20, 7, 7), (20, 1, 3, 3)],
        "conv_weight_gradient",
    ),
    "transpose": (
        lambda x, w: nn.conv_transpose(x, w, stride=2),
        [(2, 4, 9), (4, 3, 3)],
        "conv_weight_gradient",
    ),
    "max_pool": (
        lambda x: nn.max_pool(x, 3, stride=2, padding=1),
        [(2, 3, 7, 7)],
        "max_pool_gradient",
    ),
    "avg_pool": (lambda x: nn.avg_pool(x, 3, stride=2), [(2, 3, 8, 8)], ""),
    "layer_norm": (nn.layer_norm, [(3, 37), (37,), (37,)], "norm_gradient"),
    "rms_norm": (nn.rms_norm, [(3, 37), (37,)], "norm_gradient"),
    "group_norm": (lambda x, scale: nn.group_norm(x, 2, scale), [(2, 4, 5), (4,)], ""),
    "rotary": (lambda x: nn.rotary_embedding(x, tnp.arange(5)), [(2, 5, 8)], ""),
    "attention": (
        lambda *x: nn.attention(*x, causal=True),
        [(2, 4, 70, 8), (2, 2, 90, 8), (2, 2, 90, 5)],
        "attention_gradient",
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_gradient_has_its_own_kernel_and_agrees_with_differences(name):
    function, shapes, kernel = LAYERS[name]
    operands = [normal(*shape) for shape in shapes]
    given = normal(*function(*operands).shape)

    def loss(*x):
        return (function(*x) * given).sum()

    gradient = tenon.grad(loss, tuple(range(len(shapes))))
    assert kernel in " ".join(steps_of(gradient, *operands))
    for i, ours in enumerate(gradient(*operands)):
        direction, wide = normal(*shapes[i]), [x.astype("f8") for x in operands]
        ends = [
            float(loss(*wide[:i], wide[i] + step * direction.astype("f8"), *wide[i + 1 :]))
            for step in (1e-6, -1e-6)
        ]
        close((np.asarray(ours, "f8") * direction).sum(), (ends[0] - ends[1]) / 2e-6, 1e-3)


def working_bytes(function, shape):
    session = tenon.trace(function, {"x": f"f32{list(shape)}"}, threads=1).session()
    session.run({"x": normal(*shape)})
    return session.memory().arena + session.memory().workspace


def test_the_gradient_of_attention_does_not_store_the_square_of_the_length():
    gradient = tenon.grad(lambda x: nn.attention(x, x, x, causal=True).sum())
    assert working_bytes(gradient, (1, 1, 2048, 16)) < 2048**2 * 4 / 3


def test_remat_gives_the_same_gradient_in_less_memory():
    weights = normal(64, 64) / 8

    def block(x):
        for _ in range(8):
            x = tnp.sin(x @ weights)
        return x

    def gradient(layer):
        return tenon.grad(lambda x: layer(layer(layer(layer(layer(layer(x)))))).sum())

    x = normal(5, 64)
    close(gradient(tenon.remat(block))(x), np.asarray(gradient(block)(x)))
    kept, computed = (working_bytes(gradient(f), (512, 64)) for f in (block, tenon.remat(block)))
    assert computed < kept / 2


def test_a_generated_loop_gives_the_bits_of_the_interpreter():
    def chain(a, b, c):
        x = tnp.where(a < b, tnp.maximum(a * c, b), tnp.minimum(-a, c) / b)
        y = tnp.tanh(tnp.floor(x) + abs(b)) * (a == c) - tnp.sqrt(nn.relu(x)) ** 3
        return x, y <= c, tnp.rint(y) * tnp.ceil(a)

    special = np.array([0.0, -0.0, np.nan, np.inf, -np.inf, 1e-40, 2.5, -1], "f4")
    for shapes in itertools.product([(9, 147)], [(9, 147), (9, 1)], [(147,), ()]):
        operands = [np.where(normal(*s) > 0, normal(*s), RANDOM.choice(special, s)) for s in shapes]
        ours = tenon.jit(chain)(*operands)
        plain = tenon.jit(chain, backend_options={"generate_loops": "0"})(*operands)
        for a, b in zip(map(np.asarray, ours), map(np.asarray, plain), strict=True):
            np.testing.assert_array_equal(a, b)
            assert (np.signbit(a) == np.signbit(b))[a == a].all()
    if np._core._multiarray_umath.__cpu_features__.get("AVX2"):
        assert "chain, generated" in steps_of(chain, *operands)


def test_an_optimisers_update_is_one_pass():
    weights = tenon.Ref(normal(300, 300))
    optimiser = tenon.AdamW([weights])
    model = tenon.trace(lambda g: optimiser.step([g], 0.1), {"g": "f32[300, 300]"})
    rows = model.session().profile({"g": normal(300, 300)})
    assert sum(row.kind.startswith("chain") and "300" in "".join(row.outputs) for row in rows) == 1


def test_bits_are_those_of_threefry():
    """The key and the counter are zeros, which is the first case of Random123's known answers."""
    assert np.asarray(random.split(random.key(0)))[0].tolist() == [0x6B200159, 0x99BA4EFE]
    assert int(random.bits(random.key(0))) == 0x6B200159 ^ 0x99BA4EFE


def test_a_key_gives_the_same_numbers_on_each_backend_and_under_vmap():
    def draw(key):
        return random.uniform(key, (3, 700)), random.randint(random.fold_in(key, 5), 9, -3, 2**40)

    keys = random.split(random.key(-7), 3)
    for backend in ("cpu", "reference"):
        together = tenon.jit(tenon.vmap(draw), backend=backend)(keys)
        for i, key in enumerate(keys):
            for all_, own in zip(together, draw(key), strict=True):
                np.testing.assert_array_equal(all_[i], own)


def test_distributions():
    key, count = random.key(1), 200_000
    for drawn, mean, spread in [
        (random.uniform(key, count, low=-1, high=3), 1, 4 / 12**0.5),
        (random.normal(key, count), 0, 1),
        (random.truncated_normal(key, 0, 9, count), 0.7979, 0.6028),
        (random.gumbel(key, count), 0.5772, 1.2825),
        (random.bernoulli(key, 0.2, count), 0.2, 0.4),
        (random.randint(key, count, 0, 3), 1, (2 / 3) ** 0.5),
        (random.categorical(key, tnp.broadcast_to(np.log([0.8, 0.2]), (count, 2))), 0.2, 0.4),
        (nn.dropout(key, tnp.ones(count), 0.2), 1, 0.5),
    ]:
        close([np.mean(np.asarray(drawn)), np.std(np.asarray(drawn))], [mean, spread], 0.01)
    order = np.asarray(random.permutation(key, 50)).tolist()
    assert order != sorted(order) == list(range(50))
