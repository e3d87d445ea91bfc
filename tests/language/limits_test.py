"""Past a stated limit, a checkpoint or a request is refused within a cap on time and memory."""

import http.client
import json
import resource
import struct
import subprocess
import sys

import pytest

from tests.language import tiny
from tests.language.serving import served

SECONDS, BYTES = 10, 1 << 30
LOAD = """if True:
    import sys, tenon.text
    try:
        tenon.text.LanguageModel(sys.argv[1], adapter=sys.argv[2], threads=1)
    except tenon.Error as error:
        print(error)"""
ADAPTER = '{"peft_type": "LORA", "r": 1, "lora_alpha": 1, "use_dora": %s}'


def set_caps():
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (BYTES, BYTES))


def nested(depth):
    return "[" * depth + "]" * depth


def header(text):
    return struct.pack("<Q", len(text)) + text.encode()


def config(**changes):
    return json.dumps(tiny.TEXT_CONFIG | changes)


def long_names():
    inner = dict.fromkeys(map(str, range(10**6)), 0)
    for _ in range(3):
        inner = {"a" * 256: inner}
    return config(extra=inner)


FILES = {
    "a long config": ("config.json", lambda: config() + " " * 2**24, "limit of 16 MiB"),
    "many keys": ("config.json", long_names, "more keys than the limit of 65536"),
    "many layers": ("config.json", lambda: config(num_hidden_layers=10**9), "1024"),
    "a deep config": ("config.json", lambda: f'{{"a": {nested(100)}}}', "limit of 64"),
    "a deep adapter": ("adapter_config.json", lambda: ADAPTER % nested(10**6), "limit of 64"),
    "a deep header": ("model.safetensors", lambda: header('{"a":' + "[" * 9 * 10**7), "of 64"),
    "a full header": (
        "model.safetensors",
        lambda: header('{"a": [' + "[]," * 3 * 10**7 + "0]}"),
        "more values than the limit of 4194304",
    ),
    "long settings": ("tokenizer_config.json", lambda: " " * 2**25, "limit of 16 MiB"),
    "deep settings": ("tokenizer_config.json", lambda: nested(10**6), "recursion"),
    "a long tokenizer": ("tokenizer.json", lambda: " " * (2**27 + 1), "limit of 128 MiB"),
    "a long template": ("chat_template.jinja", lambda: "{{ 1 }}" * 10**6, "limit of 131072"),
    "a deep template": ("chat_template.jinja", lambda: f"{{{{ {nested(10**4)} }}}}", "be read"),
}


@pytest.mark.parametrize("case", FILES)
def test_a_file_past_a_limit_is_refused_under_the_caps(case, tmp_path):
    name, make_contents, message = FILES[case]
    tiny.write_text_folder(tmp_path)
    contents = make_contents()
    (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    command = [sys.executable, "-c", LOAD, tmp_path, tmp_path if "adapter" in name else ""]
    assert message in subprocess.check_output(command, text=True, preexec_fn=set_caps)
    (tmp_path / name).unlink()


def test_the_costliest_bodies_within_the_limit_are_answered_under_the_caps(tmp_path):
    room = 2**20 - 200
    message = {"role": "user", "content": ""}
    bodies = [
        ("completions", {"prompt": "a" * room, "n": 16}),
        ("completions", {"prompt": "<" * room}),
        ("completions", {"prompt": ["a b" * (room // 50)] * 16}),
        ("completions", {"prompt": [1] * (room // 3)}),
        ("completions", {"prompt": [[]] * (room // 4)}),
        ("completions", {"prompt": "a", "logit_bias": dict.fromkeys(range(room // 13), 1)}),
        ("chat/completions", {"messages": [message] * (room // 34), "n": 16}),
    ]
    with served(tiny.write_text_gguf(tmp_path / "tiny.gguf")) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_CPU, (3 * SECONDS, 3 * SECONDS))
        for route, body in bodies:
            connection = http.client.HTTPConnection("127.0.0.1", server.port)
            connection.request("POST", f"/v1/{route}", json.dumps(body))
            assert connection.getresponse().status == 400
        assert server.megabytes("VmHWM") < BYTES >> 20
