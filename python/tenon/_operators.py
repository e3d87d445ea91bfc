"""The operators and methods that Tensor, Array and Ref share. All lead to tenon.numpy."""

import math
from collections.abc import Iterator
from typing import Any

from tenon._context import operation, refusal, services
from tenon._errors import make_error
from tenon._indices import packed_indices
from tenon._native import private

_SEQUENCES = (list, tuple, range)

# The only one that the array API sees. A function's options choose where it really runs.
DEVICE = "default"


def check_device(device: Any) -> None:
    if device not in (None, DEVICE):
        raise make_error(
            "ValueError", f"there is no device {device!r}\n  give `jit` a backend instead"
        )


def operand(value: Any, dtype: Any = None) -> Any:
    """A Python sequence as an array, of `dtype` if that is given."""
    return services.numpy.asarray(value, dtype) if isinstance(value, _SEQUENCES) else value


def operands(given: Any) -> list[Any]:
    """Beside a float64, a sequence of Python's floats is not rounded to float32 on the way."""
    values = list(given)
    if not any(isinstance(each, _SEQUENCES) for each in values):
        return values
    is_wide = any(hasattr(type(x), "_is_tenon_array") and x.dtype == "float64" for x in values)
    return [operand(each, "float64" if is_wide else None) for each in values]


def view_of(base: Any, result: Any) -> Any:
    """Notes that in NumPy `result` could share the memory of `base`."""
    if getattr(base, "_is_borrowed", False):
        result._is_borrowed = True
    return result


def _forward(name: str) -> Any:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(services.numpy, name)(self, *args, **kwargs)

    method.__doc__ = f"`tenon.numpy.{name}`, with this array as its first argument."
    return method


def _binary(name: str) -> tuple[Any, Any, Any]:
    """An operator's forward, reflected and in-place methods."""
    forward = _forward(name)
    return (
        forward,
        lambda self, other: forward(other, self),
        lambda self, other: self._update(forward, other),
    )


def _equality(name: str) -> Any:
    compare = _forward(name)
    return lambda self, other: (
        NotImplemented if other is None or isinstance(other, str) else compare(self, other)
    )


class Operators:
    _is_tenon_array = True

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def mT(self) -> Any:
        return services.numpy.matrix_transpose(self)

    @property
    def device(self) -> str:
        return DEVICE

    def to_device(self, device: Any, /, *, stream: None = None) -> Any:
        """The array itself. `device` must be its own, since `jit` chooses where work runs."""
        check_device(device)
        return self

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version is not None and api_version > services.numpy.__array_api_version__:
            raise ValueError(f"version {api_version} of the array API is too new")
        return services.numpy

    def reshape(self, *shape: Any) -> Any:
        """The same elements in `shape`, which is one tuple or its sizes one by one."""
        return services.numpy.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        """The array with its axes in the order `axes`, or else reversed."""
        return services.numpy.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def item(self) -> Any:
        raise NotImplementedError

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    @operation
    def __getitem__(self, index: Any) -> Any:
        return view_of(self, private.index(self, packed_indices(index)))

    def __setitem__(self, index: Any, value: Any) -> None:
        raise make_error(
            "TypeError", "a tensor cannot be changed\n  keep it in a tenon.Ref, which can"
        )

    def _update(self, combine: Any, other: Any) -> Any:
        if getattr(self, "_is_borrowed", False):
            raise refusal(
                "this would change the caller's array in place",
                "write x = x + y to leave it alone, or pass a tenon.Ref to change it",
            )
        return combine(self, other)

    def __round__(self, decimals: int = 0) -> Any:
        return self.round(decimals)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    __neg__, __pos__ = _forward("negative"), _forward("positive")
    __abs__, __invert__ = _forward("abs"), _forward("invert")
    __eq__, __ne__ = _equality("equal"), _equality("not_equal")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __add__, __radd__, __iadd__ = _binary("add")
    __sub__, __rsub__, __isub__ = _binary("subtract")
    __mul__, __rmul__, __imul__ = _binary("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _binary("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary("floor_divide")
    __mod__, __rmod__, __imod__ = _binary("remainder")
    __pow__, __rpow__, __ipow__ = _binary("power")
    __matmul__, __rmatmul__, __imatmul__ = _binary("matmul")
    __and__, __rand__, __iand__ = _binary("bitwise_and")
    __or__, __ror__, __ior__ = _binary("bitwise_or")
    __xor__, __rxor__, __ixor__ = _binary("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _binary("left_shift")
    __rshift__, __rrshift__, __irshift__ = _binary("right_shift")

    all, any, argmax, argmin = map(_forward, ["all", "any", "argmax", "argmin"])
    argsort, astype, clip, copy = map(_forward, ["argsort", "astype", "clip", "copy"])
    cumprod, cumsum, dot, max = map(_forward, ["cumprod", "cumsum", "dot", "max"])
    mean, min, prod, ravel = map(_forward, ["mean", "min", "prod", "ravel"])
    round, squeeze, std, sum = map(_forward, ["round", "squeeze", "std", "sum"])
    diagonal, flatten, swapaxes, var = map(_forward, ["diagonal", "ravel", "swapaxes", "var"])
    repeat, take = map(_forward, ["repeat", "take"])
