"""Tenon behind the interface of ONNX's own test runner: `BackendTest(tenon.onnx_backend)`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import BackendRep

import tenon

__all__ = ["prepare", "run_model", "supports_device"]


def _to_numpy(value: Any) -> Any:
    if isinstance(value, list):
        return [_to_numpy(each) for each in value]
    return None if value is None else np.asarray(value)


class _Prepared(BackendRep):
    def __init__(self, model: tenon.Model) -> None:
        self._session = model.session()

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        model = self._session.model
        if not isinstance(inputs, Mapping):
            values = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
            takes_all = len(values) == len(model.inputs)
            names = [port.name for port in model.inputs if takes_all or not port.has_default]
            inputs = dict(zip(names, values, strict=False))
        outputs = self._session.run(inputs)
        return tuple(_to_numpy(outputs[port.name]) for port in model.outputs)


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def prepare(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
    """Compiles a model, with the options of `tenon.load`. The runner's tolerances are ignored."""
    taken = {name: value for name, value in options.items() if name not in ("rtol", "atol")}
    return _Prepared(tenon.load_from_memory(model.SerializeToString(), **taken))


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any
) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)
