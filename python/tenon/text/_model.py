"""A language model with its tokenizer, the replies that it writes, and a chat."""

import collections
import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import Any, Unpack

import tenon
from tenon._errors import make_error
from tenon.text._description import describe
from tenon.text._hub import locate
from tenon.text._job import Job, Update
from tenon.text._sampling import Sampling, SamplingOptions, require_number
from tenon.text._scheduler import Scheduler
from tenon.text._template import END_OF_TRANSCRIPT_TURN
from tenon.text._vocabulary import Messages, Vocabulary

DEFAULT_CONTEXT, DEFAULT_BATCH, DEFAULT_PREFIX_MEMORY = 8192, 16, 512 << 20


class Reply:
    """An iterator over pieces of text, each written when it is asked for. `text` is all of it."""

    def __init__(self, scheduler: Scheduler, job: Job) -> None:
        self.finish_reason: str | None = None  # At the end, "stop", "length" or "cancelled".
        self._scheduler, self._job = scheduler, job
        self._pieces: list[str] = []
        self._updates: collections.deque[Update] = collections.deque()
        job.deliver = self._updates.append
        scheduler.submit([job])

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        while self.finish_reason is None:
            if not self._updates:
                self._scheduler.step()
                continue
            update = self._updates.popleft()
            if update.error:
                self.cancel()
                raise update.error
            self.finish_reason = update.finish_reason
            if update.text:
                self._pieces.append(update.text)
                return update.text
        raise StopIteration

    @property
    def text(self) -> str:
        """Writes whatever is left, and gives the whole."""
        collections.deque(self, maxlen=0)
        return "".join(self._pieces)

    @property
    def prompt_tokens(self) -> list[int]:
        return [int(token) for token in self._job.prompt]

    @property
    def tokens(self) -> list[int]:
        """Those written so far, with the one that ended the text."""
        return list(self._job.generated)

    def cancel(self) -> None:
        """Ends it here. So does dropping it."""
        self._job.cancel()
        self.finish_reason = self.finish_reason or "cancelled"

    def __del__(self) -> None:
        self.cancel()

    def __str__(self) -> str:
        return self.text


class LanguageModel:
    """Threads may share it. Replies that are under way together are written as one batch.

    `model` is a GGUF file, a Hugging Face folder, or a name on the hub.
      context: The most tokens of a prompt and its reply. By default the model's own, up to 8,192.
      batch: The most replies that are written at once.
      prefix_memory: The bytes of earlier texts' caches to keep, for prompts that begin alike.
    Other options are those of `tenon.load`. For a quantised file, `precision` is "int8" by default.
    """

    model: tenon.Model
    context: int

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        context: int | None = None,
        batch: int = DEFAULT_BATCH,
        prefix_memory: int = DEFAULT_PREFIX_MEMORY,
        **options: Any,
    ) -> None:
        require_number("batch", batch, int, 1, 1024)
        require_number("prefix_memory", prefix_memory, int, 0, 2**63)
        path = locate(model)
        description = describe(path)
        longest = description.context or 2**31
        require_number("the model's context", longest, int, 2, 2**31)
        self.context = min(longest, DEFAULT_CONTEXT) if context is None else context
        require_number("context", self.context, int, 2, longest)
        self._vocabulary = Vocabulary(description)
        options.setdefault("precision", "int8" if description.is_quantised else "f32")
        del description  # Its copy of the tokenizer would add to the peak of memory.
        self.model = tenon.load(path, **options)
        self._token_count = int((self.model.outputs[0].shape or ())[-1])
        self._scheduler = Scheduler(self.model, batch, prefix_memory)

    def generate(self, prompt: str | Messages, **sampling: Unpack[SamplingOptions]) -> Reply:
        """The reply to a text, or to messages that each have a "role" and "content".

        A model that has no chat template continues the text instead.
          temperature: 0 takes the likeliest token. The default is 0.7.
          top_k, top_p: Keep so many tokens, and then the fewest that have this probability.
          seed: Makes the draws repeat.
          stop: Strings before which the text ends.
          max_tokens: By default, as many as the context has room for.
          presence_penalty, frequency_penalty, logit_bias: Change logits, as OpenAI defines.
          ignore_eos: Goes on past the model's own end.
        """
        if isinstance(prompt, str) and not self._vocabulary.has_template:
            return self.complete(prompt, **sampling)
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return Reply(self._scheduler, self._chat_job(messages, Sampling(**sampling)))

    def complete(self, prompt: str | Sequence[int], **sampling: Unpack[SamplingOptions]) -> Reply:
        """Continues `prompt`, a text or a list of tokens, with no template.

        `sampling` takes the keywords of `generate`.
        """
        return Reply(self._scheduler, self._completion_job(prompt, Sampling(**sampling)))

    def chat(self, system: str | None = None) -> "Chat":
        """A new conversation, which opens with the message `system` if one is given."""
        return Chat(self, system)

    def _chat_job(self, messages: Messages, sampling: Sampling) -> Job:
        if not self._vocabulary.has_template:
            sampling = dataclasses.replace(sampling)
            sampling.stop = [*sampling.stop, END_OF_TRANSCRIPT_TURN]
        return self._job(self._vocabulary.encode_chat(messages), sampling, continues=False)

    def _completion_job(self, prompt: str | Sequence[int], sampling: Sampling) -> Job:
        tokens = self._vocabulary.encode_text(prompt) if isinstance(prompt, str) else list(prompt)
        return self._job(tokens, sampling, continues=True)

    def _job(self, tokens: list[int], sampling: Sampling, continues: bool) -> Job:
        if not tokens:
            raise make_error("ValueError", "the prompt is empty")
        room = self.context - len(tokens)
        if room < 1:
            raise make_error(
                "ValueError",
                f"the prompt has {len(tokens)} tokens, and the context of {self.context} "
                "must also hold a reply",
            )
        for token in (*tokens, *sampling.logit_bias):
            if type(token) is not int or not 0 <= token < self._token_count:
                require_number("each token", token, int, 0, self._token_count - 1)
        text = self._vocabulary.stream([int(token) for token in tokens[-8:]] if continues else ())
        most_tokens = min(room, sampling.max_tokens or room)
        return Job(tokens, sampling, most_tokens, self._vocabulary.end_tokens, text)


class Chat:
    """A conversation. Each turn reads only what is new, since the model keeps recent caches."""

    def __init__(self, model: LanguageModel, system: str | None = None) -> None:
        self._model = model
        self._opening = [] if system is None else [{"role": "system", "content": system}]
        self._turns: list[tuple[str, Reply]] = []

    @property
    def messages(self) -> list[dict[str, str]]:
        """With as much of each reply as has been asked for."""
        messages = list(self._opening)
        for text, reply in self._turns:
            messages.append({"role": "user", "content": text})
            messages.append({"role": "assistant", "content": "".join(reply._pieces)})
        return messages

    def send(self, text: str, **sampling: Unpack[SamplingOptions]) -> Reply:
        """The reply to the user's `text`. It first finishes the last, unless that was cancelled.

        `sampling` takes the keywords of `LanguageModel.generate`.
        """
        if self._turns:
            collections.deque(self._turns[-1][1], maxlen=0)
        messages = [*self.messages, {"role": "user", "content": text}]
        reply = self._model.generate(messages, **sampling)
        self._turns.append((text, reply))
        return reply

    def undo(self) -> bool:
        """Takes back the last message and its reply. False if there is none."""
        if not self._turns:
            return False
        self._turns.pop()[1].cancel()
        return True
