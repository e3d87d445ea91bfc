"""Packed functions from Python. A Python callable that is passed to one becomes one itself."""

import importlib as _importlib
import importlib.util as _importlib_util
import os as _os

from tenon import _bridge
from tenon._bridge import Function

__all__ = ["Function", "load_module", "native_function"]


def load_module(path: str | _os.PathLike[str]) -> dict[str, Function]:
    """The functions, by name, that a shared library exports with TENON_EXPORT or for tvm-ffi."""
    try:
        return _bridge.load_module(_os.path.abspath(path))
    except OSError as error:
        # Such a module counts on the `tvm_ffi` package to have loaded the library that it needs.
        needs_tvm = "libtvm_ffi" in str(error) or "TVMFFI" in str(error)
        if not needs_tvm or not _importlib_util.find_spec("tvm_ffi"):
            raise
    _importlib.import_module("tvm_ffi")
    return _bridge.load_module(_os.path.abspath(path))


def native_function(library: str | _os.PathLike[str], declaration: str) -> Function:
    """A plain C function, from its prototype after any typedefs and structs that it needs.

    `library` is a path, or a name for the system's loader, such as "libm.so.6". The declaration is
    trusted. An array stands for a pointer to its elements, a dict for a struct, and a callable for
    a pointer to a function until the call returns. `int(pointer)` gives an address.
    """
    return _bridge.native_function(_os.fsdecode(library), declaration)
