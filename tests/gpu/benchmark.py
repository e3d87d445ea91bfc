"""An encoder shaped as MiniLM and a decoder shaped as GPT-2, beside eager PyTorch on one GPU.

Both sides take their inputs from the host's memory and bring their outputs back to it.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tenon
import tenon.numpy as tnp
import torch
import torch.nn.functional as F

RANDOM = np.random.default_rng(0)
HEADS = 12


def noise(*shape: int) -> Any:
    return RANDOM.standard_normal(shape, np.float32) * np.float32(0.03)


def make_weights(words: int, width: int, depth: int) -> tuple[Any, Any, list[Any]]:
    sizes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    norms = [(1 + noise(width), noise(width)) for _ in range(2)]
    layers = [[(noise(n, m), noise(m)) for n, m in sizes] + norms for _ in range(depth)]
    return noise(words, width), noise(1024, width), layers


def on_gpu(tree: Any) -> Any:
    return (
        torch.from_numpy(tree).cuda() if isinstance(tree, np.ndarray) else [on_gpu(x) for x in tree]
    )


def tenon_network(weights: Any, ids: Any, places: Any, caches: Any = None) -> Any:
    x = tnp.asarray(weights[0])[ids] + tnp.asarray(weights[1])[places]
    for i, (qkv, out, up, down, first, second) in enumerate(weights[2]):
        parts = tnp.split(x @ qkv[0] + qkv[1], 3, -1)
        q, k, v = (
            part.reshape(*ids.shape, HEADS, x.shape[2] // HEADS).transpose(0, 2, 1, 3)
            for part in parts
        )
        if caches:
            caches[i][0].append(k)
            caches[i][1].append(v)
            k, v = caches[i][0][...], caches[i][1][...]
        mixed = tenon.nn.softmax(q @ k.swapaxes(2, 3) * q.shape[3] ** -0.5) @ v
        x = tenon.nn.layer_norm(
            x + mixed.transpose(0, 2, 1, 3).reshape(x.shape) @ out[0] + out[1], *first
        )
        x = tenon.nn.layer_norm(x + tenon.nn.gelu(x @ up[0] + up[1]) @ down[0] + down[1], *second)
    return x[:, -1] @ weights[0].T if caches else x


def torch_network(weights: Any, ids: Any, start: int = 0, caches: Any = None) -> Any:
    (batch, length), width = ids.shape, weights[0].shape[1]
    x = (weights[0][torch.from_numpy(ids).cuda()] + weights[1][start : start + length]).view(
        -1, width
    )
    for i, (qkv, out, up, down, first, second) in enumerate(weights[2]):
        parts = (
            torch.addmm(qkv[1], x, qkv[0]).view(batch, length, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        )
        keys = parts[1:]
        if caches is not None:
            caches[i, ..., start : start + length, :] = keys
            keys = caches[i, ..., : start + length, :]
        mixed = F.scaled_dot_product_attention(parts[0], *keys).transpose(1, 2).reshape(x.shape)
        x = F.layer_norm(x + torch.addmm(out[1], mixed, out[0]), (width,), *first)
        x = F.layer_norm(
            x + torch.addmm(down[1], F.gelu(torch.addmm(up[1], x, up[0])), down[0]),
            (width,),
            *second,
        )
    x = x.view(batch, length, width)
    return (x if caches is None else x[:, -1] @ weights[0].T).cpu().numpy()


def compare(name: str, ours: Callable[[], Any], theirs: Callable[[], Any], count: int = 50) -> None:
    expected = theirs()
    error = np.linalg.norm(np.asarray(ours()) - expected) / np.linalg.norm(expected)
    assert error < 1e-4, f"{name}: the outputs differ by {error:.1e} of their norm"

    def block(run: Callable[[], Any]) -> float:
        start = time.perf_counter()
        for _ in range(count):
            run()
        return (time.perf_counter() - start) / count * 1000

    rounds = [(block(ours), block(theirs)) for _ in range(9)]
    a, b = (statistics.median(side) for side in zip(*rounds, strict=True))
    print(f"| {name} | {a:.3g} ms | {b:.3g} ms | {b / a:.2f}× |", flush=True)


def products() -> None:
    size, matrix = 4096, noise(4096, 4096) / 2
    placed = on_gpu(matrix)

    def chain(row: Any, weights: Any) -> Any:
        x = row[:, None] * row
        for _ in range(8):
            x = x @ weights
        return x.sum(0)

    model = tenon.trace(
        lambda row: chain(row, tnp.asarray(matrix)), {"row": f"f32[{size}]"}, backend="cuda"
    )
    session, row = model.session(), noise(size)
    compare(
        "8 products of 4096×4096 (cuBLAS)",
        lambda: session.run({"row": row})["output"],
        lambda: chain(on_gpu(row), placed).cpu().numpy(),
        count=3,
    )


def encoder() -> None:
    weights = make_weights(30522, 384, 6)
    types = {"ids": "i64[batch, length]", "places": "i64[length]"}
    session = tenon.trace(
        lambda *given: tenon_network(weights, *given), types, backend="cuda"
    ).session()
    placed = on_gpu(weights)

    def at(batch: int) -> None:
        feed = {"ids": RANDOM.integers(0, 30522, (batch, 128)), "places": np.arange(128)}
        compare(
            f"Encoder, {batch}×128",
            lambda: session.run(feed)["output"],
            lambda: torch_network(placed, feed["ids"]),
        )

    at(1)
    at(8)


def decoder() -> None:
    weights = make_weights(50257, 768, 12)
    refs = [
        [tenon.Ref(np.zeros((1, HEADS, 0, 64), "f"), growing=[2]) for _ in "kv"] for _ in range(12)
    ]
    types = {"ids": "i64[1, length]", "places": "i64[length]"}
    model = tenon.trace(
        lambda ids, at: tenon_network(weights, ids, at, refs), types, backend="cuda"
    )
    placed, caches = on_gpu(weights), torch.zeros(12, 2, 1, HEADS, 1024, 64, device="cuda")

    def at(context: int) -> None:
        session, prompt = model.session(), RANDOM.integers(0, 50257, (1, context))
        session.run({"ids": prompt, "places": np.arange(context)})
        torch_network(placed, prompt, 0, caches)
        mark, token, count = session.checkpoint(), prompt[:, :1], 16

        def ours() -> Any:
            logits = [
                session.run({"ids": token, "places": np.array([context + i])}) for i in range(count)
            ]
            session.rollback(mark)
            return logits[-1]["output"]

        def theirs() -> Any:
            return [torch_network(placed, token, context + i, caches) for i in range(count)][-1]

        compare(f"Decoder, {count} tokens from context {context}", ours, theirs, count=3)

    at(16)
    at(1000)


if __name__ == "__main__":
    torch.backends.cuda.matmul.allow_tf32 = False
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, float32\n")
    print("| Work | Tenon | PyTorch | Ratio |\n|---|--:|--:|--:|")
    with torch.inference_mode():
        products()
        encoder()
        decoder()
