"""`tenon run`, `bench`, `check` and `explain`."""

import json
from xml.etree import ElementTree

import numpy as np
import onnx
import onnx.parser
import pytest
import safetensors.numpy

from tests.cli.command import DIGITS, tenon

MODEL, SEVEN = DIGITS / "digits.onnx", DIGITS / "seven.json"
HEADER = '<ir_version: 10, opset_import: ["": 21]>'
A, B = np.arange(6.0).reshape(2, 3), np.array([1, 2, 3])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sub.tn").write_text("tenon 1\nfn main(a: f32[n, 3], b: i32[3]) { c = a - b; c }")
    np.save("a.npy", A)
    np.save("b.npy", B)
    return tmp_path


def test_outputs_are_printed_with_their_names_and_types():
    assert tenon("run", MODEL, "-i", SEVEN).startswith(
        "digit: i64[1] = [7]\nchances: f32[1, 10] = ["
    )


@pytest.mark.parametrize(
    "files",
    [["a.npy", "b.npy"], ["b=b.npy", "a.npy"], ["b.pb", "a=odd é=1.npy"], ["both.npz"], ["both.safetensors"],
     ["both.json"], ["bare.json", "a=both.npz"], ["numbered.npz"]],
)  # fmt: skip
def test_inputs_are_read_as_people_save_them(folder, files):
    np.save("odd é=1.npy", np.asfortranarray(A.astype(">f4")))
    np.savez_compressed("both.npz", b=B, a=A)
    np.savez("numbered.npz", A, B)
    safetensors.numpy.save_file({"a": A, "b": B}, "both.safetensors")
    onnx.save_tensor(onnx.numpy_helper.from_array(B, "b"), "b.pb")
    (folder / "both.json").write_text(
        json.dumps({"b": B.tolist(), "a": A.tolist()}, indent=1), "utf-8-sig", newline="\r\n"
    )
    (folder / "bare.json").write_text("[1, 2, 3]")
    tenon("run", "sub.tn", *(f"--input={file}" for file in files), "-o", "out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["c"], (A - B).astype(np.float32), strict=True)


@pytest.mark.parametrize(
    ("arguments", "messages"),
    [
        (["missing.onnx"], ["missing.onnx", "No such file"]),
        (["cut.onnx"], ["cut.onnx", "truncated"]),
        (["pointer.onnx"], ["Git LFS"]),
        (["unknown.onnx"], ["Frobnicate", "Twiddle"]),
        (["sub.tn", "-i", "a.npy"], ['"b" is missing']),
        (["sub.tn", "-i", "z=a.npy"], ['no input "z"', '"a", "b"']),
        (["sub.tn", "-i", "a.npy", "-i", "a.npy"], ['"b"', "int32", "float64"]),
        (["sub.tn", "-i", "a.npy", "-i", "b=wide.npy"], ['"b" must be i32[3], not i32[4]']),
        (["sub.tn", "-i", "a=a.npy", "-i", "a=a.npy"], ["given twice"]),
        (["sub.tn", "-i", "a.npy", "-i", "b.npy", "-i", "b.npy"], ["too many"]),
        (["sub.tn", "-i", "a=gone.npy"], ["gone.npy", "No such file"]),
    ],
)
def test_a_failure_names_its_cause_and_leaves_no_file(folder, arguments, messages):
    (folder / "cut.onnx").write_bytes(MODEL.read_bytes()[:5000])
    (folder / "pointer.onnx").write_text(
        "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
    )
    onnx.save(
        onnx.parser.parse_model(
            HEADER + "g (float x) => (float z) { y = Frobnicate(x) z = Twiddle(y) }"
        ),
        "unknown.onnx",
    )
    np.save("wide.npy", np.arange(4))
    before = set(folder.iterdir())
    printed = tenon("run", *arguments, "-o", "out.npz", status=1)
    assert [message for message in messages if message not in printed] == []
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize(
    "arguments",
    [[], ["run"], ["walk"], ["run", "sub.tn", "--threads", "0"], ["run", "sub.tn", "--precision", "f8"],
     ["bench", "sub.tn", "--dim", "n=many"], ["check", "sub.tn", "--state", "a"]],
)  # fmt: skip
def test_bad_usage_has_status_two(arguments):
    assert "help" in tenon(*arguments, status=2)


@pytest.mark.parametrize("flags", [["-o", "out.npy"], ["-o", "same", "--save-state", "./same"]])
def test_a_destination_that_would_mislead_is_refused(folder, flags):
    assert "--output" in tenon("run", MODEL, "-i", SEVEN, *flags, status=2)


def test_weights_in_other_files_are_read_through_links_but_not_from_outside_the_folder(folder):
    (folder / "blobs").mkdir()
    (folder / "snapshots/main").mkdir(parents=True)
    onnx.save(
        onnx.load(MODEL),
        "blobs/model",
        save_as_external_data=True,
        location="weights",
        size_threshold=0,
    )
    (folder / "blobs/weights").rename("blobs/1234")
    (folder / "snapshots/main/model.onnx").symlink_to("../../blobs/model")
    (folder / "snapshots/main/weights").symlink_to("../../blobs/1234")
    assert "[7]" in tenon("run", "snapshots/main/model.onnx", "-i", SEVEN)

    model = onnx.load("blobs/model", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../../blobs/1234"
    (folder / "snapshots/main/escapes.onnx").write_bytes(model.SerializeToString())
    assert "folder" in tenon("check", "snapshots/main/escapes.onnx", status=1)


def test_state_is_saved_and_loaded(folder):
    (folder / "sum.tn").write_text(
        "tenon 1\nfn main(b: i64[3], total: ref<i64>) { total[...] += sum(b); total[...] }"
    )
    tenon("run", "sum.tn", "-i", "b.npy", "--save-state", "state")
    assert "= 12" in tenon(
        "run", "sum.tn", "-i", "b.npy", "--load-state", "state", "--save-state", "state"
    )
    assert "{Accum<1>, Read<1>} on total" in tenon("check", "sum.tn")


def test_bench_gives_json():
    figures = json.loads(tenon("bench", MODEL, "--dim", "batch=5", "--seconds", 0.05, "--json"))
    assert min(figures["median_ms"], figures["load_ms"], figures["peak_rss_mb"]) > 0
    assert 'its sizes are "batch"' in tenon("bench", MODEL, "--dim", "rows=5", status=1)
    assert "but it is 1 in input" in tenon(
        "bench", MODEL, "--dim", "batch=5", "-i", SEVEN, status=1
    )


def test_check_reports_every_fault_under_the_models_own_names():
    text = "g (float[2, 3] x, float[4] v) => (float[] a, float[] b) { [first] a = MatMul(x, x) [second] b = Add(x, v) }"
    onnx.save(onnx.parser.parse_model(HEADER + text), "faults.onnx")
    printed = tenon("check", "faults.onnx", status=1)
    assert '"first"' in printed and '"second"' in printed


def test_explain_shows_each_section_and_keeps_names_as_text():
    name, model = '"]; <b>&amp; \\N $(x)', onnx.load(MODEL)
    model.graph.node[2].name, model.graph.node[4].name = name, "\x1b[2J"
    onnx.save(model, "named.onnx")
    printed = tenon("explain", "named.onnx", "--picture", "graph.svg")
    assert [line.split()[1] for line in printed.splitlines() if line.startswith("==")] == [
        "optimised",
        "placement",
        "memory,",
        "profile,",
    ]
    assert "\x1b" not in printed
    assert name in [each.text for each in ElementTree.parse("graph.svg").iter()]


def test_a_list_is_given_item_by_item(folder):
    (folder / "p.tn").write_text("tenon 1\nfn main(l: list<i32[?]>) { len(l), l }")
    for name, text in {
        "two": '{"l.1": [3], "l.0": [1, 2]}',
        "none": '{"l": []}',
        "bare": '{"l": [1]}',
    }.items():
        (folder / f"{name}.json").write_text(text)
    assert "l.1: i32[1] = [3]" in tenon("run", "p.tn", "-i", "two.json")
    assert "= 0" in tenon("run", "p.tn", "-i", "none.json")
    assert "name its items l.0" in tenon("run", "p.tn", "-i", "bare.json", status=1)
    assert "list<i32[?]>" in tenon("check", "p.tn")


def test_options_that_can_have_no_effect_are_refused():
    assert "negative" in tenon("check", MODEL, "--memory-budget=-1", status=2)
    assert "nowhere.so" in tenon("check", MODEL, "--plugin-path", "nowhere.so", status=1)
