"""Execution providers, which stand for Tenon's backends."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

from tenon._errors import Error
from tenon._models import Options, load_from_memory

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

Providers = dict[str, dict[str, str]]


@functools.cache
def _has_cuda() -> bool:
    try:
        load_from_memory("tenon 1\nfn main(x: f32[]) { x }", backend="cuda")
    except Error:
        return False
    return True


def get_all_providers() -> list[str]:
    """The providers that Tenon has, best first."""
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    """Those of them that this machine can run."""
    return [CUDA, CPU] if _has_cuda() else [CPU]


def get_device() -> str:
    """The kind of the best provider: "GPU" or "CPU"."""
    return "GPU" if _has_cuda() else "CPU"


def choose(providers: Sequence[Any] | None, options: Sequence[Any] | None) -> Providers:
    """As in ONNX Runtime, one that is not there is skipped with a warning, and the CPU is last."""
    chosen: Providers = {}
    for given, own in zip(providers or [], options or [{}] * len(providers or []), strict=True):
        name, settings = (given, own) if isinstance(given, str) else given
        if name == CPU or (name == CUDA and _has_cuda()):
            chosen.setdefault(name, {key: str(value) for key, value in (settings or {}).items()})
        else:
            warnings.warn(f"the provider {name} is not available, and is skipped", stacklevel=4)
    return chosen | {CPU: chosen.get(CPU, {})}


def load_options(chosen: Providers) -> Options:
    if next(iter(chosen)) == CPU:
        return Options(backend="cpu")
    precision = "tf32" if chosen[CUDA].get("use_tf32") in ("1", "True") else "f32"
    return Options(backend=f"cuda:{chosen[CUDA].get('device_id', 0)}", precision=precision)
