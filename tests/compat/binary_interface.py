"""The layouts of the types that cross between binaries, and libtenon's symbols, from libabigail."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

# The kit and `effects` are compiled into each program that uses them, so their types do not cross.
HEADERS = ["tenon/tenon.h", "tenon/plugins/abi.h"]
PRIVATE_SYMBOL = re.compile(r"8compiler|7effects|7formats|8internal|6packed|7plugins|7runtime")


def _corpus(library: Path, *flags: str) -> ElementTree.Element:
    command = ["abidw", "--no-show-locs", *flags, str(library)]
    return ElementTree.fromstring(subprocess.check_output(command))


def _is_recorded(name: str, declared: ElementTree.Element) -> bool:
    """Templates are not, since they are instantiated as the headers happen to need them."""
    is_plain = "<" not in name and "__anonymous" not in name
    return name.lower().startswith("tenon") and is_plain and "size-in-bits" in declared.attrib


def _types_in(scope: ElementTree.Element, prefix: str) -> Iterator[tuple[str, ElementTree.Element]]:
    for each in scope:
        name = prefix + each.get("name", "")
        if each.tag in ("abi-instr", "member-type"):
            yield from _types_in(each, prefix)
        elif each.tag == "namespace-decl" and name.startswith("tenon"):
            yield from _types_in(each, name + "::")
        elif each.tag in ("class-decl", "union-decl") and _is_recorded(name, each):
            yield name, each
            yield from _types_in(each, name + "::")


def layouts(include: Path) -> Iterator[str]:
    """A struct that starts with its size may grow, so only its members' places are recorded."""
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder, "probe.so")
        flags = "-std=c++20 -shared -fPIC -g -fno-eliminate-unused-debug-types -xc++ -"
        source = "".join(f"#include <{each}>\n" for each in HEADERS) + "void probe() {}"
        command = ["g++", *flags.split(), f"-I{include}", "-o", str(probe)]
        subprocess.run(command, input=source, text=True, check=True)
        corpus = _corpus(probe, "--load-all-types")
    text = "".join(path.read_text() for path in include.glob("tenon/sdk/*.h"))
    tags = {name: tag for tag, name in re.findall(r'abi_tag\("(\w+)"\)\]\] (\w+)', text)}
    for name, declared in _types_in(corpus, ""):
        if tag := tags.get(name.removeprefix("tenon::")):
            name += f"[{tag}]"
        members = {
            member[0].get("name", ""): int(member.get("layout-offset-in-bits", 0)) // 8
            for member in declared.findall("data-member")
            if member.get("static") != "yes"
        }
        is_detail = "::detail::" in name and not name.startswith("tenon::detail::")
        if is_detail or not members:
            continue
        if "struct_size" not in members:
            yield f"layout {name} has {int(declared.attrib['size-in-bits']) // 8} bytes"
        yield from (f"layout {name}.{member} at {place}" for member, place in members.items())


def symbols(library: Path) -> Iterator[str]:
    corpus = _corpus(library)
    yield f"soname {corpus.get('soname')}"
    for symbol in corpus.iter("elf-symbol"):
        name = symbol.attrib["name"]
        if symbol.get("binding") == "global-binding" and not PRIVATE_SYMBOL.search(name):
            yield f"symbol {name}"
