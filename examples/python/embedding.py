"""Sentence embeddings from MiniLM, which the other examples share."""

from typing import Any

import numpy as np
import tenon
import tenon.numpy as tnp
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MODEL = hf_hub_download(REPOSITORY, "onnx/model.onnx")
TOKENIZER = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()


def tokenise(texts: list[str]) -> dict[str, Any]:
    rows = TOKENIZER.encode_batch(texts, padding=Padding(), truncation=Truncation(256))
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {
        name: np.array([getattr(row, field) for row in rows], np.int64)
        for name, field in fields.items()
    }


def embed(model: tenon.Model, inputs: dict[str, Any]) -> Any:
    """A unit vector for each text. Under jit, the model and the pooling are one program."""
    total = (model(inputs)["last_hidden_state"] * inputs["attention_mask"][..., None]).sum(1)
    return total / tnp.sqrt((total * total).sum(1, keepdims=True))
