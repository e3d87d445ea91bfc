"""Derivatives, batching and training."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import tenon
import tenon.numpy as tnp

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3, 4))


def assert_close(ours, expected):
    np.testing.assert_allclose(np.asarray(ours), expected, rtol=1e-5, atol=1e-6)


def test_gradients_follow_nested_containers():
    def loss(weights, x):
        return (weights["scale"] * x + weights["rest"][0]).sum(), {"x": x * 2}

    (value, aux), gradient = tenon.value_and_grad(loss, has_aux=True)(
        {"scale": X, "rest": [0.5, None]}, X
    )
    assert_close(value, (X * X + 0.5).sum())
    assert_close(aux["x"], 2 * X)
    assert_close(gradient["scale"], X)
    assert (gradient["rest"][0].item(), gradient["rest"][1]) == (12, None)


def test_transforms_compose_in_any_order_and_to_second_order():
    def f(x):
        return tnp.sin(x) * x

    second = 2 * np.cos(X[0]) - X[0] * np.sin(X[0])
    assert_close(tenon.vmap(tenon.grad(tenon.grad(f)))(X[0]), second)
    assert_close(tenon.grad(lambda x: tenon.vmap(tenon.grad(tenon.jit(f)))(x).sum())(X[0]), second)
    assert_close(tenon.jvp(tenon.vmap(tenon.grad(f)), [X[0]], [np.ones(4)])[1], second)
    assert_close(tenon.vjp(tenon.vmap(tenon.grad(f)), X[0])[1](np.ones(4))[0], second)


def through_control_flow(x):
    total = tenon.Ref(tnp.zeros_like(x[0]))

    def step(carried, row):
        total.add(row * carried)
        return tenon.cond(
            row.sum() > 0, lambda: carried * tnp.tanh(row), lambda: carried + row
        ), None

    return (tenon.scan(step, x[0], x)[0] * total[::-1]).sum()


def test_gradients_pass_through_cond_scan_and_refs_at_every_size():
    function, gradient = (
        tenon.jit(through_control_flow),
        tenon.jit(tenon.grad(through_control_flow)),
    )
    for x in (X, RANDOM.normal(size=(5, 2))):
        steps = np.eye(x.size).reshape(-1, *x.shape) * 1e-6
        assert_close(
            gradient(x).ravel(), [float(function(x + h) - function(x - h)) / 2e-6 for h in steps]
        )
    assert gradient.trace_count == 1


def test_batching_passes_through_cond_scan_and_refs():
    batch = RANDOM.normal(size=(3, 5, 4))
    expected = [float(tenon.jit(through_control_flow)(batch[:, i])) for i in range(5)]
    assert_close(tenon.vmap(through_control_flow, in_axes=1)(batch), expected)


def test_a_read_of_a_ref_transposes_to_an_accumulation():
    gradient = tenon.grad(lambda table: table[np.array([2, 0, 2])].sum())(tenon.Ref(X))
    assert_close(gradient[:, 0], [1, 0, 2])


def test_custom_derivatives_and_stop_gradient():
    steep = tenon.custom_jvp(tnp.round, lambda arguments, result, tangents: 3 * tangents[0])
    clipped = tenon.custom_vjp(
        lambda x: x, lambda arguments, result, back: (tnp.clip(back, -1, 1),)
    )
    assert tenon.grad(steep)(0.3).item() == tenon.jvp(steep, [0.3], [1.0])[1].item() == 3
    assert tenon.grad(lambda x: 5 * clipped(x))(0.3).item() == 1
    assert tenon.grad(lambda x: x * tenon.stop_gradient(x))(4.0).item() == 4


def test_named_axes_sum_across_instances():
    def share(x, y):
        return x / tenon.axis_sum(x, "rows") + tenon.axis_index("rows") * y

    result = tenon.vmap(share, (0, None), out_axes=1, axis_name="rows")(X, 2.0)
    assert_close(result, (X / X.sum(0) + 2 * np.arange(3)[:, None]).T)


def test_what_cannot_be_transformed_says_why():
    with pytest.raises(tenon.TraceError, match="while"):
        tenon.grad(lambda x: tenon.while_loop(lambda y: y < 9, lambda y: y * y, x))(2.0)
    ref = tenon.Ref(X[0])
    with pytest.raises(tenon.TraceError, match="ref"):
        tenon.vmap(lambda row: ref.__setitem__(..., row))(X)


def test_optimisers_follow_their_formulas():
    sgd_ref, adam_ref = tenon.Ref(X), tenon.Ref(X)
    sgd, adam = tenon.Sgd([sgd_ref], momentum=0.5, weight_decay=0.1), tenon.AdamW({"w": adam_ref})
    a, b, velocity, mean, square = X, X, 0, 0, 0
    for count, gradient in enumerate(RANDOM.normal(size=(4, 3, 4)), 1):
        sgd.step([gradient], 0.1)
        adam.step({"w": gradient}, 0.1)
        velocity = 0.5 * velocity + gradient + 0.1 * a
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        a = a - 0.1 * velocity
        b = b * (1 - 0.1 * 0.01) - 0.1 * mean / (1 - 0.9**count) / (
            np.sqrt(square / (1 - 0.999**count)) + 1e-8
        )
    assert_close(sgd_ref, a)
    assert_close(adam_ref, b)


def test_tuned_weights_write_back_to_a_file_that_onnx_runtime_loads(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 21]>
        line (float[n, 2] x) => (float[n, 1] y) <float[2, 1] w = {0, 0}, float[1] fixed = {1}> {
            product = MatMul(x, w)  y = Add(product, fixed) }"""
    model = tenon.load_from_memory(
        onnx.parser.parse_model(text).SerializeToString(), trainable=["w*"]
    )
    parameters, x = model.parameters(), RANDOM.normal(size=(32, 2)).astype(np.float32)
    optimiser, y = tenon.Sgd(parameters), x @ np.float32([[2], [-3]]) + 1
    gradient = tenon.grad(lambda parameters: ((model({"x": x, **parameters})["y"] - y) ** 2).mean())
    step = tenon.jit(lambda: optimiser.step(gradient(parameters), 0.3))
    for _ in range(60):
        step()
    model.save_onnx(parameters, tmp_path / "tuned.onnx")
    onnx.checker.check_model(tmp_path / "tuned.onnx")
    tuned = onnxruntime.InferenceSession(tmp_path / "tuned.onnx").run(None, {"x": x})[0]
    np.testing.assert_allclose(tuned, y, atol=1e-4)
    with pytest.raises(tenon.ModelError, match='matches "v"'):
        tenon.load(tmp_path / "tuned.onnx", trainable=["v"])


def test_a_pullback_outside_jit_belongs_to_the_one_run_of_its_function():
    random, count, weight = np.random.default_rng(0), tenon.Ref(0.0), np.float32([1, 2, 3, 4, 5, 6])

    def noisy(x):
        count.add(1)
        return {"y": x * (random.random(6) > 0.5) * weight * count[...]}

    result, back = tenon.vjp(noisy, np.ones(6, np.float32))
    weight[:] = 0
    assert 0 < np.count_nonzero(result["y"]) < 6
    for _ in range(2):
        assert_close(back({"y": 1.0})[0], result["y"])
    assert_close(tenon.vmap(back)({"y": tnp.eye(6)})[0], np.diag(result["y"]))
    assert float(count) == 1


def test_logaddexp_has_its_second_derivative_at_a_tie():
    assert_close(tenon.grad(tenon.grad(lambda x: tnp.logaddexp(x, 0.0)))(0.0), 0.25)


def test_vmap_maps_keyword_arrays():
    scaled = tenon.vmap(lambda x, by, plus: x * by + plus)
    assert_close(scaled(X, by=X[:, 0], plus=1), X * X[:, :1] + 1)


def test_a_carried_number_takes_the_dtype_that_the_body_gives_it():
    total, _ = tenon.scan(lambda total, x: (total + x, None), 0, X[0])
    assert total.dtype == np.float64
    assert_close(total, X[0].sum())
    assert_close(tenon.while_loop(lambda x: x < 3, lambda x: x + X[0, 0] ** 0, 0), 3)


@pytest.mark.parametrize("values", [[4.0, -1.0, 9.0], [-4.0, -1.0], [4.0], []])
def test_a_branch_that_an_instance_does_not_take_adds_no_nan_to_a_gradient(values):
    def total(scale, v):
        def one(x):
            return tenon.cond(x > 0, lambda: tnp.sqrt(scale * x), lambda: scale * x)

        return tenon.vmap(one)(v).sum()

    v = np.float32(values)
    for_scale, for_v = tenon.grad(total, (0, 1))(np.float32(1), v)
    assert_close(for_scale, np.where(v > 0, np.sqrt(abs(v)) / 2, v).sum())
    assert_close(for_v, np.where(v > 0, 0.5 / np.sqrt(abs(v)), 1))


@pytest.mark.parametrize("counts", [[2, 4, 0], []])
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda k: tnp.arange(k).sum(), lambda k: k * (k - 1) // 2),
        (lambda k: tenon.scan(lambda c, _: (c + 1, None), 0, None, k)[0], lambda k: k),
        (lambda k: tnp.ones(5)[k:].sum(), lambda k: 5 - k),
        (lambda k: (tnp.arange(k), tnp.asarray(7))[1], lambda k: 0 * k + 7),
    ],
)
def test_each_instance_has_the_sizes_that_its_own_values_give(function, expected, counts):
    counts = np.int64(counts)
    assert_close(tenon.vmap(function)(counts), expected(counts))


def test_what_depends_on_an_instances_size_is_neither_stacked_nor_shared():
    counts, shared = np.int64([2, 4]), tenon.Ref(0)
    with pytest.raises(tenon.TraceError, match="sizes do not depend on the instance"):
        tenon.vmap(tnp.arange)(counts)
    with pytest.raises(tenon.TraceError, match="they all share"):
        tenon.vmap(lambda k: shared.add(tnp.arange(k).sum()))(counts)


def test_adam_keeps_its_moments_wider_than_sixteen_bits():
    weights = tenon.Ref(np.ones(2, "float16"))
    tenon.AdamW([weights], weight_decay=0).step([np.float16([0, 1e-3])], 0.125)
    assert weights[...].tolist() == [1, 0.875]


@pytest.mark.parametrize("optimiser", [tenon.Sgd, tenon.AdamW])
@pytest.mark.parametrize("shape", [(3,), (1, 3)])
def test_a_gradient_is_not_broadcast(optimiser, shape):
    with pytest.raises(tenon.Error, match="must have its shape"):
        optimiser([tenon.Ref(tnp.ones((3, 3)))]).step([tnp.ones(shape)], 0.1)


@pytest.mark.parametrize("setting", [{"beta1": 1}, {"beta2": -0.1}, {"epsilon": float("nan")}])
def test_a_setting_out_of_range_is_refused(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        tenon.AdamW([tenon.Ref(1.0)], **setting)


def test_the_gradient_of_a_scan_that_writes_rows_never_copies_the_whole():
    def rows_squared(x):
        rows = tenon.Ref(tnp.zeros_like(x))

        def write(i, row):
            rows[i] = row * row
            return i + 1, None

        tenon.scan(write, 0, x)
        return (rows[...] * x).sum()

    x = np.arange(35, dtype="f4").reshape(7, 5)
    session = tenon.trace(tenon.grad(rows_squared), {"x": "f32[7, 5]"}).session()
    np.testing.assert_allclose(session.run({"x": x})["output"], 3 * x * x)
    in_loops = [row for row in session.profile({"x": x}) if row.calls > 1]
    assert in_loops and not any(
        row.kind in ("ref_get", "copy") and "f32[7, 5]" in row.outputs for row in in_loops
    )
