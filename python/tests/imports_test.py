"""The package's modules form layers. Imports inside functions, or only for types, count too."""

import ast
import graphlib
from pathlib import Path

import tenon

ROOT = Path(tenon.__file__).parent
SOURCES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (*ROOT.rglob("*.py"), ROOT / "_bridge.pyi")
}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            members = (f"{node.module}.{each.name}" for each in node.names)
            yield from (name if name in SOURCES else node.module for name in members)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(
            ("import_module", "__import__")
        ):
            yield ast.literal_eval(node.args[0])


IMPORTS = {name: set(imported_by(path)) & SOURCES.keys() for name, path in SOURCES.items()}


def test_no_imports_go_round_in_a_circle():
    order = list(graphlib.TopologicalSorter(IMPORTS).static_order())
    assert (
        order.index("tenon._arrays") < order.index("tenon._tracing.tracer") < order.index("tenon")
    )


def test_only_the_package_itself_imports_the_tracer():
    def is_tracing(name):
        return name.startswith("tenon._tracing")

    users = {name for name, imports in IMPORTS.items() if any(map(is_tracing, imports))}
    assert {name for name in users if not is_tracing(name)} == {"tenon"}
