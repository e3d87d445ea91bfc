"""Tiny seeded checkpoints of each architecture, as folders and as GGUF files."""

import json
import zlib
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors.numpy

Config = dict[str, Any]
Tensors = dict[str, Any]

TOKENS = np.random.RandomState(0).randint(0, 48, (2, 13))

_SIZES = {
    "vocab_size": 48,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
}
_LLAMA = _SIZES | {"model_type": "llama", "rms_norm_eps": 1e-3, "rope_theta": 500.0}
_GEMMA = _SIZES | {"model_type": "gemma3_text", "head_dim": 24, "sliding_window": 4}
_GPT2 = {
    "model_type": "gpt2",
    "vocab_size": 48,
    "n_embd": 64,
    "n_layer": 2,
    "n_head": 4,
    "n_positions": 32,
}
_UPPER_WINDOWS = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}
_LLAMA3_SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}

CONFIGS: dict[str, Config] = {
    "llama": _LLAMA,
    "llama-tied-linear": _LLAMA
    | {"tie_word_embeddings": True, "rope_scaling": {"type": "linear", "factor": 4.0}},
    "llama-biases": _LLAMA
    | {"attention_bias": True, "mlp_bias": True, "head_dim": 8, "hidden_act": "gelu"},
    "llama3": _LLAMA | {"rope_scaling": _LLAMA3_SCALING},
    "mistral": _SIZES | {"model_type": "mistral", "sliding_window": 5},
    "mistral-no-window": _SIZES | {"model_type": "mistral", "sliding_window": None},
    "qwen2": _SIZES | {"model_type": "qwen2", "sliding_window": 5, "use_sliding_window": False},
    "qwen2-windows": _SIZES | {"model_type": "qwen2"} | _UPPER_WINDOWS,
    "qwen3": _SIZES | {"model_type": "qwen3", "head_dim": 32, "rope_theta": 1e6},
    "gemma3": _GEMMA
    | {
        "num_hidden_layers": 7,
        "query_pre_attn_scalar": 24,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    "gemma3-listed": _GEMMA
    | {
        "layer_types": ["full_attention", "sliding_attention", "sliding_attention"],
        "query_pre_attn_scalar": 10,
        "rope_local_base_freq": 100.0,
        "final_logit_softcapping": 3.0,
    },
    "gpt2": _GPT2,
    "gpt2-scaled": _GPT2
    | {"scale_attn_by_inverse_layer_idx": True, "activation_function": "relu", "n_inner": 80},
}
# Those whose settings GGUF can hold.
GGUF_CONFIGS = ["llama", "llama-tied-linear", "qwen2", "qwen3", "gemma3", "gpt2"]


def _gpt2_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    width = config["n_embd"]
    inner = config.get("n_inner", 4 * width)
    layers: dict[str, tuple[int, ...]] = {"ln_f": (width,)}
    for i in range(config["n_layer"]):
        layers |= {
            f"h.{i}.ln_1": (width,),
            f"h.{i}.ln_2": (width,),
            f"h.{i}.attn.c_attn": (width, 3 * width),
            f"h.{i}.attn.c_proj": (width, width),
            f"h.{i}.mlp.c_fc": (width, inner),
            f"h.{i}.mlp.c_proj": (inner, width),
        }
    return {
        "transformer.wte.weight": (config["vocab_size"], width),
        "transformer.wpe.weight": (config["n_positions"], width),
        **{f"transformer.{name}.weight": shape for name, shape in layers.items()},
        **{f"transformer.{name}.bias": shape[-1:] for name, shape in layers.items()},
    }


def _llama_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    kind, width, inner = config["model_type"], config["hidden_size"], config["intermediate_size"]
    head = config.get("head_dim", width // config["num_attention_heads"])
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    layer: dict[str, tuple[int, ...]] = {
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    if kind in ("qwen3", "gemma3_text"):
        layer |= {"self_attn.q_norm": (head,), "self_attn.k_norm": (head,)}
    if kind == "gemma3_text":
        layer |= {"pre_feedforward_layernorm": (width,), "post_feedforward_layernorm": (width,)}
    table = (config["vocab_size"], width)
    shapes = {"model.embed_tokens.weight": table, "model.norm.weight": (width,)}
    if not config.get("tie_word_embeddings", kind == "gemma3_text"):
        shapes["lm_head.weight"] = table
    biased = ("q_proj", "k_proj", "v_proj") if kind == "qwen2" else ()
    for i in range(config["num_hidden_layers"]):
        for name, shape in layer.items():
            shapes[f"model.layers.{i}.{name}.weight"] = shape
            if name.endswith("proj" if config.get("mlp_bias") else biased):
                shapes[f"model.layers.{i}.{name}.bias"] = shape[:1]
    return shapes


def shapes(config: Config) -> dict[str, tuple[int, ...]]:
    return _gpt2_shapes(config) if config["model_type"] == "gpt2" else _llama_shapes(config)


def weights(config: Config) -> Tensors:
    """Float32 that float16 and bfloat16 hold exactly."""

    def drawn(name: str, shape: tuple[int, ...]) -> Any:
        steps = np.random.RandomState(zlib.crc32(name.encode())).randint(-31, 32, shape)
        is_scale = len(shape) == 1 and name.endswith("weight")
        return (steps / 128 + is_scale).astype(np.float32)

    return {name: drawn(name, shape) for name, shape in shapes(config).items()}


def write_folder(
    folder: Path, config: Config, tensors: Tensors | None = None, shards: int = 1
) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    tensors = weights(config) if tensors is None else tensors
    if shards == 1:
        safetensors.numpy.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        return folder
    files = {
        name: f"model-{i % shards + 1:05}-of-{shards:05}.safetensors"
        for i, name in enumerate(tensors)
    }
    for file in set(files.values()):
        own = {name: tensor for name, tensor in tensors.items() if files[name] == file}
        safetensors.numpy.save_file(own, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return folder


def _architecture(config: Config) -> str:
    return str(config["model_type"]).removesuffix("_text")


def gguf_tensors(config: Config, tensors: Tensors | None = None) -> Tensors:
    """Under GGUF's names, and with the changes that llama.cpp's converter makes."""
    kind = _architecture(config)
    code = next(code for code, name in gguf.MODEL_ARCH_NAMES.items() if name == kind)
    names = gguf.get_tensor_name_map(code, config.get("num_hidden_layers", config.get("n_layer")))
    converted = {}
    for name, tensor in (weights(config) if tensors is None else tensors).items():
        if kind == "gpt2" and ".c_" in name:
            tensor = tensor.T
        if kind == "gemma3" and name.endswith("norm.weight"):
            tensor = tensor + 1
        if kind == "llama" and ("q_proj" in name or "k_proj" in name):
            heads = config["num_attention_heads" if "q_proj" in name else "num_key_value_heads"]
            halves = tensor.reshape(heads, 2, -1, *tensor.shape[1:])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        converted[names.get_name(name, (".weight", ".bias"))] = np.ascontiguousarray(tensor)
    return converted


def gguf_writer(path: Path, config: Config, **options: Any) -> gguf.GGUFWriter:
    """With the model's settings, for `finish_gguf`."""
    writer = gguf.GGUFWriter(path, _architecture(config), **options)
    adders = {
        "hidden_size": writer.add_embedding_length,
        "n_embd": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "num_hidden_layers": writer.add_block_count,
        "n_layer": writer.add_block_count,
        "num_attention_heads": writer.add_head_count,
        "n_head": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "max_position_embeddings": writer.add_context_length,
        "n_positions": writer.add_context_length,
        "head_dim": writer.add_key_length,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
    }
    for key in adders.keys() & config.keys():
        adders[key](config[key])
    if _architecture(config) == "gemma3":
        writer.add_sliding_window(config["sliding_window"])
    if scaling := config.get("rope_scaling"):
        writer.add_rope_scaling_type(
            gguf.RopeScalingType(scaling.get("type") or scaling["rope_type"])
        )
        writer.add_rope_scaling_factor(scaling["factor"])
    return writer


def finish_gguf(writer: gguf.GGUFWriter, tensors: Tensors) -> None:
    """A tensor is an array, or a pair of its bytes and their type."""
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_gguf(path: Path, config: Config, tensors: Tensors | None = None) -> Path:
    finish_gguf(gguf_writer(path, config), gguf_tensors(config) if tensors is None else tensors)
    return path


# ---- A model that writes text: a token for each byte, a few merges, and control tokens ----

CONTROL = ["<|end|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{{ m.content | replace('/quiet', '') }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_MERGES = [("t", "h"), ("th", "e"), ("Ġ", "the"), ("<", "|")]
VOCABULARY = [*gguf.vocab.bytes_to_unicode().values(), *map("".join, _MERGES), *CONTROL]
TEXT_CONFIG = _LLAMA | {
    "vocab_size": len(VOCABULARY),
    "eos_token_id": VOCABULARY.index("<|end|>"),
    "max_position_embeddings": 4096,
}


def write_text_folder(
    folder: Path, template: str | None = TEMPLATE, tensors: Tensors | None = None
) -> Path:
    write_folder(folder, TEXT_CONFIG, tensors)
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    by_bytes = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": False,
        "use_regex": True,
    }
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": VOCABULARY.index(each), "content": each, "special": True} | flags
            for each in CONTROL
        ],
        "pre_tokenizer": by_bytes,
        "decoder": by_bytes,
        "model": {
            "type": "BPE",
            "vocab": {token: i for i, token in enumerate(VOCABULARY)},
            "merges": _MERGES,
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    return folder


def write_text_gguf(path: Path, splitting: str = "gpt-2", control_type: int = 3) -> Path:
    writer = gguf_writer(path, TEXT_CONFIG)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting)
    writer.add_token_list(VOCABULARY)
    writer.add_token_types([control_type if token in CONTROL else 1 for token in VOCABULARY])
    writer.add_token_merges([" ".join(pair) for pair in _MERGES])
    writer.add_eos_token_id(TEXT_CONFIG["eos_token_id"])
    writer.add_chat_template(TEMPLATE)
    finish_gguf(writer, gguf_tensors(TEXT_CONFIG))
    return path
