"""Answers `import onnxruntime`."""

import importlib.machinery
import importlib.metadata
import importlib.util
import sys
from collections.abc import Iterator
from typing import Any

from tenon.onnxruntime import _failures
from tenon.onnxruntime._types import TypeHelper

# Of ONNX Runtime, whose interface this follows.
API_VERSION = "1.32.0"


class _Distribution(importlib.metadata.Distribution):
    """For libraries that ask whether the package is installed, and at what version."""

    def read_text(self, filename: str) -> str | None:
        text = f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {API_VERSION}\n"
        return text if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        raise FileNotFoundError(path)


class _DistributionFinder(importlib.metadata.DistributionFinder):
    def find_spec(self, *request: Any) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[_Distribution]:
        if getattr(context, "name", None) == "onnxruntime":
            yield _Distribution()


def _add_module(name: str, members: dict[str, Any], folders: list[str]) -> None:
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = folders
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(module).update(members)
    parent, _, own = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], own, module)


def install() -> None:
    """Makes `import onnxruntime` give this package, from now on and in this process.

    If the real one is installed, its tools, such as `onnxruntime.quantization`, can still be
    imported. A module that has already imported the real one keeps it.
    """
    ours = vars(sys.modules["tenon.onnxruntime"])
    members = {name: ours[name] for name in [*ours["__all__"], "__version__"]}
    real = importlib.machinery.PathFinder.find_spec("onnxruntime")
    folders = list(real.submodule_search_locations or []) if real and real.origin else []
    _add_module("onnxruntime", members, folders)
    if folders:
        return
    _add_module("onnxruntime.capi", {}, [])
    _add_module(_failures.MODULE, members | _failures.CLASSES, [])
    _add_module("onnxruntime.capi.onnxruntime_inference_collection", members, [])
    _add_module("onnxruntime.transformers", {}, [])
    _add_module("onnxruntime.transformers.io_binding_helper", {"TypeHelper": TypeHelper}, [])
    if not any(isinstance(finder, _DistributionFinder) for finder in sys.meta_path):
        sys.meta_path.append(_DistributionFinder())
