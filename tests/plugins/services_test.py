"""What the host lends to backends and tells them: a cache on disk, constants and likely sizes."""

import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.numpy_helper
import onnx.parser
import pytest
import tenon

PANELS = {"plugin_paths": [Path("examples/backends/libpanels.so").absolute()], "backend": "panels"}
PATHS = {"PYTHONPATH": str(Path(tenon.__file__).absolute().parents[1])}
RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.standard_normal((600, 512), "f")
X = RANDOM.standard_normal((3, 512), "f")
ON_EACH = pytest.mark.parametrize("options", [{"backend": "cpu"}, PANELS], ids=["cpu", "panels"])


def saved(path, weights=WEIGHTS):
    """As PyTorch exports a linear layer, with the weights behind a transpose."""
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18]>
        g (float[rows, 512] x) => (float[rows, 600] y) { y = Gemm<transB=1>(x, w) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, path)
    return path


@pytest.fixture
def layer(tmp_path):
    return saved(tmp_path / "layer.onnx")


def require_right(model, weights=WEIGHTS):
    np.testing.assert_allclose(model.session().run({"x": X})["y"], X @ weights.T, atol=2e-4)


def steps(model):
    return [(row.backend, *row.operations) for row in model.session().profile({"x": X})]


def entries(folder):
    return {path for path in folder.rglob("*") if path.stat().st_size >= WEIGHTS.nbytes}


def test_a_weight_behind_a_transpose_arrives_as_a_constant(layer):
    model = tenon.load(layer, **PANELS)
    assert steps(model) == [("panels", "matmul")]
    require_right(model)


def test_a_backend_is_told_the_likely_sizes_and_any_size_still_runs(layer):
    assert steps(tenon.load(layer, likely_sizes={"rows": 64}, **PANELS))[0][0] == "panels"
    for_one_row = tenon.load(layer, likely_sizes={"rows": 1}, **PANELS)
    assert {step[0] for step in steps(for_one_row)} == {"cpu"}
    require_right(for_one_row)
    with pytest.warns(UserWarning, match='no input has a size named "rose"'):
        tenon.load(layer, likely_sizes={"rose": 1})


@ON_EACH
def test_a_second_load_maps_the_packed_weights_that_the_first_wrote(layer, tmp_path, options):
    cache = tmp_path / "cache"
    require_right(tenon.load(layer, cache=cache, **options))
    [entry] = entries(cache)
    written = entry.stat().st_ino
    again = tenon.load(layer, cache=cache, **options)
    require_right(again)
    assert entries(cache) == {entry} and entry.stat().st_ino == written
    assert str(entry) in Path("/proc/self/maps").read_text()


@ON_EACH
def test_other_weights_under_the_same_name_get_an_entry_of_their_own(layer, tmp_path, options):
    tenon.load(layer, cache=tmp_path / "cache", **options)
    changed = WEIGHTS.copy()
    changed[300, 200] += 1
    require_right(tenon.load(saved(layer, changed), cache=tmp_path / "cache", **options), changed)
    assert len(entries(tmp_path / "cache")) == 2


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_entry_is_made_again(layer, tmp_path, damage):
    tenon.load(layer, cache=tmp_path / "cache")
    [entry] = entries(tmp_path / "cache")
    whole = entry.read_bytes()
    middle = len(whole) // 2
    entry.unlink()
    entry.write_bytes(whole[:middle] + (b"\x7f" * 4 + whole[middle + 4 :]) * (damage == "flipped"))
    require_right(tenon.load(layer, cache=tmp_path / "cache"))
    assert entry.read_bytes() == whole


def test_processes_that_fill_one_cache_at_once_all_get_the_right_answer(layer, tmp_path):
    np.save(tmp_path / "x.npy", X)
    script = """if True:
        import sys, numpy, tenon
        model = tenon.load("layer.onnx", cache="cache")
        numpy.save(sys.argv[1], model.session().run({"x": numpy.load("x.npy")})["y"])"""
    writers = [
        subprocess.Popen([sys.executable, "-c", script, f"{i}.npy"], cwd=tmp_path, env=PATHS)
        for i in range(3)
    ]
    assert [each.wait() for each in writers] == [0, 0, 0]
    for i in range(3):
        np.testing.assert_allclose(np.load(tmp_path / f"{i}.npy"), X @ WEIGHTS.T, atol=2e-4)
    assert len(entries(tmp_path / "cache")) == 1


@pytest.mark.parametrize("length", [0, 10, 4096, WEIGHTS.nbytes])
def test_a_write_that_the_disk_cuts_short_costs_only_a_warning(layer, tmp_path, length):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.warns(UserWarning, match="the cache has not kept"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (length, limits[1]))
        try:
            model = tenon.load(layer, cache=tmp_path / "cache")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    require_right(model)
    assert {path.suffix for path in (tmp_path / "cache").iterdir()} <= {".digest"}
    require_right(tenon.load(layer, cache=tmp_path / "cache"))
    assert len(entries(tmp_path / "cache")) == 1


@pytest.mark.parametrize(("layers", "rows"), [(64, 1024), (1, 65536)])
def test_packing_never_holds_the_weights_twice(tmp_path, layers, rows):
    nodes = [
        onnx.helper.make_node("Gemm", ["x", f"w{i}"], [f"y{i}"], transB=1) for i in range(layers)
    ]
    nodes.append(onnx.helper.make_node("Sum", [f"y{i}" for i in range(layers)], ["y"]))
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 18]>
        g (float[1, 1024] x) => (float[1, {rows}] y) {{ y = Identity(x) }}""")
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.full((rows, 1024), i, "f"), f"w{i}") for i in range(layers)
    )
    onnx.save(model, tmp_path / "m.onnx")
    script = """if True:
        import re, tenon
        def peak():
            return int(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0]) << 10
        before = peak()
        tenon.load("m.onnx", backend="cpu")
        print(peak() - before)"""
    grown = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=PATHS)
    assert 1 < int(grown) / (layers * rows * 1024 * 4) < 1.3


def test_the_cache_stays_within_its_limit(tmp_path):
    for i in range(4):
        path = saved(tmp_path / f"{i}.onnx", WEIGHTS + i)
        tenon.load(path, cache=tmp_path / "cache", cache_limit=int(2.5 * WEIGHTS.nbytes))
    assert len(entries(tmp_path / "cache")) == 2


def test_a_cache_that_is_no_folder_is_refused(layer):
    with pytest.raises(tenon.Error, match="as a cache: Not a directory"):
        tenon.load(layer, cache=layer / "cache")
