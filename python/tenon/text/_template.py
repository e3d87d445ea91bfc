"""Chat templates. One comes with a model, so it runs in Jinja's sandbox."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import jinja2.sandbox

from tenon._errors import make_error

# For a model that has none.
TRANSCRIPT = (
    "{{ bos_token }}{% for message in messages %}"
    "{{ message.role | capitalize }}: {{ message.content }}{{ '\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}"
)
END_OF_TRANSCRIPT_TURN = "\nUser:"
_LONGEST_SOURCE = 1 << 17

# These mark the assistant's text for training, and change nothing.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


class Template:
    def __init__(self, source: str, named_tokens: Mapping[str, str]) -> None:
        if len(source) > _LONGEST_SOURCE:
            raise make_error(
                "ModelError",
                f"the chat template is longer than the limit of {_LONGEST_SOURCE} characters",
            )
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(
            named_tokens, raise_exception=_raise_exception, strftime_now=time.strftime
        )
        plain = _GENERATION_TAG.sub(
            lambda tag: f"{tag[1]}{'endif' if tag[2] else 'if true'}{tag[3]}", source
        )
        try:
            self._template = environment.from_string(plain)
        except (jinja2.TemplateError, RecursionError) as error:
            raise make_error("ModelError", f"the chat template cannot be read: {error}") from None

    def render(self, messages: Sequence[Mapping[str, str]], asks_for_reply: bool = True) -> str:
        try:
            return self._template.render(
                messages=messages, add_generation_prompt=asks_for_reply, tools=None, documents=None
            )
        except Exception as error:  # A template is a program, and may fail in any way.
            raise make_error("ValueError", f"the chat template refused: {error}") from None
