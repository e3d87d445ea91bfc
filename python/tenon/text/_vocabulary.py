"""Between text and tokens. What a user writes never becomes a control token.

A template's output is one string, in which the tokenizer looks for control tokens. So beforehand,
each character of a user's that could begin one gets a marker after it. The tokenizer's normaliser
drops the markers once the search is over, so the text gets the very tokens that it would have got.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import tokenizers
from tokenizers import AddedToken, normalizers

from tenon._errors import Error, make_error
from tenon.text._description import Description
from tenon.text._template import TRANSCRIPT, Template

_MARKER = "\ufdd0"  # Unicode keeps it for a program's own use.
_TAG = r"<[^<>]{1,64}>|\[[^\[\]]{1,64}\]"
_ROLES = ("system", "user", "assistant", "tool")
_QUESTION = {"role": "user", "content": "?"}

Messages = Sequence[Mapping[str, Any]]


class TextStream:
    """The text of tokens that come one by one. A character may take several."""

    def __init__(self, tokenizer: tokenizers.CompiledTokenizer, before: Sequence[int]) -> None:
        self._tokenizer = tokenizer
        self._stream = tokenizer.decode_stream(before or None, skip_special_tokens=True)
        self._undecoded: list[int] = []

    def add(self, token: int) -> str:
        text: str | None = self._stream.step(token)
        self._undecoded = [*self._undecoded, token] if text is None else []
        return text or ""

    def finish(self) -> str:
        return self._tokenizer.decode(self._undecoded) if self._undecoded else ""


class Vocabulary:
    def __init__(self, description: Description) -> None:
        tokenizer, source = description.tokenizer, description.template
        self.has_template = bool(source)
        self._template = Template(source or TRANSCRIPT, description.named_tokens)
        added = list(self._compile(tokenizer).added_tokens.values())
        # Some tags that a template writes, such as <think>, are not marked as special.
        tags = {
            each.content for each in added if not each.special and re.fullmatch(_TAG, each.content)
        }
        # The assistant may have written some, but not those that set the turns apart.
        opening = self._try_template([_QUESTION], asks_for_reply=True)
        self._tags_of_assistant = {tag for tag in tags if tag not in opening}
        self._tags_of_others = {tag for tag in tags if tag not in (source or "")}
        guarded = [
            each for each in added if each.special or each.content in tags - self._tags_of_others
        ]
        openers = "".join({re.escape(each.content[0]) for each in guarded}) or _MARKER
        self._opener = re.compile(f"(?=({_TAG})?)[{openers}]")

        tokenizer.add_tokens(
            [_found_before_normalising(each) for each in guarded if each.normalized]
        )
        own = [tokenizer.normalizer] if tokenizer.normalizer else []
        tokenizer.normalizer = normalizers.Sequence([normalizers.Replace(_MARKER, ""), *own])
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = self._compile(tokenizer)

        named = {
            name: token
            for name, text in description.named_tokens.items()
            if (token := self._tokenizer.token_to_id(text)) is not None
        }
        end_of_turn = self._end_of_turn({each.content for each in guarded})
        ends = {*description.end_tokens, named.get("eos_token"), end_of_turn}
        self.end_tokens = frozenset(token for token in ends if token is not None)
        self._first_token = named.get("bos_token", min(self.end_tokens, default=None))

    @staticmethod
    def _compile(tokenizer: tokenizers.Tokenizer) -> tokenizers.CompiledTokenizer:
        try:
            return tokenizer.compile()
        except ValueError as error:
            raise make_error("ModelError", f"the tokenizer cannot be built: {error}") from None

    def _try_template(self, messages: Messages, asks_for_reply: bool) -> str:
        try:
            return self._template.render(messages, asks_for_reply)
        except Error:  # It will be reported for a real conversation.
            return ""

    def _end_of_turn(self, control_tokens: set[str]) -> int | None:
        """The control token that the template writes after a reply, which files may not list."""
        reply = {"role": "assistant", "content": "0123456789"}
        text = self._try_template([_QUESTION, reply], asks_for_reply=False)
        _, found, after = text.rpartition(reply["content"])
        tokens = self._tokenizer.encode(after.strip(), add_special_tokens=False).ids
        is_control = found and tokens and self._tokenizer.id_to_token(tokens[0]) in control_tokens
        return tokens[0] if is_control else None

    def _guard(self, text: str, allowed_tags: set[str]) -> str:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise make_error("ValueError", "the text is not valid Unicode") from None
        return self._opener.sub(
            lambda found: found[0] if found[1] in allowed_tags else found[0] + _MARKER, text
        )

    def encode_text(self, text: str) -> list[int]:
        """With whatever token begins a document. An empty text is that token alone."""
        tokens: list[int] = self._tokenizer.encode(self._guard(text, self._tags_of_others)).ids
        return tokens if tokens or self._first_token is None else [self._first_token]

    def encode_chat(self, messages: Messages) -> list[int]:
        """As far as the start of the assistant's reply."""
        if not isinstance(messages, list | tuple) or not messages:
            raise make_error("ValueError", "messages must be a list that is not empty")
        guarded = []
        for message in messages:
            role, content = _role_and_content(message)
            allowed = self._tags_of_assistant if role == "assistant" else self._tags_of_others
            guarded.append({"role": role, "content": self._guard(content, allowed)})
        text = self._template.render(guarded)
        tokens: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return tokens

    def stream(self, before: Sequence[int] = ()) -> TextStream:
        """`before` is the text that it continues, which decides whether a first space stays."""
        return TextStream(self._tokenizer, before)


def _found_before_normalising(token: AddedToken) -> AddedToken:
    flags = {name: getattr(token, name) for name in ("single_word", "lstrip", "rstrip", "special")}
    return AddedToken(token.content, normalized=False, **flags)


def _role_and_content(message: Any) -> tuple[str, str]:
    if not isinstance(message, Mapping):
        raise make_error("ValueError", "each message must have a role and content")
    role, content = message.get("role"), message.get("content")
    if (role := "system" if role == "developer" else role) not in _ROLES:
        raise make_error("ValueError", f"a message's role must be one of {', '.join(_ROLES)}")
    if message.get("tool_calls"):
        raise make_error("ValueError", "tool_calls are not supported")
    if isinstance(content, list) and all(
        isinstance(part, Mapping)
        and part.get("type") == "text"
        and isinstance(part.get("text"), str)
        for part in content
    ):
        content = "".join(part["text"] for part in content)
    if not isinstance(content, str):
        raise make_error("ValueError", "a message's content must be text, or a list of text parts")
    return role, content
