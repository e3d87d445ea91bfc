"""`tenon serve` on a tiny model, through the real openai client."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from tenon.text import LanguageModel

from tests.language import tiny
from tests.language.serving import served

KEY = "open-sesame"
HELLO = [{"role": "user", "content": "hello"}]
GREEDY = {"model": "tiny", "temperature": 0, "max_tokens": 16}
ENDLESS = {"model": "tiny", "prompt": "a", "max_tokens": 4000, "n": 4, "ignore_eos": True}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tiny.write_text_gguf(tmp_path_factory.mktemp("model") / "tiny.gguf")


@pytest.fixture(scope="module")
def lone(path):
    return LanguageModel(path, prefix_memory=0)


@pytest.fixture(scope="module")
def server(path):
    with served(
        path, "--api-key", KEY, "--batch", "4", "--queue", "8", "--max-body", "200000"
    ) as running:
        yield running


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=server.url, api_key=KEY, max_retries=0) as opened:
        yield opened


def post(server, body, route="completions", **options):
    """The connection, once the request has been sent."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    text = json.dumps(body) if isinstance(body, dict) else body
    connection.request("POST", f"/v1/{route}", text, {"Authorization": f"Bearer {KEY}"}, **options)
    return connection


def test_it_lists_its_model_to_those_who_have_the_key(client):
    assert (
        [each.id for each in client.models.list()]
        == [client.models.retrieve("tiny").id]
        == ["tiny"]
    )
    stranger = client.with_options(api_key="wrong")
    with pytest.raises(openai.AuthenticationError):
        stranger.models.list()
    with pytest.raises(openai.AuthenticationError):
        stranger.chat.completions.create(messages=HELLO, **GREEDY)


def test_a_chat_is_that_of_a_lone_run_whole_or_streamed(client, lone):
    want = lone.generate(HELLO, temperature=0, max_tokens=16)
    whole = client.chat.completions.create(messages=HELLO, **GREEDY)
    choice = whole.choices[0]
    assert (choice.message.role, choice.message.content) == ("assistant", want.text)
    assert choice.finish_reason == want.finish_reason
    counts = len(want.prompt_tokens), len(want.tokens)
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == counts

    *chunks, last = client.chat.completions.create(
        messages=HELLO, stream=True, stream_options={"include_usage": True}, **GREEDY
    )
    assert len(chunks) > 3 and chunks[0].choices[0].delta.role == "assistant"
    assert "".join(each.choices[0].delta.content for each in chunks) == want.text
    assert [each.choices[0].finish_reason for each in chunks[-2:]] == [None, want.finish_reason]
    assert (last.choices, last.usage.total_tokens) == ([], sum(counts))
    assert last.usage.prompt_tokens_details.cached_tokens == counts[0] - 1


def test_a_completion_takes_texts_or_tokens_and_several_choices(client, lone):
    got = client.completions.create(prompt=["one", [5, 6]], model="tiny", n=2, seed=7, top_p=0.9)
    options = {"temperature": 1, "top_p": 0.9, "max_tokens": 16}
    want = [
        lone.complete(prompt, seed=seed, **options).text
        for prompt in ("one", [5, 6])
        for seed in (7, 8)
    ]
    assert [(each.index, each.text) for each in got.choices] == list(enumerate(want))
    assert got.usage.prompt_tokens == 5

    whole = lone.complete("one", temperature=0, max_tokens=16).text
    chunks = list(client.completions.create(prompt="one", stream=True, stop=whole[5:8], **GREEDY))
    assert "".join(each.choices[0].text for each in chunks) == whole[: whole.index(whole[5:8])]
    assert chunks[-1].choices[0].finish_reason == "stop"


BAD_REQUESTS = [
    ("completions", "{", 400, "not valid JSON"),
    ("completions", "[" * 100_000, 400, "not valid JSON"),
    ("completions", "[]", 400, "JSON object"),
    ("completions", " " * 200_001, 413, "limit of 200000"),
    ("completions", {}, 400, "prompt must be"),
    ("completions", {"prompt": "x" * 5000}, 400, "context of 4096"),
    ("completions", {"prompt": "\ud800"}, 400, "not valid Unicode"),
    ("completions", {"prompt": [10**6]}, 400, "each token"),
    ("completions", {"prompt": [[-1, {}]]}, 400, "each token"),
    ("completions", {"prompt": "a", "temperature": float("nan")}, 400, "temperature"),
    ("completions", {"prompt": "a", "max_tokens": -1}, 400, "max_tokens"),
    ("completions", {"prompt": "a", "n": 10**9}, 400, "n must be"),
    ("completions", {"prompt": "a", "stop": [1]}, 400, "stop"),
    ("completions", {"prompt": "a", "logit_bias": {"99999": 1}}, 400, "each token"),
    ("completions", {"prompt": "a", "logprobs": 0}, 400, "logprobs is not supported"),
    ("chat/completions", {"messages": []}, 400, "messages"),
    ("chat/completions", {"messages": [{"role": [], "content": "a"}]}, 400, "role"),
    ("chat/completions", {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400, "content"),
    ("chat/completions", {"messages": HELLO, "tools": [{}]}, 400, "tools is not supported"),
    ("chat/completions", {"messages": HELLO, "stream": "yes"}, 400, "stream"),
    ("embeddings", {}, 404, "Not Found"),
]  # fmt: skip


def test_clients_get_the_answers_of_lone_runs_while_others_send_bad_requests(server, client, lone):
    prompts = ["shared " * 20 + "x" * length for length in range(0, 480, 20)]

    def complete(prompt):
        return client.completions.create(prompt=prompt, **GREEDY).choices[0].text

    with ThreadPoolExecutor(8) as pool:
        texts = pool.map(complete, prompts)
        for route, body, status, message in BAD_REQUESTS:
            response = post(server, body, route).getresponse()
            assert response.status == status, message
            assert message in json.load(response)["error"]["message"]
        assert list(texts) == [
            lone.complete(each, temperature=0, max_tokens=16).text for each in prompts
        ]


def test_a_body_of_unstated_length_is_bounded_too(server):
    assert post(server, iter([b" " * 200_001]), encode_chunked=True).getresponse().status == 413


@pytest.mark.parametrize("streams", [True, False])
def test_the_queue_is_bounded_and_a_client_that_leaves_frees_its_place(streams, server):
    def status_comes(wanted, choices):
        for _ in range(20):
            probe = post(server, ENDLESS | {"stream": True, "n": choices})
            status = probe.getresponse().status
            probe.close()
            if status == wanted:
                return True
            time.sleep(0.02)
        return False

    # On a busy machine, a probe may take the room first.
    for pause in (0.1, 0.5, 2):
        time.sleep(pause)
        # These would take many seconds, which is far longer than the probes wait.
        connection = post(server, ENDLESS | {"stream": streams, "n": 11})
        time.sleep(pause)
        is_full = status_comes(429, choices=2)
        connection.close()
        if is_full:
            break
    assert is_full and status_comes(200, choices=12)
