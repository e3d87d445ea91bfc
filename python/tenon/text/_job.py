"""One text in the making."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import tenon
from tenon.text._prefixes import Tokens
from tenon.text._sampling import Sampler, Sampling, StopFinder
from tenon.text._vocabulary import TextStream


@dataclass(frozen=True)
class Update:
    text: str = ""
    finish_reason: str | None = None  # "stop" or "length", in the last update.
    error: Exception | None = None  # Or this is in the last.


class Job:
    """Any thread may cancel it. The rest is for the thread that steps the scheduler."""

    def __init__(
        self,
        prompt: Sequence[int],
        sampling: Sampling,
        most_tokens: int,
        end_tokens: frozenset[int],
        text: TextStream,
    ) -> None:
        self.prompt: Tokens = np.array(prompt, np.int64)
        self.generated: list[int] = []
        self.deliver: Callable[[Update], object] = lambda update: None
        self.is_over = False
        self.session: tenon.Session | None = None
        self.read = 0  # The tokens that are in the session,
        self.reused = 0  # and those of them that it was forked with.
        self._most_tokens = most_tokens
        self._end_tokens = frozenset() if sampling.ignore_eos else end_tokens
        self._text = text
        self._sampler = Sampler(sampling)
        self._stops = StopFinder(sampling.stop)

    @property
    def unread(self) -> int:
        return len(self.prompt) + len(self.generated) - self.read

    def tokens_read(self) -> Tokens:
        return np.concatenate([self.prompt, np.array(self.generated, np.int64)])[: self.read]

    def next_tokens(self, count: int) -> Tokens:
        if self.generated:
            return np.array([self.generated[-1:]], np.int64)
        return self.prompt[None, self.read : self.read + count]

    def cancel(self) -> None:
        self.is_over = True

    def fail(self, error: Exception) -> None:
        self.is_over = True
        self.deliver(Update(error=error))

    def advance(self, logits: NDArray[np.float32]) -> None:
        """Chooses a token from the logits that follow all of its tokens, and delivers its text."""
        token = self._sampler.choose(logits)
        self.generated.append(token)
        has_ended = token in self._end_tokens
        is_last = has_ended or len(self.generated) == self._most_tokens
        piece = "" if has_ended else self._text.add(token)
        text = self._stops.add(piece + self._text.finish() if is_last else piece)
        if is_last or self._stops.has_stopped:
            self.is_over = True
            reason = "stop" if has_ended or self._stops.has_stopped else "length"
            self.deliver(Update(text + self._stops.held, reason))
        elif text:
            self.deliver(Update(text))
