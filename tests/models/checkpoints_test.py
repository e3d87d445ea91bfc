"""Checkpoints against transformers, and GGUF files that llama.cpp's own tools have written.

check.sh runs this in the exporter's environment.
"""

import os
import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest
import tenon
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from tests.language import record_logits, tiny
from tests.models import gguf_files

SMOLLM2, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
TEXT = " ".join(Path("LICENSE").read_text().split())[:300]


def check(path, tokens, want, tolerance):
    model = tenon.load(path)
    session, length = model.session(), tokens.shape[1]
    for start, end in [(0, length - 2), (length - 2, length - 1), (length - 1, length)]:
        got = session.run({"input_ids": tokens[:, start:end]})["logits"]
        np.testing.assert_allclose(
            got, want[:, end - 1], rtol=0, atol=tolerance * np.abs(want).max()
        )
    assert not model.fallbacks


def test_the_record_is_what_transformers_gives():
    recorded = np.load(record_logits.RECORD)
    for name, logits in record_logits.tiny_logits().items():
        np.testing.assert_allclose(recorded[name], logits, atol=1e-5)


@pytest.mark.parametrize("name", tiny.CONFIGS)
def test_shards_and_settings_as_transformers_saves_them(name, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(
        tiny.write_folder(tmp_path / "a", tiny.CONFIGS[name])
    )
    model.save_pretrained(tmp_path / "b", max_shard_size="100KB")
    assert (tmp_path / "b/model.safetensors.index.json").exists()
    check(tmp_path / "b", tiny.TOKENS, np.load(record_logits.RECORD)[name], 2e-5)


@pytest.mark.parametrize("name", ["llama3", "qwen2", "qwen3", "gemma3"])
def test_each_architecture_as_the_converter_writes_it(name, tmp_path):
    """The converter wants a tokenizer that it knows."""
    config = tiny.CONFIGS[name] | {"vocab_size": 49152 + 17 * (name == "gemma3")}
    source = tiny.write_folder(tmp_path / "a", config)
    AutoModelForCausalLM.from_pretrained(source).save_pretrained(tmp_path / "b")
    for file in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(gguf_files.snapshot(SMOLLM2) / file, tmp_path / "b")
    path = gguf_files.convert(tmp_path / "b", tmp_path / "m.gguf", "f32")
    check(path, tiny.TOKENS, record_logits.logits_of(source, tiny.TOKENS), 2e-5)


@pytest.mark.parametrize("repository", [SMOLLM2, GPT2])
def test_published_weights_as_a_folder_and_as_gguf(repository, tmp_path):
    folder = gguf_files.snapshot(repository)
    tokens = np.array([AutoTokenizer.from_pretrained(folder).encode(TEXT)])
    want = record_logits.logits_of(folder, tokens)
    check(folder, tokens, want, 5e-5)
    if AutoConfig.from_pretrained(folder).model_type == "gpt2":
        # The converter does not know the masks that this old file holds.
        AutoModelForCausalLM.from_pretrained(folder).save_pretrained(tmp_path)
        AutoTokenizer.from_pretrained(folder).save_pretrained(tmp_path)
        folder = tmp_path
    check(gguf_files.convert(folder, tmp_path / "m.gguf", "f32"), tokens, want, 5e-5)


@pytest.mark.parametrize("kind", gguf_files.ALL_KINDS)
def test_a_quantised_file_means_what_the_gguf_package_says(kind, tmp_path):
    path = Path(os.environ["TENON_MODELS"], "smollm2-gguf", f"{kind}.gguf")
    config = AutoConfig.from_pretrained(gguf_files.snapshot(SMOLLM2)).to_dict()
    widened = {
        each.name: gguf.quants.dequantize(each.data, each.tensor_type)
        for each in gguf.GGUFReader(path).tensors
    }
    tokens = np.arange(100, 140)[None]
    models = tenon.load(path), tenon.load(tiny.write_gguf(tmp_path / "m.gguf", config, widened))
    got, want = (np.asarray(each.session().run({"input_ids": tokens})["logits"]) for each in models)
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * np.abs(want).max())
