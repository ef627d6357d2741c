"""Overlap scheduling: the host plans the next step while the GPU works on this one.

A plan hardly depends on which tokens were drawn, only on there being one more. So a
token that is still on the GPU has a placeholder in its request: -1 for the first row's,
-2 for the second's, and so on. newest_ids.cu puts the tokens in their place.

A grammar's mask does depend on the last token. Another thread makes the masks while the
host plans, and the draw is launched only when they are there.
"""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from queue import SimpleQueue

from ..batcher import Batcher, ScheduledBatch
from ..extras import Extras, rows_of
from ..request import Request, draws_for
from ..runner import Runner
from .graphs import StartDraw, WaitForTokens

Work = Callable[[], None]
News = SimpleQueue[BaseException | None]  # That work has begun, and then how it ended.


class Overlap:
    """Keeps track of the requests whose next tokens the GPU is still drawing.

    Other threads may add and cancel requests whenever `lock` is free.
    """

    def __init__(
        self,
        batcher: Batcher,
        runner: Runner,
        extras: Extras,
        lock: AbstractContextManager[object],
    ) -> None:
        self.in_flight: list[Request] = []
        self._batcher = batcher
        self._runner = runner
        self._extras = extras
        self._lock = lock
        # The masks that are being made, the draw that waits for them, and its steps.
        self._held: tuple[Work, StartDraw, list[int]] | None = None
        self._wait: WaitForTokens = list
        self._wait_for_logprobs: Callable[[], None] = lambda: None

    def collect(self) -> list[Request]:
        """Waits for the tokens in flight, and returns the requests that got one."""
        tokens = []
        if self.in_flight:
            self.finish_start()
            tokens = self._wait()
            self._wait_for_logprobs()
        advanced = []
        with self._lock:
            for request, token in zip(self.in_flight, tokens, strict=True):
                request.drop_placeholder()
                if not request.finish_reason:
                    request.append(token)
                    advanced.append(request)
                    if request.finish_reason:
                        self._batcher.remove(request)
            self.in_flight = []
        return advanced

    def start(self, batch: ScheduledBatch) -> None:
        """Starts a step's draw, and does its bookkeeping before its tokens exist."""
        batcher = self._batcher
        self.in_flight = batch.ready
        if batch.ready:
            self._start_draw(batch.ready)
        with self._lock:
            for request, chunk in batch.prefills.items():
                if not request.is_finished:
                    batcher.advance(request, chunk.end)
            for row, request in enumerate(batch.ready):
                # One that has just met an end token has made this step for nothing.
                if not request.finish_reason:
                    batcher.advance(request, len(request.tokens))
                    request.tokens.append(-1 - row)
                    if request.generated == request.max_new_tokens:
                        batcher.remove(request)

    def _start_draw(self, ready: list[Request]) -> None:
        extras = self._extras
        wait_for_masks = None
        is_constrained = extras.has_constraints
        if is_constrained:
            # A mask needs the last step's token, which `collect` has just brought.
            rows = list(rows_of(ready))
            if make_masks := extras.masks.prepare(self._runner.graph_logits, rows):
                wait_for_masks = _start_in_thread(make_masks)
            extras.set_constraints(rows)
        draws = draws_for(ready)
        start = self._runner.load_draw(draws, is_constrained)
        if wait_for_masks:
            self._held = wait_for_masks, start, draws.steps
        else:
            self._draw(start, draws.steps)

    def finish_start(self) -> None:
        """Launches the draw, if `start` has held it back for its masks."""
        if self._held:
            wait_for_masks, start, steps = self._held
            wait_for_masks()
            self._draw(start, steps)
            self._held = None

    def _draw(self, start: StartDraw, steps: list[int]) -> None:
        self._wait = start()
        self._wait_for_logprobs = self._extras.start_logprobs(
            self._runner.drawn, rows_of(self.in_flight), steps
        )

    def abandon(self) -> None:
        """Forgets the tokens in flight. The same seeds and steps draw them again."""
        self._held = None
        if any(request.grammar for request in self.in_flight):
            _start_in_thread(lambda: None)  # Once it begins, their grammars are free.
        for request in self.in_flight:
            request.drop_placeholder()
            if not request.is_finished:
                self._batcher.running.append(request)
        self.in_flight = []


def _start_in_thread(work: Work) -> Work:
    """Returns once the work has begun. The result waits for its end.

    Without the first wait, the thread would not get the interpreter lock for
    milliseconds. A `ThreadPoolExecutor` would add to each step's Python.
    """
    news: News = SimpleQueue()
    _jobs(os.getpid()).put((work, news))
    news.get()

    def wait() -> None:
        if error := news.get():
            raise error

    return wait


@cache
def _jobs(process: int) -> SimpleQueue[tuple[Work, News]]:
    """The queue of a thread. Each process has one, since a fork leaves it behind."""
    jobs: SimpleQueue[tuple[Work, News]] = SimpleQueue()

    def serve() -> None:
        while True:
            _do(*jobs.get())

    threading.Thread(target=serve, name="masks", daemon=True).start()
    return jobs


def _do(work: Work, news: News) -> None:
    news.put(None)
    try:
        work()
    except BaseException as error:
        news.put(error)
    else:
        news.put(None)
