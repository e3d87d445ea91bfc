"""Text in, text out: each pattern fires where it should, and nowhere else."""

import re

import pytest

from compiler.passes.tests.programs import FIRING, NEAR_MISSES
from tests.cli.command import tenon


@pytest.fixture
def optimised(tmp_path):
    def show(text, *flags):
        (tmp_path / "p.tn").write_text(text)
        return tenon("explain", tmp_path / "p.tn", "--show", "optimised", *flags)

    return show


def operations(text):
    return re.findall(r"^ +\w+: [^=]+ = (\w+)\(", text, re.MULTILINE)


@pytest.mark.parametrize("name", [*FIRING, *NEAR_MISSES])
def test_what_is_left_of(name, optimised):
    program = (FIRING | NEAR_MISSES)[name]
    text = optimised(program.text)
    found, wanted = operations(text), program.operations.split()
    if wanted[0] == "...":
        wanted = wanted[1:]
        found = found[len(found) - len(wanted) :]
    assert found == wanted, text
    assert not set(program.lacks.split()) & set(operations(text)), text
    assert program.says in text


@pytest.mark.parametrize("name", FIRING)
def test_nothing_fires_with_the_optimiser_off(name, optimised):
    text = FIRING[name].text
    assert operations(optimised(text, "--no-optimise")) != operations(optimised(text))


LOOP = "tenon 1\nfn main(x: f32[n]) {{ scan(fn(v, _) {{ {}, () }}, x, length=n)[0] }}"


def test_a_tiny_loop_is_unrolled(optimised):
    assert operations(optimised(LOOP.format("sin(v)"))).count("sin") == 9


def test_a_loop_that_is_not_elementwise_stays_rolled(optimised):
    assert operations(optimised(LOOP.format("cumsum(v, axis=0)"))).count("cumsum") == 1


def test_a_directive_leaves_nothing_behind(optimised):
    text = "tenon 1\nfn main(x: f32[n]) { sin(stop_gradient(x)) }"
    assert operations(optimised(text, "--no-optimise")) == ["sin"]
