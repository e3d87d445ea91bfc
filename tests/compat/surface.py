"""What is public, as sorted lines. `bazel run //tests/compat:record` writes them to surface.txt."""

import hashlib
import inspect
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import tenon
import tenon.onnx_backend
import tenon.onnxruntime
import tenon.text
from tenon._models import Options

from tests.cli.command import PREFIX
from tests.cli.command import tenon as command
from tests.compat.binary_interface import layouts, symbols
from tests.compat.declarations import declarations

Libraries = dict[str, tuple[str, str]]

RECORD = Path("tests/compat/surface.txt")
# A line for each version that a library has had, with a digest of its code at that time.
VERSIONED = Path("tests/compat/versions.txt")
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


def words(header: str) -> Iterator[str]:
    """Each operation of the vocabulary, with its operands and its attributes."""
    for name, operands, attributes in re.findall(r'\{"(\w+)",\s*"(.*?)",\s*"(.*?)",', header):
        yield f"word {name}({operands}) {attributes}".rstrip()


def names() -> Iterator[str]:
    """None of these may ever go."""
    for module in (
        tenon,
        tenon.numpy,
        tenon.nn,
        tenon.random,
        tenon.ffi,
        tenon.onnx_backend,
        tenon.onnxruntime,
        tenon.text,
    ):
        for name in module.__all__:
            yield from _describe(f"{module.__name__}.{name}", getattr(module, name))
    yield from _describe("tenon.jit()", type(tenon.jit(len)))
    yield from (f"option {name}" for name in Options.__annotations__)
    yield from (f"c++ {line}" for line in declarations(PREFIX / "include"))
    yield from layouts(PREFIX / "include")
    yield from symbols(PREFIX / "lib/libtenon.so.1")
    yield from words((PREFIX / "include/tenon/plugins/vocabulary.h").read_text())
    for each in COMMANDS:
        yield from (
            f"flag {each} {flag}"
            for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", command(*each.split(), "--help"))
        )
    for name in tenon.ffi.load_module(Path(tenon.__file__).parent / "lib/libtenon.so"):
        if name[0] != "_":
            yield f"packed {name}"


def _digest(texts: Iterable[str]) -> str:
    code = re.sub(r"//[^\n]*|/\*.*?\*/|\s", "", "".join(texts), flags=re.S)
    return hashlib.sha256(code.encode()).hexdigest()[:16]


def plugin_abi(header: str) -> tuple[str, str]:
    """Its version, and a digest of its structs and enumerations."""
    version = ".".join(re.findall(r"#define TENON_ABI_M..OR (\d+)", header))
    return version, _digest([re.sub(r"(?m)^#.*", "", header)])


def libraries() -> Libraries:
    """For each, its version and a digest of its headers without their comments and layout."""
    found = {"abi": plugin_abi((PREFIX / "include/tenon/plugins/abi.h").read_text())}
    for folder in sorted((PREFIX / "include/tenon").glob("*/")):
        version = re.findall(r'_VERSION "(.*)"', (folder / "version.h").read_text())[0]
        headers = (path for path in sorted(folder.rglob("*.h")) if path.name != "version.h")
        found[folder.name] = version, _digest(path.read_text() for path in headers)
    return found


def code_digests() -> dict[str, str]:
    """Of all the code of each library that can be taken alone."""
    return {
        name: _digest(
            path.read_text()
            for part in ("include", "src")
            for path in sorted(Path(name, part).rglob("*.*"))
        )
        for name in ("abstract", "effects", "ffi", "plugins")
    }


def idle_moves(old: Libraries, new: Libraries, code: dict[str, str], when_set: str) -> list[str]:
    """Versions that have moved though their libraries have not. `when_set` is VERSIONED's text."""
    return [
        f"{name} has not changed since {old[name][0]}, so its VERSION must not"
        for name, digest in code.items()
        if new[name][0] != old[name][0] and f"{name} {old[name][0]} {digest}" in when_set
    ]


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

    # A type that grows gets a new tag, and the functions that took the old one stay as symbols.
    def is_retagged(line: str) -> bool:
        tag = re.search(r"^layout \S*(\[\w+\])", line)
        return tag is not None and not any(tag[1] in each for each in new[0])

    # An argument may gain a default.
    kept = new[0] | {re.sub(r"^(python [^=]*)=.*", r"\1)", line) for line in new[0]}
    gone = {line for line in old[0] - kept if not is_retagged(line)}
    return [f"this was public, and has gone: {line}" for line in sorted(gone)] + [
        f"the headers of {name} have changed, so raise its version"
        for name, (version, digest) in old[1].items()
        if new[1][name][1] != digest and number(new[1][name][0]) <= number(version)
    ]


if __name__ == "__main__":
    record = os.environ["BUILD_WORKSPACE_DIRECTORY"] / RECORD
    present = set(names()), libraries()
    before, code = recorded(record), code_digests()
    history = os.environ["BUILD_WORKSPACE_DIRECTORY"] / VERSIONED
    when_set = history.read_text()
    if problems := breaks(before, present) + idle_moves(before[1], present[1], code, when_set):
        raise SystemExit("\n".join(problems))
    versions = {f"library {name} {' '.join(rest)}" for name, rest in present[1].items()}
    # The old spelling of an argument that has gained a default stays.
    lines = present[0] | versions | {line for line in before[0] if line.startswith("python ")}
    record.write_text("".join(f"{line}\n" for line in sorted(lines)))
    starts = {name: f"{name} {present[1][name][0]} " for name in code}
    added = [f"{start}{code[name]}\n" for name, start in starts.items() if start not in when_set]
    history.write_text(when_set + "".join(added))
