"""Beside PyTorch, in the exporter's environment. check.sh runs this."""

import os
from pathlib import Path

import numpy as np
import tenon
import torch
import transformers

from tests.models.comparison import sentences


def test_minilms_gradients_match():
    path = Path(os.environ["TENON_MODELS"], "minilm-export/model.onnx")
    model, inputs = tenon.load(path, trainable=["*"]), sentences(3, 11, padded=True)
    direction = np.random.default_rng(0).normal(size=(3, 11, 384)).astype(np.float32)
    parameters = model.parameters()
    ours = tenon.grad(lambda given: (model(inputs | given)["last_hidden_state"] * direction).sum())(
        parameters
    )

    peer = transformers.AutoModel.from_pretrained(
        "sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False
    )
    peer.embeddings.word_embeddings.padding_idx = None  # Or PyTorch drops that row's gradient.
    hidden = peer(
        **{name: torch.from_numpy(each) for name, each in inputs.items()}
    ).last_hidden_state
    (hidden * torch.from_numpy(direction)).sum().backward()
    # The exporter transposes matrices and drops their names, so they are told by their contents.
    names = {np.asarray(ref).tobytes(): name for name, ref in parameters.items()}
    for title, weight in peer.named_parameters():
        values, expected = weight.detach().numpy(), weight.grad.numpy()
        if values.tobytes() not in names:
            values, expected = values.T, expected.T
        if not title.endswith("key.bias"):  # Softmax ignores it, so its gradient is rounding noise.
            error = np.linalg.norm(np.asarray(ours[names[values.tobytes()]]) - expected)
            assert error < 1e-3 * np.linalg.norm(expected), title


def test_tensors_pass_both_ways_without_a_copy():
    theirs = torch.arange(6.0).reshape(2, 3).T
    assert torch.from_dlpack(tenon.from_dlpack(theirs)).data_ptr() == theirs.data_ptr()
    assert tenon.jit(lambda x: x * 2)(theirs).tolist() == (theirs * 2).tolist()
