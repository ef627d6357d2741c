"""Overlap scheduling: the host plans the next step while the GPU works on this one.

A plan hardly depends on which tokens were drawn, only on there being one more. So a
token that is still on the GPU has a placeholder in its request: -1 for the first row's,
-2 for the second's, and so on. newest_ids.cu puts the tokens in their place.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager

from ..batcher import Batcher, ScheduledBatch
from ..extras import Extras, rows_of
from ..request import Request, draws_for
from ..runner import Runner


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
        self._wait: Callable[[], list[int]] = list
        self._wait_for_logprobs: Callable[[], None] = lambda: None

    def collect(self) -> list[Request]:
        """Waits for the tokens in flight, and returns the requests that got one."""
        tokens = []
        if self.in_flight:
            tokens = self._wait()
            self._wait_for_logprobs()
        advanced = []
        with self._lock:
            for request, token in zip(self.in_flight, tokens, strict=True):
                request.drop_placeholder()
                if not request.is_finished:
                    request.append(token)
                    advanced.append(request)
                    if request.is_finished:
                        self._batcher.remove(request)
            self.in_flight = []
        return advanced

    def start(self, batch: ScheduledBatch) -> None:
        """Starts a step's draw, and does its bookkeeping before its tokens exist."""
        batcher = self._batcher
        self.in_flight = batch.ready
        if batch.ready:
            # A mask needs the last step's token, which `collect` has just brought.
            self._extras.constrain(self._runner.graph_logits, rows_of(batch.ready))
            self._wait = self._runner.start_draw(draws_for(batch.ready))
            drawn = self._runner.drawn
            self._wait_for_logprobs = self._extras.start_logprobs(
                drawn, rows_of(batch.ready)
            )
        with self._lock:
            for request, chunk in batch.prefills.items():
                if not request.is_finished:
                    batcher.advance(request, chunk.end)
            for row, request in enumerate(batch.ready):
                # One that has just met an end token has made this step for nothing.
                if not request.is_finished:
                    batcher.advance(request, len(request.tokens))
                    request.tokens.append(-1 - row)
                    if request.generated == request.max_new_tokens:
                        batcher.remove(request)

    def abandon(self) -> None:
        """Forgets the tokens in flight. The same seeds and steps draw them again."""
        for request in self.in_flight:
            request.drop_placeholder()
            if not request.is_finished:
                self._batcher.running.append(request)
        self.in_flight = []
