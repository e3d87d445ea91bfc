"""What a checkpoint says about text: its tokenizer, its chat template and its context."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tokenizers

from tenon._errors import make_error
from tenon._native import private
from tenon.text._gguf_tokenizer import gguf_tokenizer

# The values of general.file_type for F32, F16 and BF16.
_GGUF_FLOAT_TYPES = (0, 1, 32)
_SETTINGS_MEBIBYTES, _TOKENIZER_MEBIBYTES = 16, 128


@dataclass
class Description:
    tokenizer: tokenizers.Tokenizer
    template: str | None
    named_tokens: dict[str, str]  # For the template, such as "bos_token".
    end_tokens: set[int]
    context: int | None
    is_quantised: bool = False


def _bounded(path: Path, mebibytes: int = _SETTINGS_MEBIBYTES) -> Path:
    if path.stat().st_size > mebibytes << 20:
        raise ValueError(f"{path.name} is longer than the limit of {mebibytes} MiB")
    return path


def _read_json(path: Path) -> dict[str, Any]:
    contents = json.loads(_bounded(path).read_bytes()) if path.exists() else {}
    if not isinstance(contents, dict):
        raise ValueError(f"{path.name} is not a JSON object")
    return contents


def _folder_template(folder: Path, settings: dict[str, Any]) -> str | None:
    if (folder / "chat_template.jinja").exists():
        return _bounded(folder / "chat_template.jinja").read_text(encoding="utf-8")
    template = (_read_json(folder / "chat_template.json") | settings).get("chat_template")
    if isinstance(template, list):
        return {each["name"]: each["template"] for each in template}.get("default")
    return template


def _describe_folder(folder: Path) -> Description:
    if not (folder / "config.json").exists():
        raise ValueError("it has no config.json")
    if not (folder / "tokenizer.json").exists():
        raise ValueError("it has no tokenizer.json; transformers' save_pretrained writes one")
    config = _read_json(folder / "config.json")
    config = (config.get("text_config") or {}) | config
    settings = _read_json(folder / "special_tokens_map.json")
    settings |= _read_json(folder / "tokenizer_config.json")
    end_tokens: set[int] = set()
    for source in (config, _read_json(folder / "generation_config.json")):
        given = source.get("eos_token_id")
        end_tokens.update(given if isinstance(given, list) else [] if given is None else [given])
    return Description(
        tokenizer=tokenizers.Tokenizer.from_file(
            _bounded(folder / "tokenizer.json", _TOKENIZER_MEBIBYTES)
        ),
        template=_folder_template(folder, settings),
        named_tokens={
            name: token["content"] if isinstance(token, dict) else token
            for name, token in settings.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        },
        end_tokens=end_tokens,
        context=config.get("max_position_embeddings", config.get("n_positions")),
    )


def _describe_gguf(path: Path) -> Description:
    metadata = private.gguf_metadata(path)
    tokenizer = gguf_tokenizer(metadata)
    ids = {
        name: metadata[key]
        for name in ("bos", "eos", "eot", "eom")
        if (key := f"tokenizer.ggml.{name}_token_id") in metadata
    }
    tokens = metadata["tokenizer.ggml.tokens"]
    return Description(
        tokenizer=tokenizer,
        template=metadata.get("tokenizer.chat_template"),
        named_tokens={f"{name}_token": tokens[token] for name, token in ids.items()},
        end_tokens={token for name, token in ids.items() if name != "bos"},
        context=metadata.get(f"{metadata.get('general.architecture')}.context_length"),
        is_quantised=metadata.get("general.file_type", 0) not in _GGUF_FLOAT_TYPES,
    )


def describe(path: Path) -> Description:
    try:
        return _describe_folder(path) if path.is_dir() else _describe_gguf(path)
    except KeyError as error:
        raise make_error("ModelError", f"{path}: it has no {error}") from None
    except (AttributeError, IndexError, RecursionError, TypeError, ValueError) as error:
        raise make_error("ModelError", f"{path}: {error}") from None
