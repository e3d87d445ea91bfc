"""Tensor, Array and Ref."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from tenon import _bridge
from tenon._context import context, leak, operation, refusal, services
from tenon._indices import packed_indices
from tenon._native import (
    CUDA,
    HOST,
    LEGACY_STREAM,
    NO_STREAM,
    dtype_named,
    import_dlpack,
    private,
    public,
    register,
)
from tenon._numbers import Size
from tenon._operators import Operators, operand


def _host_array(values: Any) -> Any:
    """Python's own floats become float32, and all else keeps its dtype."""
    if isinstance(values, np.ndarray | np.generic) or hasattr(values, "__dlpack__"):
        return values
    array = np.asarray(values)
    return array.astype(np.float32) if array.dtype == np.float64 else array


class Tensor(Operators, _bridge.Object):
    """An immutable array. `Tensor(values)` copies to the host's memory; `from_dlpack` shares."""

    def __new__(cls, values: Any) -> Self:
        if isinstance(values, Tensor):
            values = public.to_host(values)
        copy: Self = private.copy(_host_array(values))
        return copy

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_named(_bridge.layout(self)[0])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(_bridge.layout(self)[1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if _bridge.device_of(self):
            if copy is False:
                raise ValueError("the tensor lies on a device, so NumPy needs a copy of it")
            return np.array(public.to_host(self), dtype, copy=copy)
        view = _View(self)
        array = np.asarray(view).view(view.dtype)
        if view.dtype.name in ("int2", "int4"):
            array = array.view(np.int8).astype(view.dtype)
        return np.array(array, dtype, copy=copy)

    def __dlpack__(self, *, max_version: tuple[int, int] | None = None, **request: Any) -> object:
        own = self.__dlpack_device__()
        wanted = tuple(request.get("dl_device") or own)
        if wanted not in (own, HOST):
            raise BufferError(f"a Tensor on the device {own} can be copied only to the host")
        if wanted != own and request.get("copy") is False:
            raise BufferError("the tensor lies on a device, so the host needs a copy of it")
        if wanted != HOST:
            self._check_export_on_device(request.get("stream"), request.get("copy"))
        source = Tensor(self) if request.get("copy") or wanted != own else self
        return _bridge.to_capsule(
            source, max_version is not None and max_version[0] >= 1, source is self
        )

    def _check_export_on_device(self, stream: int | None, copy: bool | None) -> None:
        """An output is complete when its run returns, so no stream has to wait for it."""
        if copy:
            raise BufferError("a Tensor is not copied on its device; share it, and copy that")
        if self.__dlpack_device__()[0] != CUDA or stream in (None, LEGACY_STREAM, NO_STREAM):
            return
        if stream == 0:
            raise BufferError("DLPack forbids stream 0 on CUDA; the legacy default stream is 1")
        if not private.is_device_output(self):
            raise BufferError(
                "this Tensor is another library's, and is ready only on the default stream"
            )

    def __dlpack_device__(self) -> tuple[int, int]:
        return _bridge.device_of(self) or HOST

    def item(self) -> Any:
        """The only element, as a Python number."""
        return self.__array__().item()

    def tolist(self) -> Any:
        """The elements, as nested lists of Python numbers."""
        return self.__array__().tolist()

    def __bool__(self) -> bool:
        return bool(self.__array__())

    def __index__(self) -> int:
        return self.__array__().__index__()

    def __format__(self, specification: str) -> str:
        return format(self.__array__(), specification)

    def __repr__(self) -> str:
        if device := _bridge.device_of(self):
            return f"Tensor({self.dtype}{list(self.shape)} on the DLPack device {device})"
        values = np.array2string(self.__array__(), separator=", ", prefix="Tensor(")
        return f"Tensor({values}, {self.dtype})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self.__array__(),)


class _View:
    """Lends a tensor's bits to NumPy, which keeps this alive."""

    def __init__(self, tensor: Tensor, is_read_only: bool = True) -> None:
        name, shape, strides, address, _ = _bridge.layout(tensor)
        self.tensor, self.dtype = tensor, dtype_named(name)
        self.__array_interface__ = {
            "version": 3,
            "typestr": f"<u{self.dtype.itemsize}",
            "shape": tuple(shape),
            "strides": tuple(stride * self.dtype.itemsize for stride in strides),
            "data": (address or 1, is_read_only),  # NumPy refuses null, even for no elements.
        }


def writable_view(tensor: Tensor) -> np.ndarray[Any, Any]:
    """For a tensor that nothing else shares."""
    view = _View(tensor, is_read_only=False)
    return np.asarray(view).view(view.dtype)


def from_dlpack(array: Any) -> Tensor:
    """A Tensor that shares the memory of an array from NumPy, PyTorch or JAX, on any device."""
    tensor: Tensor = import_dlpack(array)
    return tensor


class Array(Operators, _bridge.Object):
    """Stands for a tensor while a function is traced."""

    # Whether plain Python would have a mutable array of the caller's here, or a view of one.
    _is_borrowed = False

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_named(private.dtype(self))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(private.shape(self))

    def _refuse_value(self, *args: Any, **kwargs: Any) -> Any:
        if context.tracer is None:
            raise leak()
        raise refusal(
            "Python needs the value of a traced array here, but it has none yet",
            "use tenon.cond or tenon.numpy.where for `if`, tenon.while_loop for `while`, and "
            "tenon.numpy for NumPy",
        )

    def item(self) -> Any:
        """Only a NumPy scalar that the function was given has a value to look at."""
        number = context.tracer.specialise_scalar(self) if context.tracer else None
        return self._refuse_value() if number is None else number

    def __index__(self) -> int:
        return operator.index(self.item())

    __array__ = tolist = _refuse_value

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        function = getattr(services.numpy, ufunc.__name__, None)
        return (
            function(*inputs)
            if function and method == "__call__" and not kwargs
            else self._refuse_value()
        )

    def __repr__(self) -> str:
        if not context.tracer:
            return "Array(leaked)"
        return f"Array({self.dtype}[{', '.join(map(private.size_text, self.shape))}])"

    def __deepcopy__(self, memo: Any = None) -> Any:
        return self.copy()

    __copy__ = __deepcopy__


class Ref(Operators, _bridge.Object):
    """The only mutable tensor: `ref[i] = x`, `ref[...]`, `ref.add(x)`.

    One made outside a traced function keeps its contents between calls, and a call that fails
    leaves it as it was. One made inside lives for that call. Sizes on `growing` axes may change:
    by `append`, or by `ref[...] = x` where `x` has all the axes. `initial` is the first contents,
    and `name` is what a traced model's state calls it.
    """

    def __new__(cls, initial: Any, *, name: str = "", growing: Sequence[int] = ()) -> Self:
        if isinstance(initial, Array) and not context.tracer:
            raise leak()
        contents = operand(initial) if context.tracer else _host_array(initial)
        ref: Self = private.ref_new(contents, name, [int(axis) for axis in growing])
        ref._is_local = context.tracer is not None
        return ref

    _is_local = False

    @property
    def name(self) -> str:
        return str(private.ref_name(self))

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_named(private.dtype(self))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(private.shape(self))

    def __getitem__(self, index: Any) -> Any:
        return private.ref_read(self) if index is ... and not context.tracer else self._get(index)

    @operation
    def _get(self, index: Any) -> Any:
        return private.ref_get(self, packed_indices(index))

    def _fitted(self, value: Any) -> Any:
        return operand(value, self.dtype)

    @operation
    def __setitem__(self, index: Any, value: Any) -> None:
        private.ref_set(self, [] if index is ... else packed_indices(index), self._fitted(value))

    @operation
    def add(self, value: Any, index: Any = ...) -> None:
        """Adds to the contents, or to the part at `index`. Repeated positions all count."""
        private.ref_add(self, [] if index is ... else packed_indices(index), self._fitted(value))

    @operation
    def swap(self, value: Any, index: Any = ...) -> Any:
        """Sets the part at `index`, and returns what was there."""
        return private.ref_swap(self, packed_indices(index), self._fitted(value))

    @operation
    def append(self, value: Any, axis: int | None = None) -> None:
        """Concatenates onto a growing axis; by default, the first of them."""
        private.ref_append(self, self._fitted(value), None if axis is None else int(axis))

    @operation
    def freeze(self) -> Any:
        """The final contents of a ref made in this traced function. It is of no use afterwards."""
        return private.ref_freeze(self)

    def _update(self, combine: Any, other: Any) -> Any:
        self[...] = combine(self, other)
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.asarray(self[...], dtype)

    def item(self) -> Any:
        """The only element of the present contents, as a Python number."""
        return self[...].item()

    def __iter__(self) -> Iterator[Any]:
        return iter(self[...])

    def __repr__(self) -> str:
        return f"Ref({self[...]!r})"

    def __deepcopy__(self, memo: Any = None) -> "Ref":
        return Ref(self[...], name=self.name, growing=private.ref_growing(self))

    __copy__ = __deepcopy__
    __array_priority__ = 1
    __hash__ = object.__hash__


register({"tensor": Tensor, "tenon.Array": Array, "tenon.Ref": Ref, "tenon.Dim": Size})
