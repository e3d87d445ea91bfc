"""Writes the API reference into a folder, from the package's docstrings and the public headers."""

import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MODULES = ["", ".numpy", ".nn", ".random", ".text", ".onnxruntime", ".onnx_backend", ".ffi"]
LIBRARIES = ["sdk", "abstract", "effects", "ffi", "plugins"]

# What a reader of a header can skip.
PRIVATE = [
    r"^namespace (?:[\w:]+::)?(?:detail|internal) \{.*?^\}  // namespace[^\n]*",
    r"^ private:.*?(?=^\};)",
    r"^(?:#\s*(?:pragma|include|ifndef|ifdef|endif)|namespace [\w:]+ \{|\}  // namespace)[^\n]*",
]


def prose(docstring: str) -> str:
    """The indented entries under a heading such as "Options:" become a list."""
    return re.sub(r"(?m)^  ([\w, ]+):", r"\n- `\1`:", docstring.replace("<", "&lt;"))


def signature(name: str, function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"```python\n{name}{inspect.Signature(plain)}\n```"


def describe(name: str, value: Any, depth: int = 2) -> Iterator[str]:
    yield f"{'#' * depth} `{name}`"
    if inspect.isfunction(value):
        yield signature(name, value)
    if callable(value) or isinstance(value, property):
        yield prose(inspect.cleandoc(value.__doc__ or ""))
    if not (inspect.isclass(value) and value.__module__.startswith("tenon")):
        return
    if inspect.isfunction(constructor := vars(value).get("__init__")):
        yield signature(name, constructor)
    if fields := [f"`{each}`" for each in getattr(value, "__annotations__", ()) if each[0] != "_"]:
        yield f"Fields: {', '.join(fields)}."
    for member, each in inspect.getmembers(value):
        if member[0] != "_" and (inspect.isfunction(each) or isinstance(each, property)):
            yield from describe(f"{name}.{member}", each, depth + 1)


def module_page(name: str) -> Iterator[str]:
    module = importlib.import_module(name)
    yield from (f"# {name}", prose(module.__doc__ or ""))
    for member in module.__all__:
        yield from describe(member, getattr(module, member))


def library_page(library: str) -> Iterator[str]:
    yield f"# The headers of {library}"
    root = Path(library, "include")
    for header in sorted(root.rglob("*.h")):
        text = header.read_text()
        for pattern in PRIVATE:
            text = re.sub(pattern, "", text, flags=re.M | re.S)
        code = re.sub(r"\n{3,}", "\n\n", text).strip()
        if code and not {"detail", "internal"} & set(header.parts):
            yield from (f"## `{header.relative_to(root)}`", f"```cpp\n{code}\n```")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    pages = {f"tenon{each}": module_page(f"tenon{each}") for each in MODULES}
    for title, parts in (pages | {each: library_page(each) for each in LIBRARIES}).items():
        (folder / f"{title}.md").write_text("\n\n".join(parts) + "\n")
