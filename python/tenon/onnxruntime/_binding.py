"""Values, and IO binding. Both are in the host's memory, whatever runs the model."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from tenon.onnxruntime._failures import failure, refusal
from tenon.onnxruntime._types import dtype_of, number_of, tensor_type


def _require_host(device_type: str) -> None:
    if device_type != "cpu":
        raise refusal(
            f'values on the device "{device_type}" through this interface',
            "bind them on the CPU, or use tenon.load, which takes them through DLPack",
        )


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> Any:
    dtype = dtype_of(element_type)
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.ndarray(tuple(shape), dtype, memoryview(memory))


class OrtValue:
    """A tensor or a sequence of them. It shares the memory of the array that it is made from."""

    def __init__(self, contents: Any) -> None:
        self._contents = contents

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Any, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        _require_host(device_type)
        return cls(np.asarray(numpy_obj))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Any, onnx_element_type: int) -> Self:
        return cls(data.view(dtype_of(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        _require_host(device_type)
        return cls(np.zeros(tuple(shape), dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any) -> Self:
        return cls(np.from_dlpack(data))

    def numpy(self) -> Any:
        return self._contents

    def update_inplace(self, data: Any) -> None:
        self._contents[...] = data.numpy() if isinstance(data, OrtValue) else data

    def shape(self) -> list[int]:
        return list(self._contents.shape)

    def data_ptr(self) -> int:
        return int(self._contents.ctypes.data)

    def data_type(self) -> str:
        return tensor_type(self._contents.dtype)

    def element_type(self) -> int:
        return number_of(self._contents.dtype)

    def tensor_size_in_bytes(self) -> int:
        return int(self._contents.nbytes)

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._contents is not None

    def is_tensor(self) -> bool:
        return isinstance(self._contents, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._contents, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._contents, dtype, copy=copy)

    def __dlpack__(self, **request: Any) -> Any:
        return self._contents.__dlpack__(**request)

    def __dlpack_device__(self) -> Any:
        return self._contents.__dlpack_device__()


class IOBinding:
    """The inputs of a run, which are read when it starts, and the places for its outputs."""

    def __init__(self, session: Any) -> None:
        self._inputs: dict[str, Any] = {}
        self._places: dict[str, Any] = {}  # None where the run is to allocate.
        self._outputs: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _require_host(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._places[name] = ortvalue.numpy()

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] = (),
        buffer_ptr: int | None = None,
    ) -> None:
        _require_host(device_type)
        self._places[name] = (
            None if buffer_ptr is None else _array_at(buffer_ptr, element_type, shape)
        )

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [each.numpy().copy() for each in self._outputs]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._places.clear()
        self._outputs = []

    def synchronize_inputs(self) -> None:
        """Does nothing: a run is complete when it returns."""

    synchronize_outputs = synchronize_inputs

    def _deliver(self, results: list[Any]) -> None:
        pairs = list(zip(self._places.values(), results, strict=True))
        for name, (place, result) in zip(self._places, pairs, strict=True):
            if place is not None and (place.shape, place.dtype) != (result.shape, result.dtype):
                raise failure(
                    "InvalidArgument",
                    f'output "{name}" is {result.dtype}{list(result.shape)}, '
                    f"but is bound to {place.dtype}{list(place.shape)}",
                )
        for place, result in pairs:
            if place is not None:
                place[...] = result
        self._outputs = [OrtValue(result if place is None else place) for place, result in pairs]
