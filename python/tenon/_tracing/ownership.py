"""Which code is the user's, and so is followed into, and which is a library's."""

import argparse
import enum
import os
import site
import sys
import sysconfig
import types

from tenon._context import PACKAGE

_LIBRARIES = tuple(
    os.path.join(folder, "")
    for folder in (
        sysconfig.get_path("stdlib"),
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
)
_PLAIN_BASES = (object, types.SimpleNamespace, argparse.Namespace, *argparse.Namespace.__mro__)
_ANNOTATING_MODULES = ("abc", "collections.abc", "typing")


def _is_native(cls: type) -> bool:
    """Whether C code makes its instances, which then hold more than their attributes."""
    own = vars(cls)
    return isinstance(own.get("__new__"), types.BuiltinFunctionType) or isinstance(
        own.get("__init__"), types.WrapperDescriptorType
    )


class Ownership:
    """All but installed packages is the user's, and so is the first function's own package."""

    def __init__(self) -> None:
        self._home: str | None = None

    def owns_module(self, name: str | None) -> bool:
        package = (name or "").partition(".")[0]
        if package == self._home or package == "__main__":
            return True
        if package in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(name or ""), "__file__", None) or ""
        return not file.startswith((PACKAGE, *_LIBRARIES))

    def owns_function(self, function: types.FunctionType) -> bool:
        if function.__code__.co_filename.startswith(PACKAGE):
            return False
        name = function.__globals__.get("__name__") or ""
        if self._home is None:
            self._home = name.partition(".")[0]
        return self.owns_module(name)

    def owns_class(self, cls: type) -> bool:
        """Whether an instance is nothing but its attributes."""
        return (
            cls is not object
            and not issubclass(cls, enum.Enum)
            and all(
                base in _PLAIN_BASES
                or base.__module__ in _ANNOTATING_MODULES
                or (self.owns_module(base.__module__) and not _is_native(base))
                for base in cls.__mro__
            )
        )
