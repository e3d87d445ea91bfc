"""What a release has promised. These files and expectations are added to, and never changed."""

import re
from pathlib import Path

import numpy as np
import pytest
import tenon

from tests.cli.command import PREFIX
from tests.cli.command import tenon as command
from tests.compat import surface

HERE = Path("tests/compat")


def test_nothing_public_has_gone_and_all_that_is_new_is_recorded():
    recorded, present = (
        surface.recorded(surface.RECORD),
        (set(surface.names()), surface.libraries()),
    )
    assert surface.breaks(recorded, present) == []
    assert present[0] <= recorded[0] and present[1] == recorded[1], "run //tests/compat:record"


def test_a_lost_name_and_a_change_under_the_same_version_are_breaks():
    old = {"a"}, {"ffi": ("1.9.0", "x")}
    assert surface.breaks(old, ({"a", "b"}, {"ffi": ("1.10.0", "y")})) == []
    assert len(surface.breaks(old, ({"b"}, {"ffi": ("1.9.0", "y")}))) == 2


def structs(path):
    code = re.sub(r"//[^\n]*|/\*.*?\*/", "", path.read_text(), flags=re.S)
    bodies = re.findall(r"^(?:typedef )?(?:struct|union) (\w+) \{(.*?)^\}", code, re.S | re.M)
    return {name: "".join(body.split()) for name, body in bodies}, set(
        re.findall(r"(TENON_\w+) = (-?\d+)", code)
    )


@pytest.mark.parametrize("header", ["tenon/plugins/abi.h", "tenon/ffi/c_api.h"])
def test_the_c_structs_have_only_grown_at_their_ends(header):
    (old, old_constants), (new, new_constants) = (
        structs(HERE / "v1" / header),
        structs(PREFIX / "include" / header),
    )
    assert len(old) > 10 and old_constants <= new_constants
    for name, fields in old.items():
        assert (
            new[name].startswith(fields)
            if fields.startswith("size_tstruct_size;")
            else new[name] == fields
        )


@pytest.mark.parametrize("shape", ["same", "shorter", "longer", "major"])
def test_a_plugin_of_abi_one_runs_whatever_its_size_and_another_major_version_is_refused(
    shape, tmp_path
):
    (tmp_path / "p.tn").write_text("tenon 1\nfn main(x: f32[1] = 0) { sin(x) + 1 }")
    arguments, env = (
        ["run", tmp_path / "p.tn", "--plugin-path", HERE / "libold_plugin.so"],
        {"SHAPE": shape},
    )
    if shape != "major":
        assert "[43]" in command(*arguments, "--backend", "old", env=env)
        return
    assert re.search(
        r"ABI 2\.0.*ABI 1\.", command(*arguments, "--backend", "old", env=env, status=1)
    )
    assert "[1]" in command(*arguments, env=env)


@pytest.mark.parametrize("program", ["program.tn", "printed.tn"])
def test_a_program_and_a_saved_state_of_format_one_open_whole(program):
    outputs = tenon.load(HERE / program).session(HERE / "state.safetensors").run({"x": [3]})
    assert {name: each.tolist() for name, each in outputs.items()} == {
        "total": 4 + 16 + 36,
        "slopes": [6],
        "calls": 2,
    }


def test_a_program_with_the_operations_of_1_1_opens_whole():
    outputs = tenon.load(HERE / "layers_1_1.tn").session().run({"x": [[1, -1, 1, -1]]})
    assert {name: np.round(each.tolist(), 3).tolist() for name, each in outputs.items()} == {
        "largest": [[3, 1]],
        "where": [[2, 0]],
        "turned": [[-1, 1, 1, -1]],
        "normal": [[[1], [-1], [1], [-1]]],
    }


def test_a_narrow_cache_that_a_fork_of_1_1_saved_opens_whole():
    session = tenon.load(HERE / "decoder_1_1.tn").session(HERE / "state_1_1.safetensors")
    # The query is zero, so this is the mean of the 70 stored positions and the new one.
    mean = session.run({"x": [[[[140, 141]]]]})["y"]
    np.testing.assert_allclose(mean, [[[[70, 71]]]], rtol=1e-6)
