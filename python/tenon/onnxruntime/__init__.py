"""The part of ONNX Runtime's Python API that libraries use, on Tenon.

    import tenon.onnxruntime as ort

or, for code that you do not want to change, call `install()` before it imports `onnxruntime`.
"""

from tenon.onnxruntime._binding import IOBinding, OrtValue
from tenon.onnxruntime._install import API_VERSION as _API_VERSION
from tenon.onnxruntime._install import install
from tenon.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_seed,
)
from tenon.onnxruntime._providers import get_all_providers, get_available_providers, get_device
from tenon.onnxruntime._session import InferenceSession, ModelMetadata, NodeArg

__version__ = _API_VERSION
# fmt: off
__all__ = [
    "ExecutionMode", "ExecutionOrder", "GraphOptimizationLevel", "IOBinding", "InferenceSession",
    "ModelMetadata", "NodeArg", "OrtValue", "RunOptions", "SessionOptions",
    "disable_telemetry_events", "get_all_providers", "get_available_providers", "get_device",
    "install", "preload_dlls", "set_default_logger_severity", "set_default_logger_verbosity",
    "set_seed",
]
# fmt: on


def set_default_logger_severity(level: int) -> None:
    """Does nothing: Tenon's warnings are Python's own."""


def set_default_logger_verbosity(level: int) -> None:
    """Does nothing: Tenon's warnings are Python's own."""


def disable_telemetry_events() -> None:
    """Does nothing: Tenon sends none."""


def preload_dlls(*args: object, **kwargs: object) -> None:
    """Does nothing: the backend `cuda` finds NVIDIA's libraries itself."""
