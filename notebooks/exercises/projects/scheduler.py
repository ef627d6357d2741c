"""A planner: continuous batching over a page pool, judged on seeded traces."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from minikernels import ceil_div
from minikernels.lm.planner import Planner
from minikernels.workbook.exercises import Draw, Inputs, OneOf, Project, Size, Verdict
from minikernels.workbook.judging.explaining import Wrong
from minikernels.workbook.judging.inputs import Choice
from minikernels.workbook.judging.progress import now_doing
from minikernels.workbook.judging.python_answers import IMPORTS, defined_in

from ._traces import MOST_OVERTAKEN, Arrival, Server, Trace, served

_SOLUTION = """
# Shortest prefill first. A short prompt delays a long one a little, but a long one
# would delay every short one a lot. Aging keeps the long ones from starving.
MOST_OVERTAKEN = 64


def my_scheduler(batcher):
    running = [request for request in batcher.requests if request.pages]
    make_room(batcher, running)

    prefills = {}
    budget = batcher.prefill_tokens
    rows = batcher.max_batch - len(running)
    for request in sorted(batcher.requests, key=lambda each: priority(batcher, each)):
        if budget == 0:
            break
        if not request.pages:
            if rows == 0 or not admit(batcher, request):
                rows = 0  # Nobody passes it, so the pages that come free are its own.
                continue
            rows -= 1
        prefills[request] = min(tokens_behind(request), budget)
        budget -= prefills[request]
    return prefills


def tokens_behind(request):
    return len(request.tokens) - 1 - request.computed


def pages_short(batcher, request):
    return mk.ceil_div(len(request.tokens), batcher.page_size) - len(request.pages)


# The lowest goes first, and `sorted` keeps equal ones in the order of their arrival.
def priority(batcher, request):
    # All who are running may still overtake it, so it must be urgent that much sooner.
    if batcher.overtaken[request] + batcher.max_batch > MOST_OVERTAKEN:
        return 0
    return len(request.tokens) - request.computed


# Gives each running request a slot for its newest token. The newest request pays.
def make_room(batcher, running):
    while sum(pages_short(batcher, each) for each in running) > batcher.pool.free:
        release(batcher, running.pop())
    for request in running:
        grow(batcher, request)


# Starts a request, if the pool has room for all its tokens so far.
def admit(batcher, request):
    # The cached pages are shared first, or `allocate` might evict one of them.
    request.pages = batcher.cached_prefix(request)
    for page in request.pages:
        batcher.pool.share(page)
    if pages_short(batcher, request) > batcher.pool.free:
        release(batcher, request)
        return False
    request.computed = len(request.pages) * batcher.page_size
    grow(batcher, request)
    return True


def grow(batcher, request):
    for _ in range(pages_short(batcher, request)):
        request.pages.append(batcher.pool.allocate())


def release(batcher, request):
    # The last page first, so that a prefix stays in the cache the longest.
    for page in reversed(request.pages):
        batcher.pool.release(page)
    request.pages = []
    request.computed = 0
"""

_SMALL_TRACES = 60
_SHORT_PROMPT = 128
_MOST_STEPS = 1.25  # Times the solution's, for tier 2.
_MOST_WAITING = 1.5  # And for tier 3.


def _tokens(rng: np.random.Generator, count: int) -> list[int]:
    return rng.integers(3, 50_000, count).tolist()


def _trace(
    draw: Draw,
    requests: int,
    prompt_length: int,
    max_new_tokens: int,
    page_size: int,
    max_batch: int,
    prefill_tokens: int,
    spare_pages: int,
    prefix_cache: bool,
) -> Trace:
    """The lengths are the most that a request has. All kinds of event may happen."""
    rng = draw.rng
    openings = [_tokens(rng, prompt_length) for _ in range(2)]
    arrivals = []
    for step in 1 + np.sort(rng.integers(2 * requests, size=requests)):
        length = int(rng.integers(1, prompt_length + 1))
        prompt = openings[rng.integers(2)][: rng.choice([length // 2, length])]
        prompt += _tokens(rng, length - len(prompt))
        limit = int(rng.integers(1, max_new_tokens + 1))
        answer = int(rng.integers(1, limit + 1)) if rng.random() < 0.5 else limit
        cancelled_after = int(rng.integers(1, 9)) if rng.random() < 0.1 else None
        arrivals.append(Arrival(int(step), prompt, limit, answer, cancelled_after))
    longest = max(len(each.prompt) + each.max_new_tokens for each in arrivals)
    pages = ceil_div(longest, page_size) + spare_pages
    speculate = int(rng.choice([0, 0, 6]))
    interrupted_at = int(rng.integers(2, 12)) if rng.random() < 0.2 else None
    settings = pages, page_size, max_batch, prefill_tokens, prefix_cache
    return Trace(arrivals, *settings, speculate, interrupted_at)


def _streams() -> Iterator[Trace]:
    """One large request, in a stream of small ones that leaves it no quiet moment."""
    rng = np.random.default_rng(0)
    count = 2 * MOST_OVERTAKEN
    for each_step, max_batch in (1, 3), (8, 32):
        small = [
            Arrival(1 + number // each_step, _tokens(rng, 5), 4, 4)
            for number in range(count)
        ]
        pages = 2 * max_batch + 4
        large = Arrival(2, _tokens(rng, 4 * pages - 8), 8, 8)
        arrivals = [*small[:each_step], large, *small[each_step:]]
        yield Trace(arrivals, pages, 4, max_batch, 4 * each_step)


def _between(rng: np.random.Generator, least: int, most: int) -> int:
    """A log-uniform number, as real lengths roughly are."""
    return round(least * (most / least) ** rng.random())


def _backlog(system_message: int) -> Trace:
    """Chats that all come at once, and most of which end long before their limit."""
    rng = np.random.default_rng(1)
    openings = [_tokens(rng, system_message) for _ in range(2)]
    arrivals = []
    for _ in range(80):
        prompt = openings[rng.integers(2)] + _tokens(rng, _between(rng, 16, 128))
        arrivals.append(Arrival(1, prompt, 256, _between(rng, 8, 96)))
    return Trace(arrivals, 80, 16, 16, 128)


def _mixed(seed: int, gap: float, pages: int, prefill_tokens: int) -> Trace:
    """Short questions and a few long documents, about `gap` steps apart."""
    rng = np.random.default_rng(seed)
    arrivals = []
    for time in 1 + rng.exponential(gap, 150).cumsum():
        lengths = (600, 1500) if rng.random() < 0.15 else (16, _SHORT_PROMPT)
        prompt = _tokens(rng, _between(rng, *lengths))
        arrivals.append(Arrival(int(time), prompt, 128, _between(rng, 4, 48)))
    return Trace(arrivals, pages, 16, 16, prefill_tokens)


def _backlogs() -> dict[str, Trace]:
    return {
        "80 chats": _backlog(0),
        "80 chats with long system messages": _backlog(256),
    }


def _busy_days() -> dict[str, Trace]:
    return {
        "prefill_tokens is scarce": _mixed(2, 3.5, 400, 64),
        "pages are scarce": _mixed(3, 2.0, 128, 256),
    }


@dataclass(kw_only=True)
class SchedulerProject(Project):
    """Tier 1 is right, tier 2 takes few steps, and tier 3 keeps the waiting short."""

    imports: ClassVar[str] = IMPORTS

    def load(self, source: str) -> Planner:
        function = defined_in(source, self.name)
        if not callable(function):
            raise Wrong(f"The answer must define the function {self.name}(batcher).")
        return function

    def tiers(self, source: str) -> Iterator[Verdict]:
        planner = self.load(source)
        traces = list(self._traces())
        for number, trace in enumerate(traces, 1):
            now_doing(f"trace {number} of {len(traces)}")
            served(planner, trace)
        yield Verdict(True, f"right on all {len(traces)} traces.")
        yield self._judge_steps(planner)
        yield self._judge_waiting(planner)

    def _traces(self) -> Iterator[Trace]:
        """Many small ones come first, since a fault is easiest to see in those."""
        usual = {name: axis.usual for name, axis in self.inputs.axes.items()}
        for seed in range(_SMALL_TRACES):
            sizes = {**usual, "requests": 2 + seed // 8, "spare_pages": seed % 4}
            yield self.inputs.made(Choice(sizes, seed))
        yield from map(self.inputs.made, self.inputs.choices())
        yield from _streams()

    def _judge_steps(self, planner: Planner) -> Verdict:
        is_good = True
        lines = []
        for name, trace in _backlogs().items():
            now_doing(name)
            theirs, ours = served(planner, trace), self._our_runs[name]
            ratio = theirs.steps / ours.steps
            beside = f"{theirs.steps:,} steps against {ours.steps:,}"
            lines.append(f"  {name}: {beside} ({ratio:.2f} times).")
            if ratio > _MOST_STEPS:
                is_good = False
                lines.append(f"    {_work_beside(theirs, ours)}")
        return _verdict(is_good, f"{_MOST_STEPS} times the book's steps.", lines)

    def _judge_waiting(self, planner: Planner) -> Verdict:
        is_good = True
        lines = []
        for name, trace in _busy_days().items():
            now_doing(name)
            theirs, ours = served(planner, trace), self._our_runs[name]
            ratio = theirs.mean_wait() / ours.mean_wait()
            beside = _waits_beside(theirs, ours)
            lines.append(f"  {name}: a request waits {beside} ({ratio:.2f} times).")
            if ratio > _MOST_WAITING:
                is_good = False
                beside = _waits_beside(theirs, ours, _SHORT_PROMPT)
                lines.append(f"    With a short prompt, it waits {beside}.")
        return _verdict(is_good, f"{_MOST_WAITING} times the book's waiting.", lines)

    @cached_property
    def _our_runs(self) -> dict[str, Server]:
        solution = self.load(self.solution)
        traces = _backlogs() | _busy_days()
        return {name: served(solution, trace) for name, trace in traces.items()}


def _work_beside(theirs: Server, ours: Server) -> str:
    return (
        f"It runs {theirs.rows / theirs.steps:.1f} requests in a step against"
        f" {ours.rows / ours.steps:.1f}, and prefills {theirs.prefilled:,} tokens"
        f" against {ours.prefilled:,}."
    )


def _waits_beside(theirs: Server, ours: Server, longest: float = math.inf) -> str:
    waits = theirs.mean_wait(longest), ours.mean_wait(longest)
    return f"{waits[0]:.1f} steps against {waits[1]:.1f}"


def _verdict(is_good: bool, goal: str, lines: list[str]) -> Verdict:
    first_line = f"{'within' if is_good else 'stay within'} {goal}"
    return Verdict(is_good, "\n".join([first_line, *lines]))


SCHEDULER = SchedulerProject(
    name="my_scheduler",
    chapter="16_serving",
    solution=_SOLUTION,
    hints=[
        "Serve only `batcher.requests[0]` for now. One request alone always fits.",
        "Append `batcher.pool.allocate()` to its `pages` until they have a slot for"
        " each of its `tokens`. A draft can make it grow by several in a step.",
        "It is `len(request.tokens) - 1 - request.computed` tokens behind. Prefill that"
        " many, or `batcher.prefill_tokens` if that is fewer.",
    ],
    traffic_hints=[
        "Admit a request whenever a row is free and the pool has pages for its tokens"
        " so far. Most answers end long before `max_new_tokens`.",
        "Now the pool can run out. Before you admit anyone, see that each running"
        " request has a slot, and pre-empt the newest until they all do.",
        "Start a request with `batcher.cached_prefix(request)`: share those pages, and"
        " count their tokens as `computed`.",
        "Share before you allocate. A cached page that nobody holds counts as free, so"
        " sharing it lowers `pool.free`, and `allocate` may evict it.",
    ],
    speed_hints=[
        "While a document of 1,000 tokens takes the whole budget, who is waiting?",
        "Go through the requests by how many tokens they are behind, fewest first. Do"
        " that in one list, so that a new one can go ahead of one that is running.",
        "Now a long prompt can starve. Once its `overtaken` is near the limit, put it"
        " first, and admit nobody else until it has started.",
        "Requests that are already running can still overtake it, so leave a margin of"
        " `max_batch`.",
    ],
    inputs=Inputs(
        _trace,
        growth=30,
        requests=Size(150, usual=6),
        prompt_length=Size(1500, usual=14),
        max_new_tokens=Size(256, usual=10),
        page_size=Size(64, usual=4),
        max_batch=Size(32, usual=3),
        prefill_tokens=Size(512, usual=6),
        spare_pages=Size(
            400, least=0, usual=2, label="pages beyond what the longest request needs"
        ),
        prefix_cache=OneOf(True, False, says="The prefix cache may be off."),
    ),
)
