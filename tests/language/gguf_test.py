"""GGUF's types against the gguf package, and the limits of its reader."""

import itertools
import struct
import time

import gguf
import numpy as np
import pytest
import safetensors.numpy
import tenon

from tests.language import tiny

Type = gguf.GGMLQuantizationType
LLAMA = tiny.CONFIGS["llama"]
# Where each block has a float16.
HALVES = {"Q4_0": [0], "Q4_1": [0, 2], "Q5_0": [0], "Q5_1": [0, 2], "Q8_0": [0], "Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208]}  # fmt: skip


def cpu_devices():
    """One for each instruction set that the processor has. The last is the baseline."""
    for number in itertools.count():
        try:
            tenon.load_from_memory("tenon 1\nfn main(x: f32) { -x }", backend=f"cpu:{number}")
        except tenon.ModelError:
            return
        yield f"cpu:{number}"


BACKENDS = ["reference", *cpu_devices()]


def random_blocks(name, rows, depth):
    """The package cannot write all of these types, but any bytes are weights of about 0.1."""
    random = np.random.default_rng(rows + depth)
    weights, size = gguf.GGML_QUANT_SIZES[Type[name]]
    blocks = random.integers(0, 256, (rows, depth // weights, size), np.uint8)
    spread = {"Q8_0": 128, "Q4_K": 500, "Q5_K": 1000, "Q6_K": 2000}.get(name, 16)
    for place in HALVES[name]:
        halves = np.float16(random.uniform(-0.2, 0.2, (*blocks.shape[:2], 1)) / spread)
        blocks[..., place : place + 2] = halves.view(np.uint8)
    return blocks.reshape(rows, -1)


def product_model(folder, name, blocks, depth, **options):
    safetensors.numpy.save_file({"w": blocks}, folder / "w.safetensors")
    (folder / "m.tn").write_text(
        f"""tenon 1
        w = weight("w.safetensors", "w")
        fn main(x: f32[rows, {depth}], picked: i64[2]) -> (y: f32[rows, 100], some: f32[2, {depth}]) {{
          matmul_blocks(x, w, format="{name.lower()}"), decode_blocks(w[picked], format="{name.lower()}")
        }}"""
    )
    return tenon.load(folder / "m.tn", **options)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("precision", ["f32", "int8"])
@pytest.mark.parametrize("name", HALVES)
def test_blocks_mean_what_the_gguf_package_says(name, precision, backend, tmp_path):
    blocks = random_blocks(name, 100, 768)
    weights = gguf.quants.dequantize(blocks, Type[name])
    model = product_model(tmp_path, name, blocks, 768, backend=backend, precision=precision)
    assert not model.fallbacks
    # Rounding to 8 bits leaves these as they are, but for an outlier, which must not be rounded.
    x = np.float32(np.random.default_rng(0).integers(-127, 128, (23, 768)))
    x[:, ::16] = 127
    x[::2, 301] = 40_000.5
    for rows in (1, 2, 3, 5, 8, 23):
        y, some = model.session().run({"x": x[:rows], "picked": [99, 3]}).values()
        want = np.float64(x[:rows]) @ weights.T
        np.testing.assert_allclose(y, want, rtol=0, atol=1e-5 * np.abs(want).max())
        np.testing.assert_allclose(some, weights[[99, 3]], rtol=1e-6, atol=1e-8)
    if backend in BACKENDS[1:-1]:
        kinds = {row.kind for row in model.session().profile({"x": x, "picked": [0, 0]})}
        assert f"matmul {'f32' if precision == 'f32' else 'i8 blocks'} by narrow weights" in kinds


@pytest.mark.parametrize("rows", [1, 9])
def test_outliers_do_not_round_their_neighbours_away(rows):
    """As in a transformer: a few large channels, which add the same to each result."""
    random = np.random.default_rng(0)
    x, weights = (
        np.float32(random.normal(size=(rows, 768))),
        np.float32(random.normal(size=(768, 128))),
    )
    outliers = [36, 430, 442, 496]
    x[:, outliers], weights[outliers] = [90, -200, 25, 400], 0
    model = tenon.trace(lambda x: x @ weights, {"x": "f32[n, 768]"}, precision="int8")
    (y,) = model.session().run({"x": x}).values()
    error = np.linalg.norm(y - x @ weights) / np.linalg.norm(x @ weights)
    assert 0.001 < error < 0.012


@pytest.mark.parametrize("name", [*HALVES, "F16", "BF16"])
def test_a_narrow_file_equals_the_float32_file_of_its_values(name, tmp_path):
    config = LLAMA | {
        "hidden_size": 256,
        "intermediate_size": 256,
        "num_hidden_layers": 1,
        "tie_word_embeddings": True,
    }
    narrow, wide = tiny.gguf_tensors(config), tiny.gguf_tensors(config)
    for key, tensor in wide.items():
        if tensor.ndim == 2:
            stored = (
                random_blocks(name, *tensor.shape)
                if name in HALVES
                else gguf.quants.quantize(tensor, Type[name])
            )
            narrow[key], wide[key] = (
                (stored, Type[name]),
                gguf.quants.dequantize(stored, Type[name]),
            )
    models = [
        tenon.load(tiny.write_gguf(tmp_path / f"{i}.gguf", config, each))
        for i, each in enumerate([narrow, wide])
    ]
    got, want = (
        np.asarray(model.session().run({"input_ids": tiny.TOKENS})["logits"]) for model in models
    )
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * np.abs(want).max())
    assert not models[0].fallbacks


def logits(model):
    return np.asarray(model.session().run({"input_ids": tiny.TOKENS})["logits"])


def test_a_model_may_be_split_or_in_memory_or_otherwise_aligned(tmp_path):
    whole = tiny.write_gguf(tmp_path / "whole", LLAMA)
    want = logits(tenon.load(whole))
    np.testing.assert_array_equal(logits(tenon.load_from_memory(whole.read_bytes())), want)

    writer = tiny.gguf_writer(tmp_path / "aligned.gguf", LLAMA)
    writer.add_custom_alignment(4096)
    tiny.finish_gguf(writer, tiny.gguf_tensors(LLAMA))
    np.testing.assert_array_equal(logits(tenon.load(tmp_path / "aligned.gguf")), want)

    tiny.finish_gguf(
        tiny.gguf_writer(tmp_path / "m.gguf", LLAMA, split_max_tensors=12), tiny.gguf_tensors(LLAMA)
    )
    np.testing.assert_array_equal(logits(tenon.load(tmp_path / "m-00001-of-00003.gguf")), want)
    with pytest.raises(tenon.ModelError, match="name the first part"):
        tenon.load(tmp_path / "m-00002-of-00003.gguf")


def test_an_unsupported_type_or_scaling_is_refused_by_name(tmp_path):
    tensors = tiny.gguf_tensors(LLAMA) | {
        "output.weight": (np.zeros((48, 36), np.uint8), Type.IQ4_NL)
    }
    with pytest.raises(tenon.ModelError, match='"output.weight" has the type IQ4_NL'):
        tenon.load(tiny.write_gguf(tmp_path / "a.gguf", LLAMA, tensors))
    with pytest.raises(tenon.ModelError, match='llama.rope.scaling.type = "yarn"'):
        tenon.load(
            tiny.write_gguf(
                tmp_path / "b.gguf", LLAMA | {"rope_scaling": {"type": "yarn", "factor": 4.0}}
            )
        )


def string(text):
    return struct.pack("<Q", len(text)) + text.encode()


def header(tensors=0, keys=0, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, keys)


def with_tensors(*tensors):
    """Each is its extents, its type and its offset."""
    entries = (
        string(f"t{i}") + struct.pack(f"<I{len(extents)}QIQ", len(extents), *extents, kind, offset)
        for i, (extents, kind, offset) in enumerate(tensors)
    )
    name = string("general.architecture") + struct.pack("<I", 8) + string("llama")
    return header(len(tensors), 1) + name + b"".join(entries)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (b"GGML", "not a GGUF file"),
        (header(version=1), "version 1"),
        (header(version=3 << 24), "big-endian"),
        (header(tensors=2**60), "tensors, and the limit is 65536"),
        (header(keys=2**60), "keys, and the limit is 65536"),
        (header(keys=1) + struct.pack("<Q", 2**64 - 1), "cut short"),
        (header(keys=1) + struct.pack("<Q", 2**30), "limit of 128 MiB"),
        (header(keys=1) + string("a") + struct.pack("<IIQ", 9, 8, 2**40), "items in a list"),
        (header(keys=1) + string("a") + struct.pack("<IIQ", 9, 9, 1), "list of lists"),
        (header(keys=1) + string("a") + struct.pack("<I", 99), "unknown type 99"),
        (header(keys=2), "twice"),
        (with_tensors(([1] * 5, 0, 0)), "5 axes"),
        (with_tensors(([2**32, 2**32], 0, 0)), "cut short"),
        (with_tensors(([2**64 - 32], 8, 0)), "cut short"),
        (with_tensors(([8], 0, 2**64 - 16)), "cut short"),
        (with_tensors(([0], 0, 0)), "is empty"),
        (with_tensors(([33], 2, 0)), "not whole blocks"),
        (with_tensors(([64], 0, 0), ([64], 0, 32)), "overlaps"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_header_that_claims_too_much_is_refused_at_once(start, message, tmp_path):
    with open(tmp_path / "m.gguf", "wb") as file:
        file.write(start)
        file.truncate(2**32)  # Zeros that take no room.
    began = time.process_time()
    with pytest.raises(tenon.ModelError, match=message):
        tenon.load(tmp_path / "m.gguf")
    assert time.process_time() - began < 2


def test_a_file_that_is_cut_or_damaged_anywhere_gives_an_error_or_a_model(tmp_path):
    path = tiny.write_gguf(tmp_path / "m.gguf", LLAMA | {"num_hidden_layers": 1})
    whole, header_bytes = path.read_bytes(), gguf.GGUFReader(path).data_offset
    for length in [*range(4, header_bytes, 7), len(whole) - 1]:
        with pytest.raises(tenon.ModelError, match="cut short"):
            tenon.load_from_memory(whole[:length])
    random, refused = np.random.default_rng(0), 0
    for place in random.integers(4, header_bytes, 300):
        damaged = bytearray(whole)
        damaged[place] = random.choice([0, 1, 2, 8, 32, 127, 255])
        try:
            assert tenon.load_from_memory(damaged).outputs[0].name == "logits"
        except tenon.Error:
            refused += 1
    assert 150 < refused < 300
