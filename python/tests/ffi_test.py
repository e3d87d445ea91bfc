"""Other people's functions from Python: plain C, and modules that were built for tvm-ffi."""

import ctypes
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import tenon
from tenon.ffi import load_module, native_function

TVM_MODULE = r"""
#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>
using namespace tvm::ffi;

void add_one(TensorView x, TensorView y) {
  if (x.size(0) != y.size(0)) TVM_FFI_THROW(ValueError) << "the lengths differ";
  for (int i = 0; i < x.size(0); ++i) ((float*)y.data_ptr())[i] = ((float*)x.data_ptr())[i] + 1;
}
Any echo(Any x) { return x; }
Any twice(Function f, Any x) { return f(f(x)); }
TVM_FFI_DLL_EXPORT_TYPED_FUNC(add_one, add_one);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(echo, echo);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(twice, twice);
"""


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    """Linked as tvm-ffi's own tools link a module: with no path to its library."""
    home, path = Path(find_spec("tvm_ffi").origin).parent, tmp_path_factory.mktemp("tvm") / "k.so"
    flags = [f"-I{home}/include", f"-L{home}/lib", "-ltvm_ffi", "-o", path]
    command = ["g++", "-std=c++17", "-shared", "-fPIC", "-xc++", "-", *flags]
    subprocess.run(command, input=TVM_MODULE, text=True, check=True)
    return load_module(path)


def test_a_tvm_kernel_writes_an_array_and_its_errors_keep_their_kind(kernels):
    assert sorted(kernels) == ["add_one", "echo", "twice"]
    y = np.zeros(3, "f")
    kernels["add_one"](np.float32([1, 2, 3]), y)
    assert y.tolist() == [2, 3, 4]
    with pytest.raises(ValueError, match="the lengths differ"):
        kernels["add_one"](y[:2], y)
    with pytest.raises(TypeError, match="add_one"):
        kernels["add_one"](1, y)


@pytest.mark.parametrize(
    "value",
    [None, True, -7, 2.5, "short", "a long\0text, with a zero", b"\xff", b"x" * 20, [1, ["a"]]],
)
def test_values_come_back_from_tvm_as_they_went(kernels, value):
    echoed = kernels["echo"](value)
    assert (echoed, type(echoed)) == (value, type(value))


def test_tensors_cross_without_a_copy_and_other_objects_stay_opaque(kernels):
    x = np.arange(6.0).reshape(2, 3).T
    echoed = np.asarray(kernels["echo"](x))
    assert np.shares_memory(echoed, x) and np.array_equal(echoed, x)
    opaque = kernels["echo"]({"a": 1})
    assert type(kernels["echo"](opaque)) is type(opaque)


def test_functions_cross_in_both_directions_with_their_errors(kernels):
    assert kernels["twice"](lambda text: text + " and more", "some") == "some and more and more"
    assert kernels["echo"](lambda x: x + 1)(2) == 3
    with pytest.raises(ZeroDivisionError):
        kernels["twice"](lambda x: 1 // x, 0)


def test_a_library_with_no_functions_is_an_error():
    with pytest.raises(tenon.Error, match="exports no packed function"):
        load_module(Path(tenon.__file__).parent / "_bridge.abi3.so")


def test_a_c_function_is_called_from_its_prototype():
    assert native_function("libm.so.6", "double hypot(double, double)")(3, 4) == 5
    divide = native_function(
        "libc.so.6", "typedef struct { int quot, rem; } div_t; div_t div(int, int)"
    )
    assert divide(7, 2) == {"quot": 3, "rem": 1}


def test_a_python_function_is_a_c_callback():
    sort = native_function(
        "libc.so.6", "void qsort(void*, size_t, size_t, int (*)(const void*, const void*))"
    )

    def descending(a, b):
        left, right = (ctypes.c_int32.from_address(int(each)).value for each in (a, b))
        return right - left

    numbers = np.int32([2, 9, -1, 4])
    sort(numbers, 4, 4, descending)
    assert numbers.tolist() == [9, 4, 2, -1]
    with pytest.raises(ZeroDivisionError):
        sort(numbers, 4, 4, lambda a, b: 1 // 0)
