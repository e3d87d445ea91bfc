"""Finds a model on the disk, or downloads it from the Hugging Face Hub."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from tenon._errors import Error, make_error

_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*(/\w[\w.-]*)?)(:(?P<variant>[\w./-]+))?")
_LATER_PART = re.compile(r"-(?!00001)\d{5}-of-\d{5}\.gguf$")
_FOLDER_FILES = re.compile(
    r"(generation_|tokenizer_)?config\.json|tokenizer\.json|special_tokens_map\.json"
    r"|chat_template\.(jinja|json)|model(-[^/]*)?\.safetensors(\.index\.json)?"
)
_PREFERRED_VARIANTS = ("Q4_K_M", "Q8_0", "Q4_0")


def choose_files(files: Sequence[str], variant: str | None) -> tuple[list[str], str]:
    """Of a repository's files: those to download, and the one to load, which is "" for a folder."""
    if variant is None and "config.json" in files:
        wanted = [name for name in files if _FOLDER_FILES.fullmatch(name)]
        if any(name.endswith(".safetensors") for name in wanted):
            return wanted, ""
    models = [
        name
        for name in files
        if name.endswith(".gguf") and not _LATER_PART.search(name) and "mmproj" not in name
    ]
    if not models:
        kinds = "no GGUF file" if variant else "neither safetensors nor a GGUF file"
        raise make_error("FileNotFoundError", f"the repository has {kinds}")
    for each in [variant] if variant else [*_PREFERRED_VARIANTS, ""]:
        word = re.compile(rf"(^|[-._/]){re.escape(each)}($|[-.])" if each else "", re.IGNORECASE)
        found = [name for name in models if word.search(name)]
        if len(found) == 1:
            stem = re.sub(r"00001-of-\d{5}\.gguf$", "", found[0])
            return [name for name in files if name.startswith(stem)], found[0]
    raise make_error("ValueError", f"name one file after a colon, of {', '.join(models)}")


def _download(repository: str, variant: str | None) -> Path:
    import huggingface_hub  # It is slow to import, and a model on the disk does without it.

    try:
        files = huggingface_hub.list_repo_files(repository)
    except Exception:
        # Without a network, what an earlier run has downloaded still serves.
        cache = Path(
            huggingface_hub.constants.HF_HUB_CACHE, f"models/{repository}".replace("/", "--")
        )
        if not (cache / "refs/main").exists():
            raise
        snapshot = cache / "snapshots" / (cache / "refs/main").read_text().strip()
        files = [str(path.relative_to(snapshot)) for path in snapshot.rglob("*")]
        return snapshot / choose_files(files, variant)[1]
    wanted, entry = choose_files(files, variant)
    return Path(huggingface_hub.snapshot_download(repository, allow_patterns=wanted), entry)


def locate(model: str | os.PathLike[str]) -> Path:
    """A path that exists, or else "owner/name", with perhaps ":Q8_0" to choose a GGUF file."""
    if os.path.exists(model):
        return Path(model)
    name = _HUB_NAME.fullmatch(model) if isinstance(model, str) else None
    if not name or name["repository"].endswith(".gguf"):
        raise make_error("FileNotFoundError", f'there is no file or folder "{model}"')
    try:
        return _download(name["repository"], name["variant"])
    except Error:
        raise
    except Exception as error:  # The hub's client raises those of its HTTP library too.
        raise make_error(
            "OSError", f'"{model}" is no file or folder, and the hub did not give it: {error}'
        ) from error
