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
import tenon.text
from tenon._models import Options

from tests.cli.command import PREFIX
from tests.cli.command import tenon as command
from tests.compat.declarations import declarations

Libraries = dict[str, tuple[str, str]]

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
    for module in (tenon, tenon.numpy, tenon.nn, tenon.ffi, tenon.onnx_backend, tenon.text):
        for name in module.__all__:
            yield from _describe(f"{module.__name__}.{name}", getattr(module, name))
    yield from _describe("tenon.jit()", type(tenon.jit(len)))
    yield from (f"option {name}" for name in Options.__annotations__)
    yield from (f"c++ {line}" for line in declarations(PREFIX / "include"))
    for each in COMMANDS:
        yield from (
            f"flag {each} {flag}"
            for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", command(*each.split(), "--help"))
        )
    for name in tenon.ffi.load_module(Path(tenon.__file__).parent / "lib/libtenon.so"):
        if name[0] != "_":
            yield f"packed {name}"


def libraries() -> Libraries:
    """For each, its version and a digest of its headers without their comments and layout."""
    found = {}
    for folder in sorted((PREFIX / "include/tenon").glob("*/")):
        version = re.findall(r'_VERSION "(.*)"', (folder / "version.h").read_text())[0]
        headers = (path for path in sorted(folder.rglob("*.h")) if path.name != "version.h")
        code = re.sub(
            r"//[^\n]*|/\*.*?\*/|\s", "", "".join(path.read_text() for path in headers), flags=re.S
        )
        found[folder.name] = version, hashlib.sha256(code.encode()).hexdigest()[:16]
    return found


def recorded(path: Path) -> tuple[set[str], Libraries]:
    lines = path.read_text().splitlines()
    rows = [line.split()[1:] for line in lines if line.startswith("library ")]
    return (
        {line for line in lines if not line.startswith("library ")},
        {name: (version, digest) for name, version, digest in rows},
    )


def breaks(old: tuple[set[str], Libraries], new: tuple[set[str], Libraries]) -> list[str]:
    """Why the new surface cannot follow the old one."""

    def number(version: str) -> list[int]:
        return [int(part) for part in version.split(".")]

    return [f"this was public, and has gone: {line}" for line in sorted(old[0] - new[0])] + [
        f"the headers of {name} have changed, so raise its VERSION"
        for name, (version, digest) in old[1].items()
        if new[1][name][1] != digest and number(new[1][name][0]) <= number(version)
    ]


if __name__ == "__main__":
    record = os.environ["BUILD_WORKSPACE_DIRECTORY"] / RECORD
    present = set(names()), libraries()
    if problems := breaks(recorded(record), present):
        raise SystemExit("\n".join(problems))
    versions = {f"library {name} {' '.join(rest)}" for name, rest in present[1].items()}
    record.write_text("".join(f"{line}\n" for line in sorted(present[0] | versions)))
