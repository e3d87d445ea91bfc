"""The .tn language: what programs mean, and what their faults say."""

import numpy as np
import pytest
import safetensors.numpy
import tenon

X = [1.0, 2.0, 3.0]


def load(text, **options):
    return tenon.load_from_memory("tenon 1\n" + text, **options)


def run(model, **inputs):
    return [np.asarray(each).tolist() for each in model.session().run(inputs).values()]


MEANINGS = {
    "broadcasts": ("(x[:, none] * x).sum(1)", [[6, 12, 18]]),
    "floors": ("i64(x) // -2, i64(x) % -2, 7 / 2", [[-1, -1, -2], [-1, 0, -1], 3.5]),
    "sizes": ("concat(x, x)[n - 1:n + 1], len(x) * 2", [[3, 1], 6]),
    "closures": ("fn adder(a) { fn(b) { a + b } }\n adder(x)(1), adder(2)(x)", [[2, 3, 4], [3, 4, 5]]),
    "keywords": ("fn scale(v, by = 2) { v * by }\n scale(x), scale(by=3, v=x)", [[2, 4, 6], [3, 6, 9]]),
    "one function at two types": ("fn twice(f, v) { f(f(v)) }\n twice(fn(v) { v * v }, x), twice(neg, 1)", [[1, 16, 81], 1]),
    "chosen functions": ("f = if x[0] > 0 { neg } else { abs }\n f(x)", [[-1, -2, -3]]),
    "branches of two sizes": ("if x[0] > 5 { x } else { x[1:] }", [[2, 3]]),
    "while": ("y = x\n while len(y) < 10 { y = concat(y, y) }\n len(y)", [12]),
    "for": ("total = 0\n for item in x { total += item }\n total", [6]),
    "updates": ("y = x\n y -= 1\n y *= 4\n y /= 8\n r = ref(x)\n r[[0, 0]] -= 1\n r[1] *= 3\n r[...] /= 2\n y, r[...]", [[0, 0.5, 1], [-0.5, 3, 1.5]]),
    "ranges": ("range(1, 8, 3), range(n, -2, -2), range(2, 1, 2)", [[1, 4, 7], [3, 1, -1], []]),
    "masks": ("where(x > 1, x, 0), (x[:, none] * x)[x[:, none] > x]", [[0, 2, 3], [2, 3, 6]]),
    "wide sums": ("sum(u8(x) * 80), sum(i32(x) * 700000000), true + 1", [480, 4200000000, 2]),
    "defaults after a type": ("fn f(v: list<f32[?]>=list(x)) { v[0] }\n f()", [X]),
    "scan": ("scan(fn(sum, item) { sum + item, sum }, 0.0, x)", [6, [0, 1, 3]]),
    "counted loops": ("scan(fn(v, _) { (v[0] + v[1], v[0]), none }, (x, x), length=n * 6 + 1)[0][1] / x", [[6765] * 3]),
    "recursion": ("fn factorial(k) { if k <= 1 { 1 } else { k * factorial(k - 1) } }\n factorial(i64(x[2]) + 2)", [120]),
    "refs": ("r = ref(x)\n r[0] = 5\n r[[1, 1]] += 1\n swap(r, 0, 2), freeze(r)", [3, [5, 4, 0]]),
    "growing refs": ("r = ref(x[:0], growing=[0])\n for item in x { append(r, item[none]) }\n r[::-1]", [[3, 2, 1]]),
    "grad": ("grad(fn(v) { sum(v * v) })(x), grad(grad(fn(v) { v ** 3 }))(2)", [[2, 4, 6], 12]),
    "jvp and vjp": ("_, back = vjp(fn(v) { v * v }, x)\n back(1), jvp(fn(v) { v * v }, x, x)[1]", [[2, 4, 6], [2, 8, 18]]),
    "vmap": ('vmap(fn(v) { axis_sum(v, "i") / v }, axis_name="i")(x)', [[6, 3, 2]]),
    "custom derivatives": ("grad(custom_jvp(round, fn(v, y, t) { 2 * t }))(x[0])", [2]),
}  # fmt: skip


@pytest.mark.parametrize(("body", "expected"), MEANINGS.values(), ids=MEANINGS)
def test_a_program_means_what_it_says_and_survives_printing(body, expected, tmp_path):
    model = load(f"fn main(x: f32[n]) {{\n{body}\n}}")
    assert run(model, x=X) == expected
    model.save(tmp_path / "first.tn")
    reread = tenon.load(tmp_path / "first.tn")
    reread.save(tmp_path / "second.tn")
    assert run(reread, x=X) == expected
    assert (tmp_path / "first.tn").read_text() == (tmp_path / "second.tn").read_text()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x + ", r"expected a value"),
        ("y", r"3:1.*y"),
        ("true - true", "bool"),
        ("ref(x)", "escape"),
        ("r = ref(x)\n r = r[...] + 1\n x", "r is a ref"),
        ("y = x\n - 1\n y", "4:2.*not used"),
        ("r = ref(x)\n freeze(r)\n r[0]", "frozen|freez"),
        ("fn copy_to(a, b) { a[...] = b[...] }\n r = ref(x)\n copy_to(r, r)", "twice"),
        ("shape(ref((x, x)))", "holds no tensor"),
        ("if x[0] > 0 { x } else { i64(x) }", "f32.*i64|i64.*f32"),
        ("grad(fn(v) { while v < 9 { v = v * v }; v })(x[0])", "while"),
        ("(" * 300 + "x" + ")" * 300, "limit of 256"),
        ("fn forever(v) { forever(v) }\n forever(x)", "forever"),
    ],
)
def test_a_fault_names_its_cause(body, message):
    with pytest.raises(tenon.ModelError, match="(?s)" + message):
        load(f"fn main(x: f32[n]) {{\n{body}\n}}")


def test_independent_faults_come_together_with_carets_and_call_chains():
    with pytest.raises(tenon.ModelError) as caught:
        load(
            "fn inner(a) { a @ a }\nfn outer(a) { inner(a) }\nfn main(x: f32[2, 3]) {\n  outer(x), x + x[0, :2]\n}"
        )
    message = str(caught.value)
    assert message.count("^") >= 2
    for part in ("a @ a", "cannot contract", "outer", "x[0, :2]"):
        assert part in message


def test_a_byte_order_mark_crlf_and_tabs_change_nothing():
    text = "\ufeff# A comment.\r\ntenon 1\r\nfn main(x: f32[n]) {\r\n\ty = x + 1 \r\n\ty\r\n}"
    assert run(tenon.load_from_memory(text), x=X) == [[2, 3, 4]]


def test_a_later_format_is_refused_by_its_number():
    with pytest.raises(tenon.ModelError, match="format 2"):
        tenon.load_from_memory("tenon 2\nfn main() {}")


@pytest.mark.parametrize(
    ("body", "message"),
    [("x[i]", "out of range"), ("i // (i - 9)", "zero"), ("zeros(as_sizes([i ** 18, i ** 18]))", "overflow|too large|memory"),
     ("fn down(k) { if k == 0 { 0 } else { down(k - 1) + 1 } }\n down(i * 1000)", "deeper than the limit")],
)  # fmt: skip
def test_a_fault_at_run_time_is_an_error(body, message):
    model = load(f"fn main(x: f32[n], i: i64) {{\n{body}\n}}")
    with pytest.raises(tenon.Error, match=message):
        run(model, x=X, i=9)


def test_a_function_that_differentiates_itself_is_refused():
    with pytest.raises(tenon.ModelError, match="inside itself"):
        load("""fn f(x: f32, n: i64) -> f32 { grad(fn(y) { if n > 0 { f(y, n - 1) } else { y * y } })(x) }
                fn main(x: f32, n: i64) { f(x, n) }""")


def test_a_bias_may_widen_a_product_that_is_then_reshaped():
    model = load("fn main(x: f32[1, 3], w: f32[3, 1], b: f32[2]) { reshape(x @ w + b, [1, 2, 1]) }")
    assert run(model, x=[X], w=[[1], [1], [1]], b=[0, 1]) == [[[[6], [7]]]]


def test_a_size_may_have_the_kind_of_name_that_the_compiler_gives():
    assert run(load("fn main(a: f32[?], b: f32[_1]) { len(a), len(b) }"), a=X, b=[0]) == [3, 1]


@pytest.mark.parametrize(("size", "message"), [("k", "k is 3"), ("?", "cannot broadcast")])
def test_items_of_different_sizes_are_not_added(size, message):
    model = load(f"fn main(ys: list<f32[{size}]>) {{ ys[0] + ys[1] }}")
    assert run(model, ys=[X, X]) == [[2, 4, 6]]
    with pytest.raises(tenon.ModelError, match=message):
        run(model, ys=[X, [1, 2]])


def test_a_window_of_padding_costs_nothing():
    wide = 'pool(f32([5]), window=[2**50], strides=[1], dilations=[1], low=[2**50 - 1], high=[0], combine="add")'
    assert run(load(f"fn main() {{ {wide} }}", backend="reference")) == [[5]]


def test_weights_cannot_be_read_through_a_link_that_leaves_the_folder(tmp_path):
    (tmp_path / "model").mkdir()
    safetensors.numpy.save_file({"k": np.float32(X)}, tmp_path / "model/w")
    (tmp_path / "model/p.tn").write_text('tenon 1\nfn main() { weight("w", "k") }')
    assert run(tenon.load(tmp_path / "model/p.tn")) == [X]
    (tmp_path / "model/w").symlink_to((tmp_path / "model/w").rename(tmp_path / "outside"))
    with pytest.raises(tenon.ModelError, match="outside"):
        tenon.load(tmp_path / "model/p.tn")


@pytest.mark.parametrize(
    ("dtype", "stored", "values", "too_wide"),
    [
        ("i4", [7, 0xF8, 0x0F], [7, -8, -1], 0xF7),
        ("u4", [0, 15], [0, 15], 0x21),
        ("u2", [3], [3], 0xFF),
    ],
)
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_narrow_weights_are_one_to_a_byte(tmp_path, backend, dtype, stored, values, too_wide):
    safetensors.numpy.save_file({"a": np.uint8(stored), "b": np.uint8([too_wide])}, tmp_path / "w")
    for key in "ab":
        text = f'tenon 1\nfn main() {{ i32(weight("w", "{key}", dtype="{dtype}")) }}'
        (tmp_path / f"{key}.tn").write_text(text)
    assert run(tenon.load(tmp_path / "a.tn", backend=backend)) == [values]
    with pytest.raises(tenon.ModelError, match="one element to a byte"):
        tenon.load(tmp_path / "b.tn", backend=backend)


def test_an_optional_output_holds_at_most_one_item():
    model = load("fn main(x: f32[n]) -> (o: optional<f32[n]>) { list(x, x) }")
    with pytest.raises(tenon.ModelError, match='"o" is optional, but has 2 items'):
        run(model, x=X)


def test_a_division_is_blamed_for_its_fault_even_in_a_fused_chain():
    with pytest.raises(tenon.Error, match=r"divided by zero\s+in (div|rem)"):
        run(load("fn main(x: i64[n], y: i64[n]) { x // y + 1 }"), x=[1], y=[0])
