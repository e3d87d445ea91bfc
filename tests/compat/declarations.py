"""The public declarations of the installed C and C++ headers, as Clang reads them."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Node = dict[str, Any]

PRIVATE = re.compile(r"detail|internal|tenon_detail_\w+")
FUNCTIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXConversionDecl"}
TEMPLATES = {
    "FunctionTemplateDecl",
    "ClassTemplateDecl",
    "VarTemplateDecl",
    "TypeAliasTemplateDecl",
}


def _parse(include: Path, headers: list[Path]) -> Iterator[Node]:
    command = (
        "clang++ -std=c++20 -fsyntax-only -Xclang -ast-dump=json -Xclang -ast-dump-filter=tenon"
    )
    dump = subprocess.run(
        [*command.split(), f"-I{include}", "-xc++", "-"],
        input="".join(f"#include <{each.relative_to(include)}>\n" for each in headers),
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout
    return map(json.loads, re.split(r"(?m)(?<=^\})\s*(?=^\{)", dump))


def _members(node: Node, scope: str) -> Iterator[str]:
    """Fields and enumerators have their positions, on which initialisers and values depend."""
    is_public, position = node.get("tagUsed") != "class", 0
    for member in node.get("inner", []):
        if member["kind"] == "AccessSpecDecl":
            is_public = member["access"] == "public"
        elif is_public and member["kind"] in ("FieldDecl", "EnumConstantDecl"):
            yield f"{scope}{member.get('name', '')}: {member['type']['qualType']}, at {position}"
            position += 1
        elif is_public or member["kind"] == "FriendDecl":
            yield from _declared(member, scope)


def _declared(node: Node, scope: str) -> Iterator[str]:
    kind, name, inner = node["kind"], node.get("name", ""), node.get("inner", [])
    is_members_body = "parentDeclContextId" in node and kind != "FunctionDecl"
    if node.get("isImplicit") or PRIVATE.fullmatch(name) or is_members_body:
        return
    if kind in ("NamespaceDecl", "EnumDecl") or node.get("completeDefinition"):
        if kind in ("NamespaceDecl", "EnumDecl", "CXXRecordDecl"):
            yield scope + name
            yield from _members(node, f"{scope}{name}::")
    elif kind in TEMPLATES:  # The pattern comes before its instantiations.
        yield from _declared(next(each for each in inner if each.get("name") == name), scope)
    elif kind == "FriendDecl":
        for each in inner:
            if each.get("name", "").startswith("operator"):
                yield from _declared(each, scope)
    elif kind in FUNCTIONS:
        defaults = sum("init" in each for each in inner if each["kind"] == "ParmVarDecl")
        if not node.get("explicitlyDeleted"):
            suffix = f", {defaults} optional" if defaults else ""
            signature = node["type"]["qualType"]
            if "explicitlyDefaulted" in node:  # Clang adds noexcept only once something uses it.
                yield f"{scope}{name}: {signature.partition(' noexcept')[0]}{suffix}"
            yield f"{scope}{name}: {signature}{suffix}"
    elif kind in ("VarDecl", "TypeAliasDecl", "TypedefDecl", "ConceptDecl", "UsingDecl"):
        yield scope + name.rpartition("::")[2]


def declarations(include: Path) -> Iterator[str]:
    headers = sorted(include.glob("tenon/*/*.h"))
    for node in _parse(include, headers):
        if node["name"].startswith("tenon"):
            yield from _declared(node, "")
    for header in headers:
        yield from re.findall(r"(?m)^#define (TENON_(?!DETAIL)\w+(?<!_H_))\b", header.read_text())
