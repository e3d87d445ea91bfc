"""Chooses the next token, and finds where a text stops."""

import collections
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from tenon._errors import make_error

MOST_STOPS, LONGEST_STOP = 16, 256


class SamplingOptions(TypedDict, total=False):
    temperature: float
    top_k: int
    top_p: float
    seed: int | None
    stop: str | Sequence[str]
    max_tokens: int | None
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Mapping[int, float]
    ignore_eos: bool


def require_number(name: str, value: Any, kind: type, least: float, most: float) -> None:
    """`kind` is int or float."""
    is_of_kind = isinstance(value, numbers.Integral if kind is int else numbers.Real)
    if isinstance(value, bool) or not is_of_kind or not least <= value <= most:
        what = "a whole number" if kind is int else "a number"
        raise make_error("ValueError", f"{name} must be {what} from {least} to {most}")


@dataclass
class Sampling:
    temperature: float = 0.7
    top_k: int = 0
    top_p: float = 1.0
    seed: int | None = None
    stop: str | Sequence[str] = ()
    max_tokens: int | None = None
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    ignore_eos: bool = False

    def __post_init__(self) -> None:
        require_number("temperature", self.temperature, float, 0, 100)
        require_number("top_k", self.top_k, int, 0, 2**31)
        require_number("top_p", self.top_p, float, 0, 1)
        require_number("presence_penalty", self.presence_penalty, float, -2, 2)
        require_number("frequency_penalty", self.frequency_penalty, float, -2, 2)
        if self.seed is not None:
            require_number("seed", self.seed, int, -(2**63), 2**64 - 1)
        if self.max_tokens is not None:
            require_number("max_tokens", self.max_tokens, int, 1, 2**63)
        for bias in self.logit_bias.values():
            require_number("each logit_bias", bias, float, -100, 100)
        if not isinstance(self.ignore_eos, bool):
            raise make_error("ValueError", "ignore_eos must be true or false")
        self.stop = [self.stop] if isinstance(self.stop, str) else self.stop
        if not isinstance(self.stop, list | tuple) or len(self.stop) > MOST_STOPS:
            raise make_error("ValueError", f"stop must be a text, or up to {MOST_STOPS} of them")
        if not all(isinstance(each, str) and len(each) <= LONGEST_STOP for each in self.stop):
            raise make_error(
                "ValueError", f"each stop must be a text of up to {LONGEST_STOP} characters"
            )


class Sampler:
    """Has its own random numbers, so a seed gives one text whatever else is running."""

    def __init__(self, sampling: Sampling) -> None:
        self._sampling = sampling
        self._random = np.random.default_rng(
            None if sampling.seed is None else sampling.seed % 2**64
        )
        self._counts: collections.Counter[int] = collections.Counter()

    def choose(self, logits: NDArray[np.float32]) -> int:
        logits = self._adjusted(logits)
        token = int(logits.argmax())  # That of a NaN, if there is one.
        if not np.isfinite(logits[token]):
            raise make_error("ModelError", "the model's logits are not finite")
        # Below this, the division could overflow, and no other token has a chance.
        if self._sampling.temperature > 1e-6:
            token = self._draw(logits - logits[token])
        self._counts[token] += 1
        return token

    def _adjusted(self, logits: NDArray[np.float32]) -> NDArray[np.float32]:
        sampling = self._sampling
        if not (sampling.logit_bias or sampling.presence_penalty or sampling.frequency_penalty):
            return logits
        logits = logits.copy()
        logits[list(sampling.logit_bias)] += list(sampling.logit_bias.values())
        counts = np.array(list(self._counts.values()))
        logits[list(self._counts)] -= (
            sampling.presence_penalty + sampling.frequency_penalty * counts
        )
        return logits

    def _draw(self, logits: NDArray[np.float32]) -> int:
        top_k, top_p = self._sampling.top_k, self._sampling.top_p
        is_cut = 0 < top_k < logits.size
        tokens = np.argpartition(logits, -top_k)[-top_k:] if is_cut else np.arange(logits.size)
        weights = np.exp((logits[tokens] if is_cut else logits) / self._sampling.temperature)
        if top_p < 1:
            total = weights.sum(dtype=np.float64)
            # Those below this weigh less than what is cut off, all together, and need no sorting.
            likely = np.flatnonzero(weights >= min(1, (1 - top_p) * total / weights.size))
            likely = likely[np.argsort(-weights[likely], kind="stable")]
            kept = likely[
                : np.searchsorted(weights[likely].cumsum(dtype=np.float64), top_p * total) + 1
            ]
            tokens, weights = tokens[kept], weights[kept]
        sums = weights.cumsum(dtype=np.float64)
        return int(tokens[np.searchsorted(sums, self._random.random() * sums[-1], side="right")])


class StopFinder:
    """Passes text on up to the first stop string, and holds back what may be the start of one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = [each for each in stops if each]
        self.held = ""
        self.has_stopped = False

    def add(self, piece: str) -> str:
        if not self._stops:
            return piece
        text = self.held + piece
        if places := [text.index(each) for each in self._stops if each in text]:
            self.held, self.has_stopped = "", True
            return text[: min(places)]
        starts = range(max(0, len(text) - LONGEST_STOP), len(text))
        end = next(
            (i for i in starts if any(each.startswith(text[i:]) for each in self._stops)), len(text)
        )
        self.held = text[end:]
        return text[:end]
