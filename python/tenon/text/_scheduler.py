"""Steps many jobs as one batch, which they join and leave between steps."""

import collections
import threading
from collections.abc import Sequence

import numpy as np

import tenon
from tenon.text._job import Job
from tenon.text._prefixes import KeptPrefixes, Prefix, bytes_per_token, shared_length

# The tokens of prompts in one step. While others wait for their next token, there are fewer.
_PIECE, _PIECE_AMONG_OTHERS = 512, 128
# A job waits for another to read their common prefix, if that saves it this many tokens.
_WORTH_WAITING = 16


class QueueFull(Exception):
    pass


class Scheduler:
    """Any thread may submit, and any may step: they take turns."""

    def __init__(self, model: tenon.Model, batch: int, prefix_bytes: int) -> None:
        self._model, self._batch = model, batch
        self._prefixes = KeptPrefixes(prefix_bytes, bytes_per_token(model.state))
        self._waiting: collections.deque[Job] = collections.deque()
        self._running: list[Job] = []  # In the order of their arrival.
        self._arrivals = threading.Condition()
        self._stepping = threading.Lock()
        self._is_closed = False

    def submit(self, jobs: Sequence[Job], longest_queue: int | None = None) -> None:
        """All of them, or none if more than `longest_queue` would have to wait for the batch."""
        with self._arrivals:
            self._waiting = collections.deque(job for job in self._waiting if not job.is_over)
            present = len(self._waiting) + sum(not job.is_over for job in self._running)
            if longest_queue is not None and present + len(jobs) > self._batch + longest_queue:
                raise QueueFull
            self._waiting.extend(jobs)
            self._arrivals.notify()

    def run_until_closed(self) -> None:
        while True:
            with self._arrivals:
                self._arrivals.wait_for(lambda: self._waiting or self._running or self._is_closed)
                if self._is_closed:
                    return
            self.step()

    def close(self) -> None:
        with self._arrivals:
            self._is_closed = True
            self._arrivals.notify_all()

    def step(self) -> None:
        """A token for each job that has read its prompt, and a piece of the others' prompts."""
        with self._stepping:
            try:
                self._retire()
                self._admit()
                self._run(self._plan())
            except BaseException as error:
                # It may have come between a run and its bookkeeping, so no session can be trusted.
                for job in self._running:
                    job.session = None
                    if not job.is_over:
                        job.fail(
                            error
                            if isinstance(error, Exception)
                            else InterruptedError("interrupted")
                        )
                if not isinstance(error, Exception):
                    raise

    def _retire(self) -> None:
        ended = [job for job in self._running if job.is_over]
        self._running = [job for job in self._running if job not in ended]
        for job in ended:
            session, job.session = job.session, None
            if session is not None and job.read > 0:
                self._prefixes.add(Prefix(job.tokens_read(), session))

    def _admit(self) -> None:
        with self._arrivals:
            while self._waiting and len(self._running) < self._batch:
                self._running.append(self._waiting.popleft())
        for job in self._running:
            if job.session is None and not job.is_over:
                self._begin(job)

    def _begin(self, job: Job) -> None:
        """Forks the session that has read most of the prompt, or waits for one that soon will."""
        wanted = job.prompt[:-1]  # The last token is read for its logits.
        begun = [each for each in self._running if each.session]
        live = [Prefix(each.tokens_read(), each.session) for each in begun if each.session]
        length, source = max(
            ((shared_length(each.tokens, wanted), each) for each in (*self._prefixes, *live)),
            key=lambda pair: pair[0],
            default=(0, None),
        )
        if any(shared_length(each.prompt, wanted) >= length + _WORTH_WAITING for each in begun):
            return
        if source is None or length == 0:
            job.session = self._model.session()
            return
        self._prefixes.mark_used(source)
        session = source.session.fork()
        session.truncate(length)
        job.session, job.read, job.reused = session, length, length

    def _plan(self) -> dict[Job, int]:
        """How many tokens each job reads. Short prompts go first, but the oldest gets a share."""
        begun = [job for job in self._running if job.session and not job.is_over]
        counts = {job: 1 for job in begun if job.generated}
        reading = [job for job in begun if not job.generated]
        if not reading:
            return counts
        room = _PIECE_AMONG_OTHERS if counts else _PIECE
        counts[reading[0]] = min(reading[0].unread, room // 4)
        room -= counts[reading[0]]
        for job in sorted(reading, key=lambda each: each.unread):
            if more := min(room, job.unread - counts.get(job, 0)):
                counts[job] = counts.get(job, 0) + more
                room -= more
        return counts

    def _run(self, counts: dict[Job, int]) -> None:
        if not counts:
            return
        sessions = [job.session for job in counts if job.session]
        inputs = [{"input_ids": job.next_tokens(count)} for job, count in counts.items()]
        try:
            outputs = tenon.run_batch(sessions, inputs)
        except tenon.Error as error:
            # No session has changed, so each can be tried alone, and only those at fault end.
            if len(counts) == 1:
                return next(iter(counts)).fail(error)
            for job, count in counts.items():
                self._run({job: count})
            return
        for (job, count), output in zip(counts.items(), outputs, strict=True):
            job.read += count
            if job.unread > 0 or job.is_over:
                continue
            try:
                job.advance(np.asarray(output["logits"])[0])
            except Exception as error:
                job.fail(error)
