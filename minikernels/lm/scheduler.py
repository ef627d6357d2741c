"""The decode loop: many sequences at once, which join and leave at any step."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from ..runtime import Array, Lock, room_for, whole_number
from ..sampling import SamplingParams
from ..sampling.checks import MAX_BATCH
from .batch import Chunk
from .batcher import Batcher
from .extras import Extras, rows_of
from .grammar import Schema
from .models import Network
from .planner import CheckedBatcher, Planner
from .progress import progress
from .request import Request, draws_for
from .runner import PAGE_SIZE, Runner
from .speculation import Drafter, DraftModel, LookBack
from .stop import Stop
from .text import Prompt, Text
from .tuned.overlap import Overlap
from .verifier import Verifier

MAX_WAITING = 65_536
MAX_DRAFT = 16
# Fewer would leave a large GPU's GEMMs and attention with too few tiles for its SMs.
GPU_PREFILL_TOKENS = 4096
# The host's work grows with the batch. With fewer requests there is little to hide, and
# a new request is better off joining the very next step.
_OVERLAP_FROM = 8


class Model(Protocol):
    network: Network
    text: Text


class Scheduler:
    """Serves requests with continuous batching, on a paged KV cache.

    A step has at most `max_batch` requests, and `prefill_tokens` tokens of prompts. The
    cache holds `cache_tokens`, in whole pages. `speculate` is how many tokens to draft
    for a request in each step: by looking back in its text, or from `draft_model`.
    Given a `runner`, the scheduler uses its graphs and its cache, which grows with use.

    A `planner` decides who goes into each step, and a `verifier` how much of a draft to
    accept. Each is a reader's function in place of ours, and its work is checked.

    Threads may share a scheduler. One of them steps at a time, and the others can add
    and cancel while the model runs.
    """

    def __init__(
        self,
        model: Model,
        max_batch: int = 32,
        cache_tokens: int = 4096,
        page_size: int = PAGE_SIZE,
        prefix_cache: bool = True,
        speculate: int = 0,
        *,
        draft_model: Model | None = None,
        prefill_tokens: int | None = None,
        planner: Planner | None = None,
        verifier: Verifier | None = None,
        runner: Runner | None = None,
    ) -> None:
        _check_model("model", model)
        speculate = whole_number("speculate", speculate, 0, MAX_DRAFT)
        max_batch = whole_number(
            "max_batch", max_batch, 1, MAX_BATCH // (1 + speculate)
        )
        page_size = whole_number("page_size", page_size, 1, 1024)
        cache_tokens = whole_number("cache_tokens", cache_tokens, page_size, 2**31 - 1)
        is_on_gpu = model.network.device.kind == "gpu"
        if prefill_tokens is None:
            prefill_tokens = GPU_PREFILL_TOKENS if is_on_gpu else 512
        prefill_tokens = whole_number("prefill_tokens", prefill_tokens, 1)
        pages = cache_tokens // page_size
        for name, function in ("planner", planner), ("verifier", verifier):
            if function is not None and not callable(function):
                raise TypeError(f"{name} must be a function, not {function!r:.60}")
        if verifier and not speculate:
            raise ValueError("a verifier needs speculate, of 1 or more")
        if draft_model is not None:
            _check_model("draft_model", draft_model)
            if not speculate:
                raise ValueError("a draft_model needs speculate, of 1 or more")

        self.steps = 0  # Each is one forward pass of the model.
        limits = max_batch, pages, page_size, prefill_tokens
        self.batcher = CheckedBatcher(planner, *limits) if planner else Batcher(*limits)
        if not is_on_gpu:
            self.batcher.shortest_chunk = 1
        # If set, it may change each step's logits in place. It gets their requests too.
        self.edit_logits: Callable[[Array, list[Request]], None] | None = None
        self.logits: Array = None  # The last step's, until the next begins.
        self.model = model
        self._stepping = Lock()  # Held for the whole of a step.
        self._lock = threading.RLock()  # Held for bookkeeping, never for the model.
        # Each request, until it is cancelled or a step has returned it as finished.
        self._open: dict[Request, None] = {}
        self._missed: list[Request] = []  # They finished in an interrupted step.
        self._prefix_cache = bool(prefix_cache)
        self._speculate = speculate
        self._has_planner = planner is not None
        self._verifier = verifier
        if runner is None:
            runner = Runner(model.network, page_size)
            runner.grow_to(pages)
        self._runner = runner
        self._extras = Extras(runner.constraints)
        self._drafter = LookBack() if speculate else Drafter()
        if draft_model is not None:
            network = draft_model.network
            self._drafter = DraftModel(
                network, model.network, page_size, pages, self._extras
            )
        self._overlap = Overlap(self.batcher, runner, self._extras, self._lock)

    @property
    def free_pages(self) -> int:
        """The pages that no request holds. Some may have a cached prefix."""
        return self.batcher.pool.free

    @property
    def is_idle(self) -> bool:
        return not self._open

    def add(
        self,
        prompt: Prompt,
        params: SamplingParams | None = None,
        max_new_tokens: int = 40,
        *,
        stop: Stop = (),
        logprobs: int | None = None,
        json_schema: Schema | None = None,
        regex: str | None = None,
    ) -> Request:
        """Queues a prompt, which is a str or token ids.

        The text ends before any `stop` string, and matches `json_schema` or `regex`.
        With `logprobs`, each token is scored, beside that many of the most likely.
        """
        batcher = self.batcher
        limit = whole_number("max_new_tokens", max_new_tokens, 0, 2**31 - 1)
        text = self.model.text
        request = Request(
            text.prompt(prompt, limit),
            params,
            limit,
            text,
            stop=stop,
            logprobs=logprobs,
            json_schema=json_schema,
            regex=regex,
        )
        capacity = batcher.pool.pages * batcher.page_size
        if request.prompt_length + limit > capacity:
            raise ValueError(
                f"the prompt has {request.prompt_length:,} tokens and max_new_tokens is"
                f" {limit:,}, but the whole KV cache holds {capacity:,}: ask for fewer,"
                " or give the scheduler more cache_tokens"
            )
        if not limit:
            request.finish_reason = "length"
            return request
        with self._lock:
            if len(batcher.waiting) >= MAX_WAITING:
                raise ValueError(
                    f"the queue is full: {MAX_WAITING:,} requests are waiting. Step, or"
                    " cancel some"
                )
            self._extras.add(request)
            batcher.waiting[request] = None
            self._open[request] = None
        return request

    def cancel(self, request: Request) -> None:
        """Ends a request, unless it has finished. It keeps its tokens so far."""
        if not isinstance(request, Request):
            raise TypeError(f"request must be what add returned, not {request!r:.60}")
        with self._lock:
            if request.is_finished:
                return
            if request not in self._open:
                raise ValueError("this request belongs to another scheduler")
            request.drop_placeholder()
            request.finish_reason = "cancelled"
            del self._open[request]
            self._extras.remove(request)
            # A step that is under way may still write to its pages. That does no harm,
            # since only a later step can give them to another request.
            self.batcher.remove(request)

    def step(self, *, overlap: bool | None = None) -> list[Request]:
        """One forward pass. Returns the requests that it gave tokens, or ended.

        Those that ended in an interrupted step come with the next. With `overlap`, a
        GPU has already begun the next pass when this returns. By default that starts
        once the batch is large.
        """
        with self.on_device():
            return self.step_on_device(overlap)

    @contextmanager
    def on_device(self) -> Iterator[None]:
        """Lets only this thread step, and has its stream wait for the last step's."""
        with self.model.network.call() as call, self._stepping.on(call.backend):
            yield

    def step_on_device(self, overlap: bool | None = None) -> list[Request]:
        """`step`, inside `on_device`. A loop saves time by entering that only once."""
        # A reader's operations may give other keys and values than ours.
        has_overrides = self.model.network.overrides.get(None)
        self.batcher.prefix_cache = self._prefix_cache and not has_overrides
        try:
            if overlap is None:
                is_large = len(self.batcher.running) >= _OVERLAP_FROM
                overlap = is_large or bool(self._overlap.in_flight)
            advanced: list[Request] = []
            if overlap and self._can_overlap():
                if not self._overlap.in_flight:
                    self._overlapped_step()
                if self._overlap.in_flight:
                    advanced = self._overlapped_step()
            elif self._overlap.in_flight:
                advanced = self._overlap.collect()
            else:
                advanced = self._step()
            return self._hand_over(advanced)
        except BaseException:
            # After an error or an interruption, the requests go on from their tokens.
            with self._lock:
                self._overlap.abandon()
                self.batcher.restart()
                self._missed = [each for each in self._open if each.is_finished]
            raise

    def run(self) -> None:
        """Steps until every request has finished."""
        with progress("Serving", len(self._open), unit="request", miniters=0) as bar:
            while not self.is_idle:
                advanced = self.step(overlap=True)
                finished = sum(request.is_finished for request in advanced)
                bar.total = bar.n + finished + len(self._open)
                bar.update(finished)

    def _step(self) -> list[Request]:
        batcher = self.batcher
        with self._lock:
            if batcher.is_idle:
                return []
            prefills, ready = batcher.plan()
            chunks = list(prefills.values())
            room = [batcher.room_for_draft(each, self._speculate) for each in ready]
            drafts = self._drafter.draft(ready, room, chunks)
            pairs = list(zip(ready, drafts, strict=True))
            decodes = [request.newest(draft) for request, draft in pairs]

        logits = self._forward(decodes, chunks)
        tokens = iter(self._draw(logits, ready, drafts))

        # A request that has finished by now was cancelled while the model ran.
        advanced = []
        with self._lock:
            for request, chunk in prefills.items():
                if not request.is_finished:
                    batcher.advance(request, chunk.end)
            for request, draft in pairs:
                drawn = [next(tokens) for _ in range(len(draft) + 1)]
                if not request.is_finished:
                    batcher.accept(request, draft, drawn)
                    advanced.append(request)
        return advanced

    def _overlapped_step(self) -> list[Request]:
        """Starts a forward pass, and only then waits for the last one's tokens."""
        with self._lock:
            batch = self.batcher.plan()
            decodes = [request.newest([]) for request in batch.ready]
        if batch.prefills or batch.ready:
            self._forward(decodes, list(batch.prefills.values()))
        if batch.ready:  # Now there is time to spare. After the wait there is none.
            self._runner.prepare_draw([request.params for request in batch.ready])
        advanced = self._overlap.collect()
        self._overlap.start(batch)
        if self.batcher.is_idle and all(each.is_finished for each in batch.ready):
            self._overlap.collect()  # No later step would wait for this one.
        return advanced

    def _can_overlap(self) -> bool:
        has_overrides = self.model.network.overrides.get(None)
        if has_overrides or self._has_planner or self._speculate or self.edit_logits:
            return False
        return self._runner.has_graph(self.batcher.max_batch, prefills=1)

    def _forward(self, decodes: list[Chunk], prefills: list[Chunk]) -> Array:
        """Runs the model, and gives a row of logits for each token of the `decodes`."""
        self.steps += 1
        pool = self.batcher.pool
        self._runner.make_room(pool.touched, pool.pages)
        with room_for(f"a batch of {len(decodes) + len(prefills):,} sequences"):
            self.logits = self._runner.logits(
                decodes, prefills, before_launch=self._overlap.finish_start
            )
        self._extras.keep_logits(self.logits)
        if decodes and (suppressed := self.model.text.defaults.suppressed):
            self.logits[:, list(suppressed)] = -math.inf
        return self.logits

    def _draw(
        self, logits: Array, ready: list[Request], drafts: list[list[int]]
    ) -> list[int]:
        """A token for each row of the logits."""
        if not ready:
            return []
        if self.edit_logits:
            self.edit_logits(logits, ready)
        self._extras.constrain(logits, rows_of(ready, drafts))
        draws = draws_for(ready, drafts)
        tokens = self._drafter.verify(
            self._runner, logits, draws, drafts, self._verifier
        )
        rows = rows_of(ready, drafts)
        wait_for_logprobs = self._extras.start_logprobs(tokens, rows, draws.steps)
        wait_for_logprobs()
        return tokens

    def _hand_over(self, advanced: list[Request]) -> list[Request]:
        """Makes the list that a step returns, and forgets those that have finished."""
        with self._lock:
            advanced = self._missed + advanced
            finished = [request for request in advanced if request.finish_reason]
            self._missed = []
            for request in finished:
                self._open.pop(request, None)
                self._extras.remove(request)
        return advanced


def _check_model(name: str, model: object) -> None:
    if not isinstance(getattr(model, "network", None), Network):
        raise TypeError(f"{name} must be a LanguageModel, not {model!r:.60}")
