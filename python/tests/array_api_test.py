"""tenon.numpy beside array-api-strict, the standard's own minimal implementation."""

import array_api_strict as strict
import numpy as np
import pytest
import tenon
import tenon.numpy as tnp

LEFT_OUT = {"complex64", "complex128", "fft", "linalg"}
REALS = np.array(
    [-np.inf, -3e30, -2.5, -1, -0.3, -0.0, 0.0, 1e-30, 0.7, 1, 4, 3e30, np.inf, np.nan], "f4"
)
MATRIX = np.array([[3, 0, 1, 3], [2, 2, 0, -1], [5, 3, 3, 0]], "f4")

UNARY = "acos acosh asin asinh atan atanh conj real reciprocal signbit trunc"
CODE = [
    "xp.argsort(x, descending=True, stable=True)",
    "xp.sort(x, axis=0, descending=True)",
    "xp.searchsorted(xp.sort(x[2, :]), x), xp.searchsorted(xp.sort(x[2, :]), x, side='right')",
    "xp.isin(xp.astype(x, xp.int32), xp.asarray([0, 3], dtype=xp.int32))",
    "xp.nonzero(x)",
    "xp.unique_values(x[:0, :]), *xp.unique_all(x), *xp.unique_counts(x), *xp.unique_inverse(x)",
    "xp.cumulative_sum(x, axis=1, include_initial=True), xp.cumulative_prod(x[0, :])",
    "xp.var(x, axis=0, correction=1), xp.std(x, correction=0.5)",
    "xp.diff(x, n=2, prepend=x[:, :1], append=x)",
    "xp.repeat(x, xp.asarray([2, 0, 1]), axis=0)",
    "xp.moveaxis(xp.reshape(x, (2, 3, 2), copy=True), (0, 1), (2, 0))",
    "xp.meshgrid(x[0, :], x[:, 0], x[1, :2]), xp.meshgrid(x[0, :], x[:, 0], indexing='ij')",
    "xp.vecdot(x, x[0, :]), x.mT @ x, xp.matrix_transpose(x)",
    "xp.unstack(x, axis=1), xp.broadcast_arrays(x[:, :1], x[0, :])",
    "xp.concat([x, xp.permute_dims(x, (0, 1))], axis=1), xp.expand_dims(x, axis=0)",
    "xp.ones_like(x, device=x.device), xp.astype(x, xp.bool, copy=False).to_device(x.device)",
    "xp.full((2,), xp.finfo(x.dtype).eps, dtype=xp.result_type(x, xp.float64))",
]


def compare(ours, theirs):
    if isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            compare(*pair)
        return
    ours, theirs = np.asarray(ours), np.from_dlpack(theirs)
    np.testing.assert_allclose(ours, theirs, rtol=2e-6, strict=True)


def run_on_both(function, *operands):
    def portable(*x):
        return function(x[0].__array_namespace__(), *x)

    with np.errstate(all="ignore"):
        compare(tenon.jit(portable)(*operands), portable(*map(strict.asarray, operands)))


def test_only_the_listed_names_are_missing():
    names = {name for name in strict.__all__ if "array_api_strict" not in name.lower()}
    missing = {name for name in names if not hasattr(tnp, name)}
    assert missing - {"__version__", "ArrayAPIStrictFlags", "Device"} <= LEFT_OUT


@pytest.mark.parametrize("name", UNARY.split())
def test_functions_of_one_float(name):
    run_on_both(lambda xp, x: getattr(xp, name)(x), REALS)


@pytest.mark.parametrize("name", ["atan2", "copysign", "hypot"])
def test_functions_of_two_floats(name):
    run_on_both(lambda xp, a, b: getattr(xp, name)(a, b), REALS[:, None], REALS)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_nextafter(dtype):
    with np.errstate(all="ignore"):
        x = REALS.astype(dtype)
        np.testing.assert_array_equal(tnp.nextafter(x[:, None], x), np.nextafter(x[:, None], x))


@pytest.mark.parametrize("code", CODE)
def test_code_written_for_the_standard(code):
    run_on_both(eval(f"lambda xp, x: ({code})"), MATRIX)


def test_questions_about_dtypes():
    assert tnp.isdtype(tnp.bfloat16, "real floating")
    assert not tnp.isdtype(tnp.uint8, ("bool", "signed integer", tnp.float32))
    assert tnp.can_cast(tnp.uint8, tnp.int16) and not tnp.can_cast(tnp.int64, tnp.int32)
    assert tnp.broadcast_shapes((2, 1), (3,)) == (2, 3)
    assert tnp.iinfo(tnp.ones(1, "int8")).max == 127
    assert list(tnp.__array_namespace_info__().dtypes(kind="bool")) == ["bool"]
    with pytest.raises(ValueError, match="give `jit` a backend"):
        tnp.zeros(1, device="cuda")
