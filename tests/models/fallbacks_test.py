"""What runs on `reference` in the real models: those published, and those in $TENON_MODELS."""

import os
from collections import Counter
from importlib.metadata import distribution
from pathlib import Path

import pytest
import tenon
from huggingface_hub import hf_hub_download

MODELS = Path(os.environ["TENON_MODELS"])
PUBLISHED = {
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
FILES = {
    "silero": distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx"),
    **{f"{path.parent.name}/{path.stem}": path for path in sorted(MODELS.glob("*/*.onnx"))},
}


def listed_for(name):
    lines = Path("tests/models/fallbacks.txt").read_text().splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    return {(op, dtype): int(count) for model, op, dtype, count in rows if model == name}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", [*PUBLISHED, *FILES])
def test_only_what_is_listed_falls_back(name):
    model = tenon.load(FILES.get(name) or hf_hub_download(*PUBLISHED[name]), backend="cpu")
    found = Counter((each.operation, each.type.partition("[")[0]) for each in model.fallbacks)
    listed = Counter(listed_for(name))
    assert not found - listed, "these are new, and the list may only shrink"
    assert not listed - found, "these no longer fall back, so take them off the list"
