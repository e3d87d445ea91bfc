"""The requests and the responses of OpenAI's completion API, as JSON."""

import dataclasses
import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any

from tenon._errors import make_error
from tenon.text._job import Job, Update
from tenon.text._model import LanguageModel
from tenon.text._sampling import Sampling, require_number

Json = dict[str, Any]

MOST_CHOICES = 16
_SAMPLING_FIELDS = [each.name for each in dataclasses.fields(Sampling)]
# Fields that would change the answer, with the values that ask for nothing.
_UNSUPPORTED: Mapping[str, tuple[Any, ...]] = {
    "audio": (),
    "best_of": (1,),
    "echo": (False,),
    "function_call": ("none", "auto"),
    "functions": ([],),
    "logprobs": (False,),
    "modalities": (["text"],),
    "response_format": ({"type": "text"},),
    "suffix": ("",),
    "tool_choice": ("none", "auto"),
    "tools": ([],),
    "top_logprobs": (0,),
}


def _field(body: Json, name: str, kind: type, default: Any) -> Any:
    value = body.get(name)
    if value is not None and not isinstance(value, kind):
        what = "true or false" if kind is bool else "an object" if kind is dict else "a string"
        raise make_error("ValueError", f"{name} must be {what}")
    return default if value is None else value


def _sampling(body: Json, is_chat: bool) -> Sampling:
    given: Json = {"temperature": 1.0, "max_tokens": None if is_chat else 16}
    given |= {name: body[name] for name in _SAMPLING_FIELDS if body.get(name) is not None}
    if body.get("max_completion_tokens") is not None:
        given["max_tokens"] = body["max_completion_tokens"]
    biases = _field(body, "logit_bias", dict, {})
    if not all(token.isdecimal() and len(token) < 10 for token in biases):
        raise make_error("ValueError", "the keys of logit_bias must be tokens' numbers")
    given["logit_bias"] = {int(token): bias for token, bias in biases.items()}
    return Sampling(**given)


def _prompts(prompt: Any) -> list[Any]:
    """Each is a text or a list of tokens."""
    if isinstance(prompt, str):
        return [prompt]
    if not isinstance(prompt, list) or not prompt:
        raise make_error(
            "ValueError", "prompt must be a text, a list of tokens, or a list of those"
        )
    return prompt if all(isinstance(each, str | list) for each in prompt) else [prompt]


class Completion:
    """One request, with a job for each choice. It raises ValueError for a bad one."""

    def __init__(self, model: LanguageModel, name: str, body: Any, is_chat: bool) -> None:
        if not isinstance(body, dict):
            raise make_error("ValueError", "the body must be a JSON object")
        for field, harmless in _UNSUPPORTED.items():
            value = body.get(field)
            if value is not None and not any(
                type(value) is type(x) and value == x for x in harmless
            ):
                raise make_error("ValueError", f"{field} is not supported")
        _field(body, "model", str, name)
        self.streams: bool = _field(body, "stream", bool, False)
        stream_options = _field(body, "stream_options", dict, {})
        self._streams_usage = _field(stream_options, "include_usage", bool, False)

        prompts = [body.get("messages")] if is_chat else _prompts(body.get("prompt"))
        self._repeats = 1 if body.get("n") is None else body["n"]
        require_number("n", self._repeats, int, 1, MOST_CHOICES)
        if self._repeats * len(prompts) > MOST_CHOICES:
            raise make_error("ValueError", f"a request may ask for at most {MOST_CHOICES} choices")
        sampling = _sampling(body, is_chat)
        seeds = [
            None if sampling.seed is None else (sampling.seed + i) % 2**64
            for i in range(self._repeats)
        ]
        make_job: Any = model._chat_job if is_chat else model._completion_job
        self.jobs: list[Job] = [
            make_job(prompt, dataclasses.replace(sampling, seed=seed))
            for prompt in prompts
            for seed in seeds
        ]

        self._is_chat = is_chat
        chat_kind = "chat.completion.chunk" if self.streams else "chat.completion"
        self._heading = {
            "id": f"{'chatcmpl' if is_chat else 'cmpl'}-{secrets.token_hex(12)}",
            "object": chat_kind if is_chat else "text_completion",
            "created": int(time.time()),
            "model": name,
        }

    def _usage(self) -> Json:
        one_for_each_prompt = self.jobs[:: self._repeats]
        read = sum(len(job.prompt) for job in one_for_each_prompt)
        written = sum(len(job.generated) for job in self.jobs)
        return {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {
                "cached_tokens": sum(job.reused for job in one_for_each_prompt)
            },
        }

    @staticmethod
    def _choice(index: int, update: Update, **contents: Any) -> Json:
        return {"index": index, **contents, "logprobs": None, "finish_reason": update.finish_reason}

    def whole(self, updates: Sequence[Update]) -> Json:
        """From an update with all the text of each choice."""
        choices = [
            self._choice(index, update, message={"role": "assistant", "content": update.text})
            if self._is_chat
            else self._choice(index, update, text=update.text)
            for index, update in enumerate(updates)
        ]
        return self._heading | {"choices": choices, "usage": self._usage()}

    def chunk(self, index: int, update: Update, is_first: bool) -> Json:
        role = {"role": "assistant"} if is_first else {}
        choice = (
            self._choice(index, update, delta=role | {"content": update.text})
            if self._is_chat
            else self._choice(index, update, text=update.text)
        )
        return self._heading | {"choices": [choice]}

    def closing_chunks(self) -> list[Json]:
        return (
            [self._heading | {"choices": [], "usage": self._usage()}] if self._streams_usage else []
        )


def error_body(status: int, message: str) -> Json:
    kinds = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error"}
    kind = kinds.get(status, "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}
