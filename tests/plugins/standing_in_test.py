"""When a backend cannot be opened or fails to compile, the next one stands in, unless it was named."""

from pathlib import Path

import numpy as np
import pytest
import tenon

PROGRAM = "tenon 1\nfn main(x: f32[n]) { softmax(-x, axis=0) }"
PLUGINS = [Path("tests/plugins/libunwilling.so").absolute()]


def placed(model):
    rows = model.session().profile({"x": [1, 2]})
    return {name: row.backend for row in rows for name in row.operations}


def test_a_device_that_cannot_be_opened_is_left_out_with_a_warning(monkeypatch):
    monkeypatch.setenv("FAULT", "is_busy")
    with pytest.warns(UserWarning, match='"unwilling" is left out.*the device is busy'):
        model = tenon.load_from_memory(PROGRAM, plugin_paths=PLUGINS)
    assert placed(model) == {"neg": "cpu", "softmax": "cpu"}


def test_only_the_region_that_fails_to_compile_goes_to_the_next_backend():
    with pytest.warns(UserWarning, match='"unwilling" leaves to others.*out of registers'):
        model = tenon.load_from_memory(PROGRAM, plugin_paths=PLUGINS)
    assert placed(model) == {"neg": "unwilling", "softmax": "cpu"}
    [chances] = model.session().run({"x": [0, np.log(3)]}).values()
    np.testing.assert_allclose(chances, [0.75, 0.25], rtol=1e-6)


@pytest.mark.parametrize(("fault", "message"), [("is_busy", "is busy"), ("", "out of registers")])
def test_nothing_stands_in_for_a_backend_that_was_named(fault, message, monkeypatch):
    monkeypatch.setenv("FAULT", fault)
    with pytest.raises(tenon.Error, match=message):
        tenon.load_from_memory(PROGRAM, plugin_paths=PLUGINS, backend="unwilling")


def test_jit_warns_once_on_standard_error(monkeypatch, capfd):
    monkeypatch.setenv("FAULT", "is_busy")
    negate = tenon.jit(lambda x: -x, plugin_paths=PLUGINS)
    assert [negate(np.ones(shape, "f")).tolist() for shape in [(), (1,)]] == [-1, [-1]]
    assert capfd.readouterr().err.count("the device is busy") == 1
