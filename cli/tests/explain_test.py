"""The profile, the picture and the warnings of the command."""

import json
import re

import pytest

from tests.cli.command import tenon

LAYERS = """tenon 1
fn layer(x) { x + tanh(x @ x) }
fn main(x: f32[n, n]) {
  y = exp(x) as "first"
%s
  sum(y) as "last"
}"""


@pytest.fixture
def layers(tmp_path):
    (tmp_path / "layers.tn").write_text(LAYERS % ("  y = layer(y)\n" * 12))
    return tmp_path / "layers.tn"


def test_the_profile_has_a_line_for_each_step_with_the_slowest_first(layers, tmp_path):
    trace = tmp_path / "trace.json"
    flags = ["--show", "profile", "--dim", "n=40", "--backend", "reference", "--trace", trace]
    steps = tenon("explain", layers, *flags).split("\n\n")[-1].splitlines()
    assert len(steps) == len(json.loads(trace.read_text())["traceEvents"]) == 38
    times = [float(line.split()[0]) for line in steps]
    assert times == sorted(times, reverse=True)
    assert any(
        line.endswith("exp on reference  first  (f32[40, 40]) -> (f32[40, 40])") for line in steps
    )


def test_the_picture_has_times_and_draws_repeated_layers_once(layers, tmp_path):
    picture = tmp_path / "graph.dot"
    tenon("explain", layers, "--show", "placement", "--backend", "reference", "--picture", picture)
    source = picture.read_text()
    assert re.search(r'label="12 times, \S+ ms in all"', source)
    assert len(re.findall(r'label="matmul on reference.* ms"', source)) == 1
    drawn = set(re.findall(r"^(\d+) \[", source, re.M))
    ends = {end for edge in re.findall(r"^(\d+) -> (\d+)$", source, re.M) for end in edge}
    assert ends == drawn


def test_a_model_that_cannot_run_on_made_up_inputs_is_drawn_without_times(tmp_path):
    (tmp_path / "p.tn").write_text("tenon 1\nfn main(x: f32[n]) { x[5] + 1 }")
    printed = tenon("explain", tmp_path / "p.tn", "--show", "read", "--picture", tmp_path / "p.dot")
    assert "the picture has no times" in printed
    assert "add on" in (tmp_path / "p.dot").read_text()


@pytest.mark.parametrize("command", [["check"], ["bench", "--seconds", "0"]])
def test_a_product_that_falls_back_is_warned_of(command, tmp_path):
    (tmp_path / "p.tn").write_text("tenon 1\nfn main(x: f32[1, 1, 1, 1, 1, 1, 2, 3, 3]) { x @ x }")
    assert re.search(r'warning: matmul .*"reference"', tenon(*command, tmp_path / "p.tn"))
    assert "warning" not in tenon(*command, tmp_path / "p.tn", "--backend", "reference")
