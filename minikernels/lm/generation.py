"""`generate`, `stream` and `chat` each run a scheduler of their own."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..runtime import Array, asnumpy, ceil_div, room_for
from ..sampling import SamplingParams
from .batch import Chunk
from .batcher import Batcher, Plan
from .progress import progress
from .request import Request, draws_for
from .runner import Runner
from .scheduler import Model, Scheduler

# Is given the logits, the history and the count of new tokens, a row for each sequence.
# It changes the logits in place.
Processor = Callable[[Array, Array, Array], object]

PAGE_SIZE = 16
_FEWEST_PAGES = 128
_KEPT_BYTES = 2**30  # A larger KV cache is freed when its call ends.


@dataclass(frozen=True)
class Token:
    """One token of a stream.

    `probability` is the softmax of the logits, before temperature, penalties and
    filters.

    A token can end in the middle of a character. Its `text` then comes with the token
    that completes it.
    """

    id: int
    text: str
    probability: float


@contextmanager
def borrowed_runner(model: Any) -> Iterator[Runner]:
    """A model keeps one runner between calls, so that its graphs are captured once."""
    try:
        runner = model.spare_runners.pop()
    except IndexError:
        runner = Runner(model.network, PAGE_SIZE)
    try:
        yield runner
    finally:
        if runner.kv_cache.nbytes <= _KEPT_BYTES:
            model.spare_runners.append(runner)


def make_room(runner: Runner, pages: int, most: int) -> None:
    """Doubles the cache as it is needed, but not past the `most` that may be."""
    held = runner.kv_cache.pages
    if pages > held:
        runner.grow_to(max(pages, min(2 * held, most), _FEWEST_PAGES))


class Generation(Scheduler):
    """Writes its `requests`, in a KV cache that grows with use. A failure raises."""

    _advice = "check the weights"

    def __init__(
        self,
        model: Model,
        runner: Runner,
        max_batch: int,
        pages: int,
        prefix_cache: bool = False,
    ) -> None:
        self._runner = runner
        super().__init__(
            model,
            max_batch,
            pages * PAGE_SIZE,
            PAGE_SIZE,
            prefix_cache,
            prefill_tokens=_prefill_tokens(model),
        )
        self.requests: list[Request] = []

    def texts(self) -> list[str]:
        self._read_prompts()
        total = sum(each.max_new_tokens - each.generated for each in self.requests)
        with (
            progress("Writing", total, unit="token") as bar,
            closing(self._steps()) as steps,
        ):
            for advanced in steps:
                self._check(advanced)
                bar.update(len(advanced))
        return [request.text for request in self.requests]

    def tokens(self) -> Iterator[Token]:
        (request,) = self.requests
        self._read_prompts()
        while request.generated:
            token = request.tokens[-1]
            logits = asnumpy(self._logits)[0]
            weights = np.exp(logits - logits.max())
            probability = float(weights[token] / weights.sum())
            yield Token(token, request.take_text(), probability)
            if request.is_finished:
                return
            self._check(self.step())

    def _read_prompts(self) -> None:
        """Steps until the last request has its first token."""
        total = sum(request.prompt_length for request in self.requests)
        with progress("Reading the prompt", total, unit="token") as bar:
            while not self.is_idle and not self.requests[-1].generated:
                self._check(self.step())
                left = [*self.batcher.waiting, *self.batcher.running]
                unread = sum(
                    max(0, each.prompt_length - each.computed) for each in left
                )
                bar.update(total - unread - bar.n)

    def _check(self, advanced: list[Request]) -> None:
        for request in advanced:
            if request.finish_reason != "error":
                continue
            network = self._model.network
            advice = self._advice
            if overrides := network.overrides.get(None):
                advice = f"check the override of {' and '.join(overrides)} with compare"
            if network.dtype == np.float16:
                advice += ", or load the model in float32"
            raise ValueError(
                f"the logits of sequence {self.requests.index(request)} hold NaN or"
                f" +inf, or ban every token: {advice}"
            )

    def _new_runner(self, page_size: int, pages: int) -> Runner:
        return self._runner

    def _forward(self, decodes: list[Chunk], prefills: list[Chunk]) -> Array:
        pool = self.batcher.pool
        make_room(self._runner, pool.touched, pool.pages)
        with room_for(f"a batch of {len(self.requests):,} sequences"):
            self._logits = super()._forward(decodes, prefills)
        return self._logits


class _InStep(Batcher):
    """All requests draw their first token together, and keep their pages to the end."""

    def plan(self) -> Plan:
        prefills, ready = super().plan()
        is_everyone = not self.waiting and len(ready) == len(self.running)
        return Plan(prefills, ready if is_everyone else [])

    def remove(self, request: Request) -> None:
        self.running.remove(request)


class _Processed(Generation):
    """A processor has row i for prompt i. A finished sequence repeats its last step."""

    _advice = "check the processor"
    _batcher_class = _InStep

    def __init__(
        self, model: Model, runner: Runner, count: int, pages: int, processor: Processor
    ) -> None:
        super().__init__(model, runner, count, pages)
        self._processor = processor

    def _can_overlap(self) -> bool:
        return False

    def _forward(self, decodes: list[Chunk], prefills: list[Chunk]) -> Array:
        if decodes:
            decodes = [
                each.chunk(len(each.tokens) - (2 if each.is_finished else 1), 1)
                for each in self.requests
            ]
        return super()._forward(decodes, prefills)

    def _draw(
        self, ready: list[Request], drafts: list[list[int]], logits: Array
    ) -> list[int]:
        runner = self._runner
        draws = draws_for(self.requests)
        capacity = max(
            each.prompt_length + each.max_new_tokens for each in self.requests
        )
        history = runner.upload(draws.history_table(capacity))
        self._processor(logits, history, runner.upload(draws.steps))
        tokens = zip(self.requests, runner.sample(logits, draws), strict=True)
        return [token for request, token in tokens if not request.is_finished]


def _prefill_tokens(model: Model) -> int:
    """Few enough that a step is short, and progress can be seen."""
    if model.network.device.kind == "gpu":
        return 2048
    return 8 if "linear" in model.network.overrides.get({}) else 256


@contextmanager
def generating(
    model: Any,
    prompts: list[list[int]],
    params: Any,
    limit: int,
    processor: Processor | None,
) -> Iterator[Generation]:
    """A scheduler that holds these prompts, and has room for all of them at once."""
    if params is None:
        params = model.text.defaults.params
    count = len(prompts)
    pages = sum(ceil_div(len(prompt) + limit, PAGE_SIZE) for prompt in prompts)
    with borrowed_runner(model) as runner:
        if processor is None:
            scheduler = Generation(model, runner, count, pages)
        else:
            scheduler = _Processed(model, runner, count, pages, processor)
        for prompt, settings in zip(prompts, _params_for(params, count), strict=True):
            scheduler.requests.append(scheduler.add(prompt, settings, limit))
        yield scheduler


def _params_for(params: Any, count: int) -> list[SamplingParams]:
    """Settings for each prompt. If they share one, prompt i has its seed + i."""
    if isinstance(params, SamplingParams):
        if params.seed is None or count == 1:
            return [params] * count
        return [replace(params, seed=(params.seed + i) % 2**64) for i in range(count)]
    is_list = isinstance(params, list | tuple)
    if not is_list or not all(isinstance(each, SamplingParams) for each in params):
        raise TypeError(
            "params must be a SamplingParams, or a list with one for each prompt, "
            f"not {params!r:.60}"
        )
    if len(params) != count:
        raise ValueError(
            f"params must have an entry for each of the {count} prompts,"
            f" not {len(params)} entries"
        )
    return list(params)
