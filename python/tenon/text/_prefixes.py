"""Sessions that have ended, kept so that a prompt that begins as theirs did is not read again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import tenon

Tokens = NDArray[np.int64]

_MOST_KEPT = 128
# A cache takes whole pages, so a session is charged for up to this many tokens more than it has.
_SPARE_TOKENS = 64


@dataclass(eq=False)
class Prefix:
    tokens: Tokens  # All that the session has read.
    session: tenon.Session


def shared_length(a: Tokens, b: Tokens) -> int:
    length = min(len(a), len(b))
    differences = np.flatnonzero(a[:length] != b[:length])
    return int(differences[0]) if differences.size else length


def bytes_per_token(state: Sequence[tenon.Port]) -> int:
    return sum(
        port.dtype.itemsize * int(np.prod([size for size in port.shape if isinstance(size, int)]))
        for port in state
        if port.dtype is not None and port.shape is not None
    )


class KeptPrefixes:
    """Within a budget, which counts shared pages for each session. The least recent go first."""

    def __init__(self, budget_bytes: int, token_bytes: int) -> None:
        self._most_tokens = budget_bytes // token_bytes
        self._kept: list[Prefix] = []

    def __iter__(self) -> Iterator[Prefix]:
        return iter(self._kept)

    def mark_used(self, prefix: Prefix) -> None:
        if prefix in self._kept:
            self._kept.remove(prefix)
            self._kept.append(prefix)

    def add(self, prefix: Prefix) -> None:
        longest = self._most_tokens - _SPARE_TOKENS
        if longest <= 0:
            return
        if len(prefix.tokens) > longest:
            prefix.session.truncate(longest)
            prefix.tokens = prefix.tokens[:longest]
        shared = [shared_length(each.tokens, prefix.tokens) for each in self._kept]
        if len(prefix.tokens) in shared:
            return self.mark_used(self._kept[shared.index(len(prefix.tokens))])
        pairs = zip(self._kept, shared, strict=True)
        self._kept = [each for each, length in pairs if length < len(each.tokens)]
        self._kept.append(prefix)
        while len(self._kept) > _MOST_KEPT or self._charged_tokens() > self._most_tokens:
            del self._kept[0]

    def _charged_tokens(self) -> int:
        return sum(len(each.tokens) + _SPARE_TOKENS for each in self._kept)
