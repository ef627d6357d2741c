"""Serves a trace of requests with a reader's planner, and with made-up tokens.

The bookkeeping is the real scheduler's, and so are the checks on each plan.
"""

import io
import math
import reprlib
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from minikernels.drawing import counted
from minikernels.lm import OverrideError, Request
from minikernels.lm.batcher import ScheduledBatch
from minikernels.lm.checkpoints import Shape
from minikernels.lm.planner import CheckedBatcher, Planner
from minikernels.lm.text import Text
from minikernels.workbook.judging.explaining import Wrong, excerpt
from minikernels.workbook.judging.progress import now_doing

MOST_OVERTAKEN = 64

_END, _WORD, _WRONG_GUESS = range(3)
_TEXT = Text("a trace", Shape(end_id=_END), None, None)
_SHOWN_REQUESTS = 6
_STEPS_FOR_SHRINKING = 5000


class Arrival(NamedTuple):
    """A request that comes before `step`, and ends after `answer` tokens."""

    step: int
    prompt: list[int]
    max_new_tokens: int
    answer: int
    cancelled_after: int | None = None  # In steps.

    def __str__(self) -> str:
        said = (
            f"from step {self.step}, prompt_length {len(self.prompt):,},"
            f" max_new_tokens {self.max_new_tokens:,}"
        )
        if self.answer < self.max_new_tokens:
            said += f", ends after {self.answer:,}"
        if self.cancelled_after:
            said += f", cancelled before step {self.step + self.cancelled_after}"
        return said


@dataclass(frozen=True)
class Trace:
    """Requests in the order of their arrival, and the scheduler's settings."""

    arrivals: list[Arrival]
    pages: int
    page_size: int
    max_batch: int
    prefill_tokens: int
    prefix_cache: bool = True
    speculate: int = 0
    interrupted_at: int | None = None

    def __str__(self) -> str:
        lines = [
            f"{self.pages:,} pages of {self.page_size}, max_batch {self.max_batch},"
            f" prefill_tokens {self.prefill_tokens}, prefix_cache {self.prefix_cache}"
        ]
        if self.speculate:
            lines.append(f"drafts add up to {self.speculate} more tokens in a step")
        if self.interrupted_at:
            step = self.interrupted_at
            lines.append(f"an interruption pre-empts every request before step {step}")
        shown = self.arrivals[:_SHOWN_REQUESTS]
        lines += [f"request {number}: {each}" for number, each in enumerate(shown)]
        if more := len(self.arrivals) - len(shown):
            lines.append(f"... and {more:,} more")
        return "\n".join(f"  {line}" for line in lines)

    def plainer(self) -> Iterator["Trace"]:
        """Traces that each lack one thing of this one, the largest things first."""
        yield replace(self, speculate=0)
        yield replace(self, interrupted_at=None)
        arrivals = self.arrivals
        count = len(arrivals) // 2
        while count:
            for start in reversed(range(0, len(arrivals), count)):
                rest = arrivals[:start] + arrivals[start + count :]
                yield replace(self, arrivals=rest)
            count //= 2


class Server:
    """One run of a trace. `run` raises `Wrong` at the first plan that is at fault."""

    def __init__(self, planner: Planner, trace: Trace) -> None:
        self.steps = 0
        self.rows = 0  # The running requests, summed over the steps.
        self.prefilled = 0
        self._waits: dict[Request, int] = {}  # The steps that gave each no token.
        self._trace = trace
        self._batcher = CheckedBatcher(
            planner, trace.max_batch, trace.pages, trace.page_size, trace.prefill_tokens
        )
        self._batcher.prefix_cache = trace.prefix_cache
        self._due = deque(trace.arrivals)
        self._open: dict[Request, Arrival] = {}
        self._now = 0

    def run(self) -> None:
        while self._due or self._open:
            self._now = self._now + 1 if self._open else self._due[0].step
            self._add_and_cancel()
            if self._open:
                self._carry_out(self._plan())

    def mean_wait(self, longest: float = math.inf) -> float:
        """The steps that a request waited, of those whose prompts are no longer."""
        waits = self._waits.items()
        return fmean(wait for each, wait in waits if each.prompt_length <= longest)

    def _add_and_cancel(self) -> None:
        for request, arrival in list(self._open.items()):
            if self._now - arrival.step == arrival.cancelled_after:
                request.finish_reason = "cancelled"
                self._batcher.remove(request)
                del self._open[request]
        while self._due and self._due[0].step <= self._now:
            arrival = self._due.popleft()
            request = Request(arrival.prompt, None, arrival.max_new_tokens, _TEXT)
            self._batcher.waiting[request] = None
            self._open[request] = arrival
            self._waits[request] = 0
        if self._now == self._trace.interrupted_at:
            self._batcher.restart()

    def _plan(self) -> ScheduledBatch:
        before = [(each, each.computed, list(each.pages)) for each in self._open]
        printed = io.StringIO()
        try:
            with redirect_stdout(printed):
                batch = self._batcher.plan()
            self._check_that_nobody_starves()
        except (OverrideError, SystemExit) as error:
            lines = [f"In step {self._now}, {_in_words(error)}."]
            lines += ["Before that step:", *self._states(before)]
            lines += ["The trace:", str(self._trace)]
            if printed.getvalue():
                lines += ["In that step it printed:", excerpt(printed.getvalue())]
            raise Wrong("\n".join(lines)) from None
        return batch

    def _check_that_nobody_starves(self) -> None:
        for request, count in self._batcher.overtaken.items():
            if count > MOST_OVERTAKEN:
                raise OverrideError(
                    f"request {self._batcher.numbers[request]} is starving: {count}"
                    f" later requests have overtaken it, and {MOST_OVERTAKEN} may"
                )

    def _states(self, before: list[tuple[Request, int, list[int]]]) -> list[str]:
        lines = [
            f"  request {self._batcher.numbers[request]}:"
            f" {counted(len(request.tokens), 'token')}, computed {computed:,},"
            f" pages {reprlib.repr(pages)}"
            for request, computed, pages in before[:_SHOWN_REQUESTS]
        ]
        if more := len(before) - len(lines):
            lines.append(f"  ... and {more:,} more")
        return lines

    def _carry_out(self, batch: ScheduledBatch) -> None:
        batcher = self._batcher
        self.steps += 1
        self.rows += len(batcher.running)
        for request in self._open.keys() - batch.ready:
            self._waits[request] += 1
        wanted = self._trace.speculate
        rooms = [batcher.room_for_draft(request, wanted) for request in batch.ready]
        for request, chunk in batch.prefills.items():
            self.prefilled += len(chunk.ids)
            batcher.advance(request, chunk.end)
        for request, room in zip(batch.ready, rooms, strict=True):
            # The number of right guesses varies with the request's length.
            right = len(request.tokens) % (room + 1)
            draft = [_WORD] * right + [_WRONG_GUESS] * (room - right)
            left = self._open[request].answer - request.generated
            drawn = [_END if row + 1 == left else _WORD for row in range(room + 1)]
            batcher.accept(request, draft, drawn)
            if request.is_finished:
                del self._open[request]


def _in_words(error: BaseException) -> str:
    """An error, with the line of the answer that it came from, if there is one."""
    if isinstance(error, SystemExit):
        return "the planner raised SystemExit"
    frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == "<answer>"]
    return f"on line {lines[-1]}, {error}" if lines else str(error)


def served(planner: Planner, trace: Trace) -> Server:
    """The finished run. A fault raises `Wrong`, on the plainest trace that shows it."""
    server = Server(planner, trace)
    try:
        server.run()
    except Wrong as wrong:
        raise _shrunk(planner, trace, wrong) from None
    return server


def _shrunk(planner: Planner, trace: Trace, wrong: Wrong) -> Wrong:
    now_doing("shrinking a trace that fails")
    steps_left = _STEPS_FOR_SHRINKING
    untried = trace.plainer()
    while steps_left > 0 and (plainer := next(untried, None)):
        if plainer == trace:
            continue
        server = Server(planner, plainer)
        try:
            server.run()
        except Wrong as found:
            trace, wrong = plainer, found
            untried = trace.plainer()
        steps_left -= 50 + server.steps
    return wrong
