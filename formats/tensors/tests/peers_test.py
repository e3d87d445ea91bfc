"""Files that NumPy, safetensors and json write are read, and NumPy and safetensors read ours."""

import io
import json
import struct
import subprocess
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

REAL = [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
]
NARROW = [
    "bfloat16",
    "float8_e3m4",
    "float8_e4m3",
    "float8_e4m3b11fnuz",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float4_e2m1fn",
]


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "données à lire"
    path.mkdir()
    return path


def run(*arguments):
    return subprocess.run(
        ["formats/tensors/tests/rewrite", *arguments], capture_output=True, text=True
    )


def rewritten(path, suffix=".npz", dtype=""):
    output = path.with_name("output" + suffix)
    result = run(path, output, dtype)
    assert result.returncode == 0, result.stderr
    return output


def refusal(path):
    result = run(path)
    assert result.returncode == 1 and str(path) in result.stderr
    return result.stderr


def assert_same(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name, array in expected.items():
        native = array.astype(array.dtype.newbyteorder("="))
        np.testing.assert_array_equal(actual[name], native, strict=True, err_msg=name)


def samples(dtypes):
    random = np.random.default_rng(0)
    arrays = {"scalar": np.array(2.5), "empty": np.zeros((2, 0, 3), "int32"), "é/x.0": np.ones(1)}
    for dtype in dtypes:
        values = random.uniform(0, 100, (3, 1, 5)) * (random.random((3, 1, 5)) < 0.7)
        arrays[dtype] = (values * (1 - 2j if "complex" in dtype else 1)).astype(dtype)
    return arrays


def npy_bytes(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    return buffer.getvalue()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("layout", "CF")
def test_npz_survives_in_any_layout(folder, save, byte_order, layout):
    arrays = {
        name: array.astype(array.dtype.newbyteorder(byte_order), order=layout)
        for name, array in samples([*REAL, "complex64", "complex128"]).items()
    }
    save(folder / "in.npz", **arrays)
    output = np.load(rewritten(folder / "in.npz"))
    assert list(output) == list(arrays)
    assert_same(output, arrays)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_npy_version_is_read_whatever_the_file_is_called(folder, version):
    (folder / "x.bin").write_bytes(npy_bytes(np.array([[1, 2], [3, 4]], ">i2", order="F"), version))
    assert run(folder / "x.bin").stdout == ": int16[2, 2] [1, 2, 3, 4]\n"


def test_zip64_and_an_archivers_clutter_are_read(folder, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    with zipfile.ZipFile(folder / "in.npz", "w") as archive:
        archive.writestr("__MACOSX/._x.npy", "resource fork")
        archive.writestr("x.npy", npy_bytes(np.arange(2, dtype="int8")))
    assert run(folder / "in.npz").stdout == "x: int8[2] [0, 1]\n"


def test_arrays_that_numpy_numbers_have_no_name(folder):
    np.savez(folder / "in.npz", np.int8(1), np.int8(2))
    assert run(folder / "in.npz").stdout == ": int8[] 1\n: int8[] 2\n"


def test_files_with_no_tensors_and_highly_compressed_ones_are_read(folder):
    for arrays in [{}, {"zeros": np.zeros(1 << 24, "uint8")}]:
        np.savez_compressed(folder / "in.npz", **arrays)
        assert_same(np.load(rewritten(folder / "in.npz")), arrays)
        stored = rewritten(folder / "in.npz", ".safetensors")
        assert_same(safetensors.numpy.load_file(stored), arrays)


def test_any_nonzero_byte_is_true(folder):
    np.savez(folder / "in.npz", x=np.array([0, 255], "uint8").view(bool))
    assert np.load(rewritten(folder / "in.npz"))["x"].tobytes() == b"\0\1"


def test_safetensors_survive_with_their_metadata(folder):
    narrow = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]
    arrays, metadata = samples([*REAL, *narrow, "complex64"]), {"version": '1 "é"\n'}
    source = folder / "in.safetensors"
    safetensors.numpy.save_file(arrays, source, metadata)
    output = rewritten(source, ".safetensors")
    assert safetensors.safe_open(output, "numpy").metadata() == metadata
    written, original = (dict(safetensors.deserialize(f.read_bytes())) for f in (output, source))
    assert written == original
    widened = {name: arrays[name].astype("float32") for name in narrow}
    assert_same(np.load(rewritten(source)), arrays | widened)


@pytest.mark.parametrize("dtype", NARROW)
def test_narrow_floats_round_as_in_ml_dtypes_and_widen_to_float32(folder, dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    values = np.geomspace(1e-6, largest, 500).astype("float32")
    (folder / "in.json").write_text(json.dumps({"x": values.tolist()}))
    expected = {"x": values.astype(dtype).astype("float32")}
    assert_same(np.load(rewritten(folder / "in.json", dtype=dtype)), expected)


def test_float4_is_packed_in_safetensors(folder):
    (folder / "in.json").write_text('{"x": [0.5, -6]}')
    output = rewritten(folder / "in.json", ".safetensors", "float4_e2m1fn")
    [(_, stored)] = safetensors.deserialize(output.read_bytes())
    assert (stored["dtype"], stored["shape"], stored["data"]) == ("F4", [2], b"\xf1")
    assert run(output).stdout == "x: float4_e2m1fn[2] [0.5, -6]\n"


def test_json_from_python_is_exact(folder):
    arrays = {
        "NaN null": np.array([[np.nan, np.inf], [-np.inf, 0.1], [5e-324, 1.7e308]]),
        "int64": np.array([-(2**63), 2**63 - 1, 2**53 + 1]),
        "uint64": np.array([0, 2**64 - 1], "uint64"),
        'quote"NaN\\': np.array([True, False]),
        "scalar": np.array(7),
        "empty": np.zeros((2, 0)),
    }
    text = json.dumps({name: array.tolist() for name, array in arrays.items()}, indent=1)
    (folder / "in.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert_same(np.load(rewritten(folder / "in.json")), arrays)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{}]), "pickled Python objects"),
        (np.array(["a"]), "strings"),
        (np.zeros(1, [("a", "f4")]), "records"),
        (np.zeros(1, "bfloat16"), "untyped bytes"),
        (np.zeros(1, "datetime64[s]"), '"<M8[s]" is not supported'),
    ],
)
def test_arrays_that_are_not_numbers_are_named(folder, array, cause):
    np.savez(folder / "in.npz", odd=array)
    assert 'entry "odd.npy": ' in refusal(folder / "in.npz")
    assert cause in refusal(folder / "in.npz")


def test_damaged_archives_are_refused(folder):
    path = folder / "in.npz"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", npy_bytes(np.frombuffer(b"payload", "uint8")))
    intact = path.read_bytes()
    path.write_bytes(intact[:-30])
    assert "cut short" in refusal(path)
    path.write_bytes(intact.replace(b"payload", b"PAYLOAD"))
    assert "checksum" in refusal(path)
    size = intact.index(b"PK\1\2") + 24
    path.write_bytes(intact[:size] + struct.pack("<I", 4_000_000_000) + intact[size + 4 :])
    assert "claims 4000000000 bytes" in refusal(path)
