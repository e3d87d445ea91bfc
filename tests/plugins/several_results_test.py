"""A composite of several results, top_k, through every stage."""

from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import tenon

from tests.cli.command import tenon as command

PLUGIN = Path("tests/plugins/libselection.so").absolute()
X = np.float32([[3, 9, 1, 9], [7, 2, 8, 5]])
BEST = [[[9, 9], [8, 7]], [[1, 3], [2, 0]]]


def program(body):
    return f"tenon 1\nfn main(x: f32[n, m]) {{ {body} }}"


def run(model):
    return [each.tolist() for each in model.session().run({"x": X}).values()]


@pytest.mark.parametrize("backend", ["reference", "cpu", "selection"])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("top_k(x, k=2)", BEST),
        ("top_k(x, k=m - 2)[0]", BEST[:1]),
        ("top_k(x, k=2)[1]", BEST[1:]),
        ("top_k(x, k=1, axis=0, largest=0)", [[[3, 2, 1, 5]], [[0, 1, 0, 1]]]),
        ("vmap(fn(row) { top_k(row, k=2) })(x)", BEST),
        (
            "grad(fn(v) { best, at = top_k(v, k=2)\n sum(best * at) })(x)",
            [[[0, 1, 0, 3], [0, 0, 2, 0]]],
        ),
        ("jvp(fn(v) { top_k(v, k=2)[0] }, x, x * 2)[1]", [[[18, 18], [16, 14]]]),
    ],
)
def test_both_results_are_right_whoever_computes_them(body, expected, backend):
    assert (
        run(tenon.load_from_memory(program(body), backend=backend, plugin_paths=[PLUGIN]))
        == expected
    )


def test_it_is_imported_and_saved_whole(tmp_path):
    imported = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float[n, m] x) => (best, at) <int64[1] k = {2}> { best, at = TopK(x, k) }""")
    tenon.load_from_memory(imported.SerializeToString()).save(tmp_path / "best.tn")
    assert "top_k(" in (tmp_path / "best.tn").read_text()
    assert run(tenon.load(tmp_path / "best.tn")) == BEST


def test_it_is_folded_when_its_operand_is_a_constant(tmp_path):
    model = tenon.load_from_memory(program("top_k([4.0, 6.0, 5.0], k=2)"))
    model.save(tmp_path / "folded.tn")
    assert not any(name in (tmp_path / "folded.tn").read_text() for name in ("top_k", "argsort"))
    assert run(model) == [[6, 5], [1, 2]]


def test_a_plugin_that_claims_it_gets_it_whole_and_others_get_its_parts():
    def steps(backend):
        model = tenon.load_from_memory(
            program("top_k(x, k=2)"), backend=backend, plugin_paths=[PLUGIN]
        )
        return {
            (row.backend, name)
            for row in model.session().profile({"x": X})
            for name in row.operations
        }

    assert steps("selection") == {("selection", "top_k")}
    assert {("reference", "argsort"), ("reference", "gather")} <= steps("reference")


def test_the_conformance_check_compares_every_result():
    check = ["plugins", "check", PLUGIN, "--only", "top_k"]
    assert "passed" in command(*check)
    assert "wrong" in command(*check, status=1, env={"FAULT": "reverses_ties"})
