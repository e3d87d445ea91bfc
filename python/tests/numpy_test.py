"""tenon.numpy against NumPy, at once and under jit."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
import tenon
import tenon.numpy as tnp

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(2, 3, 4)).astype(np.float32)
POSITIVE, CUBE = np.abs(X) + 0.1, RANDOM.normal(size=(2, 3, 4))
WHOLE, DIVISORS = RANDOM.integers(-9, 9, (3, 4), np.int32), np.int32([1, -2, 3, -4])
SPECIAL = np.float32([0, -np.inf, np.inf, np.nan, 1])

CASES = [
    *((name, X) for name in ["abs", "absolute", "arctan", "ceil", "cos", "cosh", "exp", "expm1", "floor", "negative", "positive"]),
    *((name, X) for name in ["rint", "round", "sign", "sin", "sinh", "square", "tan", "tanh", "copy", "ravel", "diagonal", "sort"]),
    *((name, X) for name in ["sum", "prod", "mean", "max", "min", "std", "var", "argmax", "argmin", "argsort", "cumsum", "cumprod"]),
    *((name, X) for name in ["transpose", "flip", "tril", "triu", "zeros_like", "ones_like", "array", "asarray"]),
    *((name, POSITIVE) for name in ["log", "log1p", "log2", "log10", "sqrt"]),
    *((name, SPECIAL) for name in ["isnan", "isinf", "isfinite"]),
    *((name, WHOLE) for name in ["invert", "logical_not", "any", "all", "flatnonzero", "sum", "floor", "cumsum"]),
    *((name, X, Y[0]) for name in ["add", "subtract", "multiply", "divide", "true_divide", "arctan2", "maximum", "minimum"]),
    *((name, X, Y[0]) for name in ["less", "less_equal", "greater", "greater_equal", "logaddexp", "dot", "matmul", "outer"]),
    *((name, WHOLE, DIVISORS) for name in ["floor_divide", "remainder", "mod", "equal", "not_equal"]),
    *((name, WHOLE, DIVISORS) for name in ["bitwise_and", "bitwise_or", "bitwise_xor", "logical_and"]),
    *((name, WHOLE, 2) for name in ["left_shift", "right_shift", "logical_or", "logical_xor", "power"]),
    *((name, CUBE, 1) for name in ["sum", "mean", "max", "std", "argmin", "cumprod", "sort", "flip", "expand_dims"]),
    ("arcsin", np.tanh(X)), ("arccos", np.tanh(X)), ("isclose", SPECIAL, SPECIAL[[0, 2, 2, 3, 0]]),
    ("diag", X), ("diag", X[0]), ("diff", X), ("hstack", [X, Y]), ("vstack", [X[0], Y]), ("trace", X),
    ("sort", X, None), ("argsort", X, None), ("concatenate", [X, Y[0]], None),
    ("count_nonzero", WHOLE, 0), ("einsum", "bij,kj->bk", CUBE, X),
    ("power", POSITIVE, X), ("add", X, 2), ("multiply", CUBE, 0.1), ("round", CUBE, 2),
    ("where", X > 0, X, 0.5), ("clip", X, -0.5, 0.5), ("clip", X, None, 0), ("astype", X, np.int8),
    ("reshape", CUBE, (4, -1)), ("transpose", CUBE, (1, 2, 0)), ("swapaxes", CUBE, 0, -1),
    ("moveaxis", CUBE, 0, -1), ("squeeze", X[None, :, :1]), ("broadcast_to", X, (2, 3, 4)),
    ("concatenate", [X, Y], 1), ("stack", [X, Y], -1), ("split", X, 2, 1), ("split", X, [1, 3], 1),
    ("take", X, [2, 0], 1), ("take", X, [7]), ("take_along_axis", X, X.argsort(0), 0),
    ("roll", X, (1, 2), (0, 0)), ("roll", X, 1, (0, 1)), ("triu", X[0]), ("tril", X[0], 1),
    ("roll", X, 1, 1), ("roll", X, -5), ("repeat", X, 2, 0), ("tile", X, (2, 1, 2)), ("tile", X, 2),
    ("pad", X, 1), ("pad", X, ((0, 1), (2, 0))), ("tril", CUBE, 1), ("triu", X, -1),
    ("dot", CUBE, CUBE.swapaxes(1, 2)), ("matmul", X[0], Y.T), ("tensordot", CUBE, CUBE, ([0, 2], [0, 2])),
    ("arange", 5), ("arange", 9, 2, -3), ("arange", 0, 1, 0.25, np.float32), ("eye", 3, 4, 1, np.int32),
    ("linspace", 0, 1, 5, True), ("zeros", (2, 0), np.int8), ("ones", 3, np.float64),
    ("full", (2, 2), 7), ("full_like", WHOLE, 3), ("sum", np.zeros((0, 2), np.float32), 0),
    *((name, X) for name in ["arcsinh", "asinh", "atan", "conj", "imag", "real", "reciprocal", "signbit", "trunc"]),
    *((name, X) for name in ["matrix_transpose", "permute_dims", "unstack", "from_dlpack"]),
    *((name, np.tanh(X)) for name in ["acos", "arctanh", "asin", "atanh"]),
    *((name, 1 + POSITIVE) for name in ["acosh", "arccosh"]),
    *((name, X, Y[0]) for name in ["atan2", "broadcast_arrays", "copysign", "hypot", "nextafter", "vecdot"]),
    *((name, WHOLE, 2) for name in ["bitwise_left_shift", "bitwise_right_shift", "pow"]),
    *((name, WHOLE) for name in ["bitwise_invert", "nonzero", "unique_all", "unique_counts", "unique_inverse"]),
    ("unique_values", np.int8([3, 3])), ("cumulative_sum", X[0]), ("cumulative_prod", X[0]), ("concat", [X, Y]),
    ("isin", WHOLE, DIVISORS), ("isin", SPECIAL, SPECIAL), ("searchsorted", np.sort(SPECIAL), SPECIAL), ("meshgrid", X[0], Y[:, 0]),
    ("empty", (0, 2), np.int8), ("empty_like", X[:0]),
]  # fmt: skip
# array_api_test.py has these.
QUESTIONS = {"broadcast_shapes", "can_cast", "finfo", "iinfo", "isdtype", "result_type"}


def assert_same(ours, theirs):
    if isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_function_agrees_with_numpy(case):
    name, *arguments = case
    expected = getattr(np, name)(*arguments)
    if name == "linspace":
        expected = expected.astype(np.float32)
    assert_same(getattr(tnp, name)(*arguments), expected)
    assert_same(tenon.jit(lambda *given: getattr(tnp, name)(*given))(*arguments), expected)


def test_every_function_has_a_case():
    functions = {name for name in tnp.__all__ if type(getattr(tnp, name)) is type(assert_same)}
    assert functions == {case[0] for case in CASES} | QUESTIONS


@pytest.mark.parametrize(
    "index",
    [1, -1, (0, 2), np.s_[:, 1:], np.s_[..., ::-2], np.s_[None, 1, :, None], [1, 0, 1], np.s_[:, [0, 2], [1, 3]],
     np.s_[[0, 1], :, 2], np.s_[5:], np.array([True, False]), np.s_[:, np.array([[0], [2]])],
     CUBE > 0, CUBE > 9, np.s_[:, X > 0], np.s_[..., X > 0, None], np.s_[CUBE[..., 0] > 0, 1:]],
)  # fmt: skip
def test_indexing_agrees_with_numpy(index):
    assert_same(tnp.asarray(CUBE)[index], CUBE[index])
    ref, expected = tenon.Ref(CUBE), CUBE.copy()
    ref[index] = expected[index] = 7
    assert_same(ref[...], expected)


def test_operators_and_numpys_own_functions_work_on_traced_arrays():
    def function(x, y):
        return (
            np.tanh(1 - x) @ (y.T**2) / 3
            + (x >= y).sum(1, keepdims=True).astype(np.float32)
            + np.sum(x)
        )

    assert_same(tenon.jit(function)(X, Y), function(X, Y))


def test_network_functions_agree_with_their_formulas():
    chances = np.exp(X) / np.exp(X).sum(0)
    assert_same(tenon.nn.softmax(X, 0), chances)
    assert_same(tenon.nn.log_softmax(X, 0), np.log(chances))
    assert_same(tenon.nn.silu(X), X / (1 + np.exp(-X)))
    assert_same(tenon.nn.one_hot(np.array([2, 0]), 3), np.eye(3, dtype=np.float32)[[2, 0]])
    centred = X - X.mean(1, keepdims=True)
    assert_same(
        tenon.nn.layer_norm(X, Y[0], 2.0),
        centred / np.sqrt(X.var(1, keepdims=True) + 1e-5) * Y[0] + 2,
    )


def test_a_number_that_does_not_fit_the_arrays_dtype_is_refused():
    with pytest.raises(OverflowError, match="300"):
        tenon.jit(lambda x: x + 300)(np.int8([1]))


@pytest.mark.parametrize("size", [3, 1 << 20])
def test_a_tensor_keeps_its_values_unless_it_is_asked_to_share(size):
    source = np.ones(size, np.float32)
    copied, shared, ref = tnp.asarray(source), tenon.from_dlpack(source), tenon.Ref(source)
    source[:] = 2
    assert [float(each[-1]) for each in (copied, shared, ref)] == [1, 2, 1]
    assert np.shares_memory(np.from_dlpack(shared), source)
    assert np.shares_memory(np.asarray(shared), source)


@pytest.mark.parametrize(
    "dtype", [">f4", "f2", "u8", bool, ml_dtypes.bfloat16, ml_dtypes.int4, ml_dtypes.float8_e5m2]
)
def test_every_layout_and_dtype_comes_back_the_same(dtype):
    source = np.arange(-6, 6).reshape(3, 4).astype(dtype).T[::-1]
    back = np.asarray(pickle.loads(pickle.dumps(tenon.Tensor(source))))
    assert back.dtype.name == source.dtype.name
    np.testing.assert_array_equal(back.astype(float), source.astype(float))


def test_an_integer_that_does_not_fit_is_compared_by_value_and_never_wraps():
    small = tnp.asarray([200], "uint8")
    assert [bool(small < 256), bool(small > 300), bool(small == -56)] == [True, False, False]
    assert tenon.jit(lambda x: (x < x.shape[0]).all())(np.full(256, 5, np.uint8))
    assert (small + 1).tolist() == [201]
    for attempt in (lambda: small + 256, lambda: tenon.Ref(small).add(300)):
        with pytest.raises(tenon.Error, match="256|300"):
            attempt()


def test_results_that_must_be_exact():
    a, b = np.array([1, -1, 7.5, 1, 0]), np.array([0.1, 0.1, -2, np.inf, 3])
    assert tnp.floor_divide(a, b).tolist() == (a // b).tolist()
    whole = np.array([123456789, 25, 35, -25, -26])
    assert tnp.round(whole, -1).tolist() == whole.round(-1).tolist()
    assert tnp.log2(np.float32(2) ** np.arange(-30, 30, dtype="f")).tolist() == list(range(-30, 30))
    assert tnp.log10([1e3, 1e5, 0]).tolist() == [3, 5, -np.inf]


def test_a_view_cannot_change_a_tensor_nor_a_copy_a_ref():
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(tnp.ones(3))[0] = 0
    ref = tenon.Ref([1.0], growing=[0])
    twin = copy.deepcopy(ref)
    twin.append([2.0])
    assert (ref[...].tolist(), twin[...].tolist()) == ([1], [1, 2])


@pytest.mark.parametrize("mask", [[True], [True, False, False], [[True, False]] * 2])
def test_a_mask_of_other_sizes_is_refused(mask):
    with pytest.raises(tenon.Error, match="mask must have the sizes"):
        tnp.asarray(CUBE)[np.array(mask)]


def test_a_size_that_does_not_fit_the_arrays_dtype_is_refused():
    shifted = tenon.jit(lambda x: x + x.shape[0])
    assert shifted(np.zeros(127, np.int8)).tolist() == [127] * 127
    with pytest.raises(tenon.Error, match="does not fit in i8"):
        shifted(np.zeros(128, np.int8))


def test_an_array_for_the_result_is_refused_and_not_ignored():
    with pytest.raises(TypeError, match="immutable"):
        tnp.sum(X, 0, out=np.zeros(4))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("logaddexp", [np.uint32([0]), np.uint32([7])]),
        ("sinh", [np.uint16([3])]),
        ("cosh", [np.uint16([3])]),
        ("sinh", [np.float32([89, -89, 1e-20])]),
        ("cosh", [np.float32([89, -89, 0])]),
        ("arccos", [np.int16([-1, 1])]),
        ("linspace", [np.uint8(100), np.uint8(99), 3]),
        ("isclose", [np.int8([-128]), np.int8([0])]),
    ],
)
def test_nothing_wraps_or_overflows_on_the_way_to_a_result(name, arguments):
    expected = getattr(np, name)(*arguments)
    np.testing.assert_allclose(np.asarray(getattr(tnp, name)(*arguments)), expected, rtol=1e-6)


def test_a_python_integer_beyond_int64_is_refused_by_name():
    with pytest.raises(OverflowError, match="does not fit int64"):
        tnp.equal(np.uint64([1]), 2**63)


def test_a_list_is_neither_rounded_nor_wrapped_on_its_way_to_an_array():
    wide, narrow = tenon.Ref(np.zeros(2)), tenon.Ref(np.zeros(1, "int8"))
    wide[...] = [0.1, 16777217.0]
    assert (wide[...] == [0.1, 16777217.0]).tolist() == [True, True]
    assert tnp.concatenate([wide, [0.1]]).tolist() == [0.1, 16777217.0, 0.1]
    with pytest.raises(OverflowError):
        narrow[...] = [300]


def test_a_huge_unsigned_index_does_not_count_from_the_end():
    with pytest.raises(tenon.Error, match="out of range"):
        tnp.ones(3)[np.uint64([2**64 - 1])]


def test_a_tensor_is_lent_read_only_unless_it_is_copied():
    assert not np.from_dlpack(tnp.ones(3)).flags.writeable
    assert np.from_dlpack(tnp.ones(3), copy=True).flags.writeable
