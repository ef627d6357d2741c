"""`generate`, `stream` and `chat` add requests to a `Scheduler`, and step it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np

from ..runtime import Array, Call, asnumpy, ceil_div, empty_beside
from ..sampling import SamplingParams
from .grammar import Schema
from .models import Network
from .progress import progress
from .request import Request, draws_for
from .runner import PAGE_SIZE, Runner
from .scheduler import GPU_PREFILL_TOKENS, Model, Scheduler
from .stop import Stop

# It gets the logits, the history and the count of new tokens, a row for each sequence.
# It changes the logits in place.
Processor = Callable[[Array, Array, Array], object]
Params = SamplingParams | Sequence[SamplingParams] | None


class Options(TypedDict, total=False):
    """The keyword arguments of `Scheduler.add`."""

    stop: Stop
    logprobs: int | None
    json_schema: Schema | None
    regex: str | None


@dataclass(frozen=True)
class Token:
    """One token of a stream.

    `probability` is the softmax of the logits, before any bias, grammar,
    temperature, penalty or filter.

    A token can end in the middle of a character. Its `text` then comes with the token
    that completes it.
    """

    id: int
    text: str
    probability: float


def start(
    model: Model,
    runner: Runner,
    prompts: list[list[int]],
    params: Params,
    limit: int,
    processor: Processor | None,
    options: Options,
) -> tuple[Scheduler, list[Request]]:
    """A scheduler with room for all these prompts at once, and their requests."""
    pages = sum(ceil_div(len(prompt) + limit, PAGE_SIZE) for prompt in prompts)
    scheduler = Scheduler(
        model,
        max_batch=len(prompts),
        cache_tokens=pages * PAGE_SIZE,
        prefix_cache=False,
        prefill_tokens=prefill_tokens(model.network),
        runner=runner,
    )
    if params is None:
        params = model.text.defaults.params
    pairs = zip(prompts, _params_for(params, len(prompts)), strict=True)
    requests = [
        scheduler.add(prompt, settings, limit, **options) for prompt, settings in pairs
    ]
    if processor:
        scheduler.batcher.is_fixed_batch = True
        scheduler.edit_logits = _RowForEachPrompt(processor, requests, runner)
    return scheduler, requests


def texts(scheduler: Scheduler, requests: list[Request]) -> list[str]:
    """Steps until all have finished, and returns what they generated."""
    _read_prompts(scheduler, requests, overlap=True)
    total = sum(each.max_new_tokens - len(each.token_ids) for each in requests)
    with progress("Generating", total, unit="token") as bar:
        while not scheduler.is_idle:
            advanced = scheduler.step(overlap=True)
            _check(scheduler, advanced, requests)
            bar.update(len(advanced))
    return [request.text for request in requests]


def tokens(scheduler: Scheduler, request: Request) -> Iterator[Token]:
    """Yields a single request's tokens, with a step for each."""
    _read_prompts(scheduler, [request], overlap=False)
    while request.generated:
        token = request.tokens[-1]
        if logprobs := request.logprobs_after(request.generated - 1):
            probability = math.exp(logprobs[0][token])
        else:
            logits = asnumpy(scheduler.logits)[0]
            weights = np.exp(logits - logits.max())
            probability = float(weights[token] / weights.sum())
        yield Token(token, request.take_text(), probability)
        if request.is_finished:
            return
        _check(scheduler, scheduler.step(overlap=False), [request])


def prefill_tokens(network: Network) -> int:
    """How many tokens of prompts a step takes: few enough to let progress be seen."""
    if network.device.kind == "gpu":
        # A narrow model needs more tokens to give every SM its share of tiles.
        return GPU_PREFILL_TOKENS * max(1, 2048 // network.shape.width)
    is_slow = network.overrides.get({}).keys() & {"linear", "int4_linear"}
    return 8 if is_slow else 256


def _read_prompts(scheduler: Scheduler, requests: list[Request], overlap: bool) -> None:
    """Steps until the last request has its first token."""
    total = sum(request.prompt_length for request in requests)
    with progress("Reading the prompt", total, unit="token") as bar:
        while not scheduler.is_idle and not requests[-1].generated:
            _check(scheduler, scheduler.step(overlap=overlap), requests)
            read = sum(
                each.prompt_length if each.generated else each.computed
                for each in requests
            )
            bar.update(read - bar.n)


def _check(
    scheduler: Scheduler, advanced: list[Request], requests: list[Request]
) -> None:
    """Raises if a request has failed, which a scheduler only notes."""
    for request in advanced:
        if request.finish_reason != "error":
            continue
        index = requests.index(request)
        if request.grammar and request.grammar.error:
            raise ValueError(
                f"the grammar of sequence {index} cannot go on: {request.grammar.error}"
            )
        network = scheduler.model.network
        advice = "check the processor" if scheduler.edit_logits else "check the weights"
        if request.logit_bias:
            advice = "check logit_bias"
        if overrides := network.overrides.get(None):
            advice = f"check the override of {' and '.join(overrides)} with compare"
        if network.dtype == np.float16:
            advice += ", or load the model in float32"
        raise ValueError(
            f"the logits of sequence {index} hold NaN or +inf, or ban"
            f" every token: {advice}"
        )


class _RowForEachPrompt:
    """Calls a processor with row i for prompt i, though finished requests leave a step.

    A finished sequence's row has its last logits.
    """

    def __init__(
        self, processor: Processor, requests: list[Request], runner: Runner
    ) -> None:
        self._processor = processor
        self._requests = requests
        self._runner = runner
        self._capacity = max(r.prompt_length + r.max_new_tokens for r in requests)
        shape = len(requests), runner.network.shape.vocab_size
        self._latest = empty_beside(runner.network.head, shape, np.float32)

    def __call__(self, logits: Array, ready: list[Request]) -> None:
        in_step = set(ready)
        rows = [row for row, each in enumerate(self._requests) if each in in_step]
        self._latest[rows] = logits
        with Call(logits=logits) as call:
            all_rows = call.result(call.copy(self._latest))
        draws = draws_for(self._requests)
        history = self._runner.upload(draws.history_table(self._capacity))
        self._processor(all_rows, history, self._runner.upload(draws.steps))
        logits[...] = all_rows[rows]


def _params_for(params: Params, count: int) -> list[SamplingParams]:
    """Settings for each prompt. If they share one, prompt i has its seed + i."""
    if isinstance(params, SamplingParams):
        if params.seed is None or count == 1:
            return [params] * count
        return [replace(params, seed=(params.seed + i) % 2**64) for i in range(count)]
    if not isinstance(params, list | tuple) or not all(
        isinstance(each, SamplingParams) for each in params
    ):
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
