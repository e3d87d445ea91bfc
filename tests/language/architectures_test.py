"""Each architecture against what transformers gives for the same seeded weights."""

import json
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tenon

from tests.language import tiny

EXPECTED = np.load(Path(__file__).with_name("transformers_logits.npz"))
LLAMA = tiny.CONFIGS["llama"]


def check(path, name, tolerance=2e-5, **options):
    """A prompt, single tokens, and then several at once, each on the cache of those before."""
    model = tenon.load(path, **options)
    session, start = model.session(), 0
    for end in (6, 7, 8, 13):
        logits = session.run({"input_ids": tiny.TOKENS[:, start:end]})["logits"]
        want = EXPECTED[name][:, end - 1]
        np.testing.assert_allclose(logits, want, rtol=0, atol=tolerance * np.abs(want).max())
        start = end
    return model


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("name", tiny.CONFIGS)
def test_a_folder_gives_the_logits_of_transformers(name, backend, tmp_path):
    assert not check(
        tiny.write_folder(tmp_path, tiny.CONFIGS[name]), name, backend=backend
    ).fallbacks


@pytest.mark.parametrize("name", tiny.GGUF_CONFIGS)
def test_a_gguf_file_gives_them_too(name, tmp_path):
    assert not check(tiny.write_gguf(tmp_path / "m.gguf", tiny.CONFIGS[name]), name).fallbacks


def test_gguf_gives_llama_3_scaling_as_divisors(tmp_path):
    turns = 64 * 500.0 ** (-np.arange(8) / 8) / (2 * np.pi)
    kept = np.clip((turns - 1) / 3, 0, 1)
    divisors = {"rope_freqs.weight": np.float32(1 / (kept + (1 - kept) / 8))}
    check(
        tiny.write_gguf(tmp_path / "m.gguf", LLAMA, tiny.gguf_tensors(LLAMA) | divisors), "llama3"
    )


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", ["qwen2", "gpt2"])
def test_narrow_weights_in_shards_stay_narrow(name, dtype, tmp_path):
    config = tiny.CONFIGS[name]
    narrow = {key: tensor.astype(dtype) for key, tensor in tiny.weights(config).items()}
    model = check(tiny.write_folder(tmp_path, config, narrow, shards=3), name)
    kinds = {row.kind for row in model.session().profile({"input_ids": [[1]]})}
    assert "matmul f32 by narrow weights" in kinds


@pytest.mark.parametrize(
    ("precision", "cache"), [("f32", "f32"), ("bf16", "bf16"), ("int8", "f16")]
)
def test_the_cache_is_as_narrow_as_the_precision_permits(precision, cache, tmp_path):
    model = check(tiny.write_folder(tmp_path, LLAMA), "llama", 0.1, precision=precision)
    assert [(port.name, port.type) for port in model.inputs] == [
        ("input_ids", "i64[batch, sequence]")
    ]
    assert [(port.name, port.type) for port in model.outputs] == [("logits", "f32[batch, 48]")]
    assert [port.type for port in model.state] == [f"{cache}[batch, 2, ?, 16]"] * 6


def test_a_model_from_a_folder_can_be_pickled(tmp_path):
    model = pickle.loads(pickle.dumps(tenon.load(tiny.write_folder(tmp_path, LLAMA))))
    logits = model.session().run({"input_ids": tiny.TOKENS})["logits"]
    np.testing.assert_allclose(logits, EXPECTED["llama"][:, -1], atol=1e-4)


@pytest.mark.parametrize("name", ["llama", "gemma3-listed", "gpt2"])
def test_sessions_of_any_lengths_step_as_one_batch(name, tmp_path):
    model = tenon.load(tiny.write_folder(tmp_path, tiny.CONFIGS[name]))
    sessions = [model.session(), model.session()]
    for spans in ([(0, 7), (0, 1)], [(7, 8), (1, 13)]):
        inputs = [{"input_ids": tiny.TOKENS[[i], slice(*span)]} for i, span in enumerate(spans)]
        for i, outputs in enumerate(tenon.run_batch(sessions, inputs)):
            want = EXPECTED[name][[i], spans[i][1] - 1]
            np.testing.assert_allclose(outputs["logits"], want, atol=1e-4)


def test_state_auto_changes_nothing_and_a_saved_program_is_the_same(tmp_path):
    check(tiny.write_folder(tmp_path, LLAMA), "llama", state="auto").save(tmp_path / "m.tn")
    check(tmp_path / "m.tn", "llama")


@pytest.mark.parametrize(
    ("name", "dropped", "added"),
    [
        ("llama3", ["rope_scaling", "rope_theta"], tiny.CONFIGS["llama3"]["rope_scaling"] | {"rope_theta": 500}),
        ("gemma3", ["rope_scaling"], {"full_attention": {"rope_type": "linear", "factor": 8, "rope_theta": 1e6}, "sliding_attention": {"rope_type": "default", "rope_theta": 1e4}}),
    ],
)  # fmt: skip
def test_rope_parameters_of_transformers_5_mean_the_same(name, dropped, added, tmp_path):
    config = {key: value for key, value in tiny.CONFIGS[name].items() if key not in dropped}
    check(tiny.write_folder(tmp_path, config | {"rope_parameters": added}), name)


@pytest.mark.parametrize("prefix", ["language_model.model.", "model.language_model."])
def test_of_a_model_that_takes_images_the_text_model_is_read(prefix, tmp_path):
    config = tiny.CONFIGS["gemma3"]
    tensors = {
        prefix + key.removeprefix("model."): each for key, each in tiny.weights(config).items()
    }
    tensors["vision_tower.patches.weight"] = np.ones((2, 2), np.float32)
    check(
        tiny.write_folder(tmp_path, {"model_type": "gemma3", "text_config": config}, tensors),
        "gemma3",
    )


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("llama", {"rope_scaling": {"rope_type": "yarn", "factor": 2}}, 'rope_scaling.rope_type = "yarn" is not supported'),
        ("qwen2", {"rope_scaling": {"type": "dynamic", "factor": 2}}, 'rope_scaling.type = "dynamic"'),
        ("qwen3", {"rope_parameters": {"rope_type": "longrope"}}, '"longrope"'),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor = 0.5"),
        ("llama", {"hidden_act": "mish"}, 'hidden_act = "mish"'),
        ("llama", {"quantization_config": {"quant_method": "gptq"}}, '"gptq"'),
        ("llama", {"model_type": "mamba"}, '"mamba" is not supported\n.*llama'),
        ("llama", {"num_hidden_layers": 2}, "layers.2.input_layernorm.weight.* has no place"),
        ("llama", {"num_hidden_layers": 4}, "layers.3.input_layernorm.weight.* is missing"),
        ("llama", {"num_hidden_layers": 10**9}, "at most 1024"),
        ("llama", {"num_attention_heads": 0}, "num_attention_heads = 0"),
        ("llama", {"num_attention_heads": None}, "num_attention_heads.* is missing"),
        ("llama", {"num_key_value_heads": 4}, "k_proj.*ask for 4 heads of 16"),
        ("llama", {"rms_norm_eps": "small"}, "rms_norm_eps"),
        ("gemma3", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping = 50"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention = true"),
        ("gemma3", {"layer_types": ["chunked_attention"] * 7}, "layer_types"),
        ("gpt2", {"add_cross_attention": True}, "add_cross_attention"),
    ],
)  # fmt: skip
def test_a_setting_that_is_not_implemented_is_refused_by_name(name, change, message, tmp_path):
    config = tiny.CONFIGS[name]
    with pytest.raises(tenon.ModelError, match=message):
        tenon.load(tiny.write_folder(tmp_path, config | change, tiny.weights(config)))


def test_a_folder_that_is_not_whole_says_what_it_lacks(tmp_path):
    folder = tiny.write_folder(tmp_path / "model", LLAMA, shards=2)
    index = folder / "model.safetensors.index.json"
    (folder / "model-00002-of-00002.safetensors").rename(tmp_path / "outside.safetensors")
    with pytest.raises(tenon.Error, match="model-00002-of-00002"):
        tenon.load(folder)
    index.write_text(json.dumps({"weight_map": {"a": "../outside.safetensors"}}))
    with pytest.raises(tenon.Error, match="outside the model's folder"):
        tenon.load(folder)
    index.unlink()
    with pytest.raises(tenon.Error, match="neither model.safetensors nor"):
        tenon.load(folder)
    (folder / "config.json").write_text("[" * 100_000)
    with pytest.raises(tenon.Error, match="nests deeper than the limit"):
        tenon.load(folder)
    (folder / "config.json").write_text("{")
    with pytest.raises(tenon.Error, match="not a JSON object"):
        tenon.load(folder)


def test_a_run_that_the_model_cannot_take_changes_nothing(tmp_path):
    session = tenon.load(tiny.write_folder(tmp_path, tiny.CONFIGS["gpt2"])).session()
    session.run({"input_ids": tiny.TOKENS[:, :5]})
    for tokens, message in [
        (np.zeros((2, 28)), "only 32 positions"),
        (np.zeros((2, 0)), "a token"),
        ([[48], [1]], "out of range"),
    ]:
        with pytest.raises(tenon.Error, match=message):
            session.run({"input_ids": np.int64(tokens)})
    logits = session.run({"input_ids": tiny.TOKENS[:, 5:]})["logits"]
    np.testing.assert_allclose(logits, EXPECTED["gpt2"][:, -1], atol=1e-4)
