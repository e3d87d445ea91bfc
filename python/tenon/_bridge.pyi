from collections.abc import Callable
from typing import Any, Self

class Object:
    """Holds one packed value."""

    def __new__(cls, value: Any, /) -> Self: ...

class Function(Object):
    def __call__(self, *arguments: Any) -> Any: ...

def configure(
    classes: dict[str, type],
    coerce: Callable[[Any], Any],
    make_error: Callable[[str, str], BaseException],
    /,
) -> None: ...
def load_module(path: str, /) -> dict[str, Function]: ...
def native_function(library: str, declaration: str, /) -> Function: ...
def layout(tensor: Any, /) -> tuple[str, list[int], list[int], int, bool]:
    """The dtype, the shape, the strides in elements, the address, and whether it is read-only."""

def from_capsule(capsule: object, /) -> Any: ...
def to_capsule(tensor: Any, is_versioned: bool, is_shared: bool, /) -> object: ...
