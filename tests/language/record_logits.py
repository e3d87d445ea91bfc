"""Writes transformers_logits.npz: what transformers gives for each of tiny.CONFIGS.

Run it from the root as `python -m tests.language.record_logits`, in the environment of
tests/models/exporter-packages.txt. tests/models/checkpoints_test.py checks the record.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from tests.language import tiny

RECORD = Path(__file__).with_name("transformers_logits.npz")


def logits_of(folder: Path | str, tokens: Any) -> Any:
    model, loading = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not loading["missing_keys"] and not loading["unexpected_keys"], loading
    with torch.no_grad():
        return model(torch.tensor(tokens)).logits.numpy()


def tiny_logits() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        return {
            name: logits_of(tiny.write_folder(Path(scratch, name), config), tiny.TOKENS)
            for name, config in tiny.CONFIGS.items()
        }


if __name__ == "__main__":
    np.savez(RECORD, **tiny_logits())
