"""`endurance.py MODEL SECONDS [FLAG]...`: 32 clients come, go and send bad requests to a server.

It fails if the server's memory grows, or if a greedy answer is not that of a lone run, but for
near ties.
"""

import collections
import contextlib
import http.client
import json
import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tenon
from tenon.text import LanguageModel

from tests.language.serving import Server, served

CLIENTS = 32
PROMPTS = [f"{'A story. ' * (5 * (i % 4))}Count from {i}:" for i in range(12)]
BAD_BODIES = [
    "{",
    "[]",
    '{"prompt": [-1]}',
    '{"prompt": "a", "top_p": 7}',
    json.dumps({"prompt": "a b " * 9000}),
]
GREEDY_TOKENS = 12
# In logits. With 8-bit activations, a sum in another order moves a logit by a tenth or so.
NEAR_TIE = 0.25

Answers = set[tuple[str, str]]  # Each with its prompt.


def _post(server: Server, body: Any) -> contextlib.closing[http.client.HTTPConnection]:
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request(
        "POST", "/v1/completions", body if isinstance(body, str) else json.dumps(body)
    )
    return contextlib.closing(connection)


def _greedy(server: Server, prompt: str) -> str:
    with _post(
        server, {"prompt": prompt, "temperature": 0, "max_tokens": GREEDY_TOKENS}
    ) as connection:
        return str(json.load(connection.getresponse())["choices"][0]["text"])


def _client(server: Server, seed: int, end: float, answers: Answers) -> collections.Counter[str]:
    draw, counts = random.Random(seed), collections.Counter[str]()
    while time.monotonic() < end:
        action, prompt = draw.choice(["greedy", "sampled", "left", "bad"]), draw.choice(PROMPTS)
        counts[action] += 1
        novel = {"prompt": f"{prompt} {draw.random()}", "stream": True}
        if action == "greedy":
            answers.add((prompt, _greedy(server, prompt)))
        elif action == "sampled":
            with _post(server, novel | {"max_tokens": draw.randint(1, 24)}) as connection:
                assert connection.getresponse().read().endswith(b"data: [DONE]\n\n")
        elif action == "left":
            with _post(server, novel | {"max_tokens": 2000, "stream": draw.random() < 0.5}):
                time.sleep(draw.random() / 2)
        else:
            with _post(server, draw.choice(BAD_BODIES)) as connection:
                assert connection.getresponse().status == 400
    return counts


def _is_greedy(model: LanguageModel, prompt: str, answer: str) -> bool:
    """Whether a lone run can write the answer with tokens that are the best, or nearly."""
    decode = model._vocabulary._tokenizer.decode

    def goes_on(session: tenon.Session, unread: list[int], written: list[int]) -> bool:
        if len(written) == GREEDY_TOKENS or model._vocabulary.end_tokens & set(written):
            return bool(decode(written) == answer)
        logits = np.asarray(session.run({"input_ids": [unread]})["logits"])[0]
        return any(
            goes_on(session.fork(), [token], [*written, token])
            for token in map(int, np.flatnonzero(logits >= logits.max() - NEAR_TIE))
            if answer.startswith(decode([*written, token]).rstrip("\ufffd"))
        )

    return goes_on(model.model.session(), model.complete(prompt).prompt_tokens, [])


def main(model: str, seconds: str, *flags: str) -> None:
    with served(model, *flags) as server, ThreadPoolExecutor(CLIENTS) as pool:
        answers: Answers = set()
        end = time.monotonic() + float(seconds)
        clients = [pool.submit(_client, server, seed, end, answers) for seed in range(CLIENTS)]
        sizes = []
        while time.monotonic() < end:
            sizes.append(server.megabytes())
            time.sleep(float(seconds) / 100)
        counts = sum((each.result() for each in clients), collections.Counter[str]())
    fifths = [
        statistics.median(sizes[len(sizes) * i // 5 : len(sizes) * (i + 1) // 5]) for i in range(5)
    ]
    print(dict(counts), "; MB in each fifth of the time:", *(f"{each:.0f}" for each in fifths))
    lone = LanguageModel(model, threads=1)
    wrong = [each for each in answers if not _is_greedy(lone, *each)]
    print(f"{len(answers)} distinct greedy answers to {len(PROMPTS)} prompts; {len(wrong)} wrong")
    assert not wrong, wrong
    assert fifths[4] < 1.05 * fifths[2], "memory grows"


if __name__ == "__main__":
    main(*sys.argv[1:])
