"""`tenon generate` and `tenon serve`."""

import argparse
import contextlib
import ipaddress
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tenon
from tenon.text._model import (
    DEFAULT_BATCH,
    DEFAULT_CONTEXT,
    DEFAULT_PREFIX_MEMORY,
    LanguageModel,
    Reply,
)
from tenon.text._sampling import Sampling

_FAILED, _INTERRUPTED = 1, 130
_SAMPLING_FLAGS = ("temperature", "top_k", "top_p", "seed", "stop", "max_tokens")
_MODEL_FLAGS = ("adapter", "backend", "threads", "precision", "context", "batch", "prefix_memory")
# A model's text must not drive the terminal.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _whole_number(least: int, most: int = 2**63) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"it must be from {least} to {most}")
        return int(text)

    return whole_number


def _parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"tenon {command}", description=description)
    add, count = parser.add_argument, _whole_number(1)
    add(
        "model",
        metavar="MODEL",
        help="A GGUF file, a Hugging Face folder, or OWNER/NAME[:Q8_0] on the hub",
    )
    add("--adapter", metavar="FOLDER", help="A LoRA adapter, in PEFT's format")
    add("--backend", metavar="NAME", help="Ask this backend first; fail if it is absent")
    add("--threads", type=count, metavar="N", help="The default is one for each core")
    add(
        "--precision",
        choices=["f32", "bf16", "int8", "tf32", "f16"],
        help="The default is int8 for a quantised file, and else f32",
    )
    add(
        "--context",
        type=count,
        metavar="N",
        help=f"The most tokens of a prompt and its reply (the model's, up to {DEFAULT_CONTEXT})",
    )
    return parser


def _generate_parser() -> argparse.ArgumentParser:
    parser = _parser("generate", "Write a reply to PROMPT or, without one, hold a chat.")
    add = parser.add_argument
    add("prompt", metavar="PROMPT", nargs="?", help="With -, it is the standard input")
    add("--system", metavar="TEXT", help="The system's message")
    add("--raw", action="store_true", help="Continue PROMPT, without the chat template")
    add("--temperature", type=float, metavar="T", help="0 takes the likeliest token (0.7)")
    add("--top-k", type=int, metavar="K", help="Draw from the K likeliest tokens")
    add(
        "--top-p",
        type=float,
        metavar="P",
        help="Draw from the fewest tokens that have this probability",
    )
    add("--seed", type=int, metavar="N", help="Make the draws repeat")
    add("--stop", action="append", metavar="TEXT", help="End before this text; may be repeated")
    add("--max-tokens", type=int, metavar="N", help="The default is all that the context holds")
    return parser


def _serve_parser() -> argparse.ArgumentParser:
    parser = _parser("serve", "Serve a model through OpenAI's API.")
    add, amount = parser.add_argument, _whole_number(0)
    add("--host", default="127.0.0.1", help="The address to listen on (%(default)s)")
    add(
        "--port",
        type=_whole_number(0, 65535),
        default=8000,
        metavar="N",
        help="0 takes a free one (%(default)s)",
    )
    add(
        "--api-key",
        default=os.environ.get("TENON_API_KEY"),
        metavar="KEY",
        help="Refuse requests without it ($TENON_API_KEY)",
    )
    add("--name", help="The model's name in responses")
    add(
        "--batch",
        type=_whole_number(1, 1024),
        metavar="N",
        help=f"The most replies written at once ({DEFAULT_BATCH})",
    )
    add(
        "--queue",
        type=amount,
        default=64,
        metavar="N",
        help="The most that wait for the batch (%(default)s)",
    )
    add(
        "--max-body",
        type=amount,
        default=1 << 20,
        metavar="BYTES",
        help="The longest request (%(default)s)",
    )
    add(
        "--prefix-memory",
        type=amount,
        metavar="BYTES",
        help=f"For the caches of earlier requests ({DEFAULT_PREFIX_MEMORY})",
    )
    return parser


def _given(arguments: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def _print_reply(reply: Reply) -> None:
    try:
        for piece in reply:
            print(
                _CONTROL_CHARACTERS.sub("", piece) if sys.stdout.isatty() else piece,
                end="",
                flush=True,
            )
    finally:
        reply.cancel()
        print(flush=True)


def _hold_chat(model: LanguageModel, system: str | None, sampling: dict[str, Any]) -> None:
    chat, is_typed = model.chat(system), sys.stdin.isatty()
    if is_typed:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  It gives `input` editing and a history.
        print(
            "/undo takes back a turn, Ctrl-C stops a reply, and /exit or Ctrl-D leaves.",
            file=sys.stderr,
        )
    while True:
        try:
            line = input("> " if is_typed else "").strip()
        except EOFError:
            return
        if line == "/exit":
            return
        if line == "/undo":
            print("(undone)" if chat.undo() else "(nothing to undo)", file=sys.stderr)
        elif line:
            try:
                with contextlib.suppress(KeyboardInterrupt):
                    _print_reply(chat.send(line, **sampling))
            except ValueError as error:
                print(f"error: {error}", file=sys.stderr)


def _generate(words: Sequence[str]) -> None:
    parser = _generate_parser()
    arguments = parser.parse_intermixed_args(words)
    sampling = _given(arguments, _SAMPLING_FLAGS)
    try:
        Sampling(**sampling)
    except ValueError as error:
        parser.error(str(error))
    if arguments.raw and (arguments.prompt is None or arguments.system is not None):
        parser.error("--raw needs a PROMPT, and takes no --system")
    model = LanguageModel(arguments.model, **_given(arguments, _MODEL_FLAGS))
    if arguments.prompt is None:
        return _hold_chat(model, arguments.system, sampling)
    prompt = sys.stdin.read() if arguments.prompt == "-" else arguments.prompt
    if arguments.system is not None:
        return _print_reply(model.chat(arguments.system).send(prompt, **sampling))
    _print_reply((model.complete if arguments.raw else model.generate)(prompt, **sampling))


def _serve(words: Sequence[str]) -> None:
    from tenon.text._server import ServerSettings, listen, make_server

    parser = _serve_parser()
    arguments = parser.parse_args(words)
    if arguments.api_key == "":
        parser.error("the API key is empty")
    path = Path(arguments.model)
    name = arguments.name or (
        path.resolve().name if path.is_dir() else path.stem if path.exists() else arguments.model
    )
    model = LanguageModel(arguments.model, **_given(arguments, _MODEL_FLAGS))
    server = make_server(
        model, ServerSettings(name, arguments.api_key, arguments.queue, arguments.max_body)
    )
    with listen(arguments.host, arguments.port) as listener:
        host, port = listener.getsockname()[:2]
        if arguments.api_key is None and not ipaddress.ip_address(host).is_loopback:
            print(
                "warning: anyone who can reach this address may use it; give --api-key",
                file=sys.stderr,
            )
        print(
            f"serving {name} at http://{f'[{host}]' if ':' in host else host}:{port}/v1", flush=True
        )
        with contextlib.suppress(KeyboardInterrupt):
            server.run([listener])


def main(command: str, words: Sequence[str]) -> int:
    """Returns the exit status."""
    try:
        (_generate if command == "generate" else _serve)(words)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # Such as to `head`. Python would try to flush it again at its exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (tenon.Error, OSError, UnicodeError) as error:
        print(f"error: {_CONTROL_CHARACTERS.sub('', str(error))}", file=sys.stderr)
        return _FAILED
    return 0
