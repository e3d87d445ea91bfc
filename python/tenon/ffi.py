"""Packed functions from Python. A Python callable that is passed to one becomes one itself."""

import os as _os

from tenon import _bridge
from tenon._bridge import Function

__all__ = ["Function", "load_module"]


def load_module(path: str | _os.PathLike[str]) -> dict[str, Function]:
    """The functions that a shared library exports with TENON_EXPORT, by name."""
    return _bridge.load_module(_os.path.abspath(path))
