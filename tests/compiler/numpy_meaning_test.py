"""An operator or a function means in .tn what it means under jit, and there what it does in NumPy."""

import itertools

import numpy as np
import pytest
import tenon
import tenon.numpy as tnp

DTYPES = {
    "bool": "bool",
    "u8": "uint8",
    "i8": "int8",
    "i32": "int32",
    "f16": "float16",
    "f32": "float32",
}
OPERATORS = [
    "+",
    "-",
    "*",
    "/",
    "//",
    "%",
    "**",
    "@",
    "&",
    "|",
    "^",
    "==",
    "!=",
    "<",
    "<=",
    ">",
    ">=",
]
UNARY = ["abs", "sign", "floor", "ceil", "round", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sum", "mean"]  # fmt: skip

# Each is an expression in .tn, and the same in Python.
EXPRESSIONS = [
    *((f"a {symbol} b",) * 2 for symbol in OPERATORS),
    *(
        (f"a {symbol} {number}",) * 2
        for symbol in OPERATORS
        if symbol != "@"
        for number in (2, 300, 0.5)
    ),
    *((f"-200 {symbol} a",) * 2 for symbol in ("<", ">=", "==")),
    *((f"{name}(a)", f"xp.{name}(a)") for name in UNARY),
    ("add(a, b)", "a + b"),
    ("mul(a, b)", "a * b"),
    ("less(a, 300)", "a < 300"),
    ("a < len(a) * 100", "a < len(a) * 100"),
    ("matmul(a, b)", "a @ b"),
    ("shift_left(a, b)", "a << b"),
    ("atan2(a, b)", "xp.arctan2(a, b)"),
    ("max(a, b)", "xp.maximum(a, b)"),
    ("where(a, a, b)", "xp.where(a, a, b)"),
    ("concat(a, b)", "xp.concatenate([a, b])"),
    ("cumsum(a > b)", "xp.cumsum(a > b)"),
    ('einsum("i,j->ji", a, b)', 'xp.einsum("i,j->ji", a, b)'),
]


def attempt(compute, errors):
    try:
        return np.asarray(compute())
    except errors:
        return None


def in_text(expression, left, right, a, b):
    text = f"tenon 1\nfn main(a: {left}[n], b: {right}[n]) {{ {expression} }}"
    (result,) = (
        tenon.load_from_memory(text, backend="reference").session().run({"a": a, "b": b}).values()
    )
    return result


@pytest.mark.parametrize(("text", "python"), EXPRESSIONS, ids=[each[0] for each in EXPRESSIONS])
def test_tn_and_jit_agree_with_each_other_and_with_numpy(text, python):
    function, answered = eval(f"lambda xp, a, b: {python}"), 0
    for left, right in itertools.product(
        DTYPES, DTYPES if "b" in python.replace("abs", "") else ["bool"]
    ):
        a, b = np.array([1, 0, 3]).astype(DTYPES[left]), np.array([1, 2, 2]).astype(DTYPES[right])
        traced = attempt(
            lambda a=a, b=b: tenon.jit(lambda a, b: function(tnp, a, b), backend="reference")(a, b),
            tenon.Error,
        )
        written = attempt(lambda given=(left, right, a, b): in_text(text, *given), tenon.Error)
        assert (traced is None) == (written is None), (left, right)
        if traced is None:
            continue
        answered += 1
        np.testing.assert_array_equal(written, traced, f"{left}, {right}", strict=True)
        with np.errstate(all="ignore"):
            expected = function(np, a, b)
        if traced.dtype.kind != "f" or np.isfinite(traced).all():
            np.testing.assert_allclose(
                traced.astype(float), expected.astype(float), 2e-3, err_msg=f"{left}, {right}"
            )
    assert answered > 0 or (text.endswith("0.5") and text[2] in "&|^")


@pytest.mark.parametrize("name", ["sigmoid", "silu", "gelu", "erf", "softmax", "log_softmax"])
def test_the_functions_of_networks_take_integers_as_floats(name):
    a = np.int32([1, 0, 3])
    expected = getattr(tenon.nn, name)(a.astype("f"))
    np.testing.assert_allclose(
        in_text(f"{name}(a)", "i32", "i32", a, a), expected, 1e-6, strict=True
    )


def test_the_operations_keep_the_dtypes_that_format_1_gave_them():
    a, b = np.int8([100, 100, -7]), np.int8([3, 3, 2])
    np.testing.assert_array_equal(
        in_text("cumsum(a)", "i8", "i8", a, b), np.int8([100, -56, -63]), strict=True
    )
    np.testing.assert_array_equal(
        in_text("div(a, b)", "i8", "i8", a, b), np.int8([33, 33, -3]), strict=True
    )
    assert in_text("a * 0.5 + f16(b)", "i8", "i8", a, b).dtype == np.float16
