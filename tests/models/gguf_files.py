"""GGUF files as people make them: with llama.cpp's converter, and then its llama-quantize."""

import functools
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download

from tests.language import tiny

# Between them, these have each type that is supported.
ALL_KINDS = ("BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K_M", "Q5_K_M")
TIMED_KINDS = ("Q4_0", "Q8_0", "Q4_K_M")
# The layers of Llama 3.2 1B, with the vocabulary of SmolLM2.
BILLION = {
    "model_type": "llama",
    "vocab_size": 49152,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
}


@functools.cache
def llama_cpp(*targets: str) -> Path:
    """The folder of its source, with these programs in build/bin."""
    script = Path(__file__).with_name("llama_cpp.sh")
    return Path(subprocess.check_output([script, *targets], text=True).strip())


def snapshot(repository: str) -> Path:
    wanted = ["*config.json", "tokenizer.json", "vocab.json", "merges.txt", "model.safetensors"]
    return Path(snapshot_download(repository, allow_patterns=wanted, ignore_patterns="*/*"))


def convert(folder: Path, target: Path, kind: str) -> Path:
    converter = [sys.executable, str(llama_cpp() / "convert_hf_to_gguf.py"), str(folder)]
    subprocess.run(
        [*converter, "--outfile", str(target), "--outtype", kind], check=True, capture_output=True
    )
    return target


def quantise(source: Path, kinds: Iterable[str]) -> None:
    program = llama_cpp("llama-quantize") / "build/bin/llama-quantize"
    for kind in kinds:
        subprocess.run(
            [program, source, source.with_stem(kind), kind], check=True, capture_output=True
        )


def published(target: Path, repository: str) -> None:
    quantise(convert(snapshot(repository), target / "F16.gguf", "f16"), ALL_KINDS)


def seeded(target: Path, with_tokenizer: Path) -> None:
    """A model that fits in no cache. Its matrices are windows on one draw, which is quicker."""
    source = target / "F16.gguf"
    writer = tiny.gguf_writer(source, BILLION)
    for name, field in gguf.GGUFReader(with_tokenizer / "Q4_0.gguf").fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(name, field.contents(), *field.types[:2])
    shapes = tiny.shapes(BILLION)
    draw = np.random.default_rng(0).standard_normal(2**27, np.float32)
    draw = (0.02 * draw).astype(np.float16)
    tensors = {
        name: draw[i * 1001 :][: np.prod(shape)].reshape(shape)
        if len(shape) == 2
        else np.ones(shape, np.float32)
        for i, (name, shape) in enumerate(shapes.items())
    }
    tiny.finish_gguf(writer, tiny.gguf_tensors(BILLION, tensors))
    quantise(source, TIMED_KINDS)
    source.unlink()
