"""What is public, as sorted lines. `bazel run //tests/compat:record` writes them to surface.txt."""

import hashlib
import inspect
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tenon
import tenon.onnx_backend

from tests.cli.command import PREFIX
from tests.cli.command import tenon as command

RECORD = Path("tests/compat/surface.txt")
COMMANDS = ["run", "bench", "check", "explain", "plugins list", "plugins new", "plugins check"]


def _describe(name: str, value: Any) -> Iterator[str]:
    yield f"python {name}"
    if inspect.isclass(value):
        own = {
            key
            for base in value.__mro__
            if base.__module__.startswith("tenon")
            for key in vars(base)
        }
        for member in sorted(
            key for key in own | set(getattr(value, "__annotations__", ())) if key[0] != "_"
        ):
            yield from _describe(f"{name}.{member}", getattr(value, member, None))
    elif inspect.isfunction(value) and value.__name__ != "<lambda>":
        for place, each in enumerate(inspect.signature(value).parameters.values()):
            position = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f"{place} "
            yield f"python {name}({position}{each.replace(annotation=each.empty)})"


def names() -> Iterator[str]:
    """None of these may ever go."""
    for module in (tenon, tenon.numpy, tenon.nn, tenon.ffi, tenon.onnx_backend):
        for name in module.__all__:
            yield from _describe(f"{module.__name__}.{name}", getattr(module, name))
    for each in COMMANDS:
        yield from (
            f"flag {each} {flag}"
            for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", command(*each.split(), "--help"))
        )
    for name in tenon.ffi.load_module(Path(tenon.__file__).parent / "lib/libtenon.so"):
        if name[0] != "_":
            yield f"packed {name}"


def libraries() -> dict[str, tuple[str, str]]:
    """For each, its version and a digest of its headers without their comments and layout."""
    found = {}
    for folder in sorted((PREFIX / "include/tenon").glob("*/")):
        version = re.findall(r'_VERSION "(.*)"', (folder / "version.h").read_text())[0]
        headers = (path for path in sorted(folder.glob("*.h")) if path.name != "version.h")
        code = re.sub(
            r"//[^\n]*|/\*.*?\*/|\s", "", "".join(path.read_text() for path in headers), flags=re.S
        )
        found[folder.name] = version, hashlib.sha256(code.encode()).hexdigest()[:16]
    return found


if __name__ == "__main__":
    lines = {
        *names(),
        *(f"library {name} {version} {digest}" for name, (version, digest) in libraries().items()),
    }
    (os.environ["BUILD_WORKSPACE_DIRECTORY"] / RECORD).write_text(
        "".join(f"{line}\n" for line in sorted(lines))
    )
