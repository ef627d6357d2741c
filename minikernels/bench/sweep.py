"""Looks for cliffs: sizes at which the engine is far slower than at their neighbours.

Each series makes one size grow, on Llama-3.2-1B's shape. `_cliffs` has the test.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import cupy
import numpy as np

from .. import gemm
from ..gemm.launch import run
from ..gemm.linear import linear
from ..lm import LanguageModel, Scheduler, reference
from ..lm.batch import Chunk, Layout, fill, tiles_in
from ..lm.runner import PAGE_SIZE
from ..lm.tuned.graphs import padded
from ..lm.tuned.launchers import attend
from ..runtime import Call, asarray, asnumpy, device
from ..sampling import SamplingParams
from ._cases import Case, Work, cold_copies, random_normal
from ._cliffs import with_notes as review
from ._models import DecodeStep, check_greedy, narrow_type, random_model

__all__ = ["cases", "review"]

_MODEL = "Llama-3.2-1B"
_GREEDY = SamplingParams(temperature=0)
_BATCHES = sorted({padded(count) for count in range(1, 257)})  # Those with a graph.
_HEAD_SIZES = (16, 32, 48, 64, 80, 96, 128, 160, 192, 256)
_KEYS = 2048
_HEADS = 16
_KV_HEADS = 4


def cases() -> Iterator[Case]:
    cupy.random.seed(0)
    for rows in _BATCHES:
        yield _one_gemm(rows)
    for bits in None, 8, 4:
        model = random_model(_MODEL, narrow_type(), bits)
        for rows in _BATCHES:
            step = DecodeStep(model, rows, 200, _GREEDY)
            yield _case(f"a step in {bits or 16} bits, batch", rows, step, step.check)
        yield from _prompts(model, f"a prompt in {bits or 16} bits, length")
    for head_dim in _HEAD_SIZES:
        yield _attention("a prompt's attention, head", head_dim, 1, _KEYS)
    for head_dim in _HEAD_SIZES:
        yield _attention("a step's attention, head", head_dim, 64, 1)


def _case(series: str, size: int, ours: Work, check: Work) -> Case:
    details = {"series": series, "size": size}
    return Case(f"{series} {size}", ours, {}, check, details=details)


def _one_gemm(rows: int) -> Case:
    """Llama-3.1-8B's down_proj, beside the top rung with its smallest tiles."""
    dtype = narrow_type()
    x = random_normal((rows, 14_336), dtype)
    copies = cold_copies(random_normal((14_336, 4096), dtype))
    weights = itertools.cycle(copies)

    def top_rung() -> None:
        with Call(x=x) as call:
            y = call.empty((rows, 4096), dtype)
            run(call, gemm.kernels.hopper(dtype, 64, 64, 12, 1), x, next(weights), y)

    def check() -> None:
        found = asnumpy(linear(x, copies[0], constant_weights=True)).astype(float)
        expected = asnumpy(gemm.matmul(x, copies[0], kernel="cublas")).astype(float)
        np.testing.assert_allclose(found, expected, atol=0.01 * abs(expected).max())

    def ours() -> None:
        linear(x, next(weights), constant_weights=True)

    peers: dict[str, Work] = {"hopper": top_rung} if device().arch == 90 else {}
    case = _case("one GEMM, rows", rows, ours, check)
    return replace(case, peers=peers, rotation=len(copies))


def _prompts(model: LanguageModel, series: str) -> Iterator[Case]:
    """The time to the first token, by the clock."""
    context = model.shape.context
    scheduler = Scheduler(model, 1, context, prefix_cache=False)
    rng = np.random.default_rng(0)

    def case(length: int) -> Case:
        prompt = rng.integers(model.shape.vocab_size, size=length)

        def first_token() -> int:
            request = scheduler.add(prompt, _GREEDY, 1)
            scheduler.run()
            return request.token_ids[0]

        def check() -> None:
            token = first_token()
            if length <= 512:  # `logits` has a row for every token.
                check_greedy(model, prompt.tolist(), [token])

        calls = max(1, min(51, 16_384 // length))  # The host's time varies.
        return replace(_case(series, length, first_token, check), clock_calls=calls)

    length = 16
    while length < context:
        yield case(length)
        yield case(3 * length // 2)
        length *= 2
    yield case(context - 1)


def _attention(series: str, head_dim: int, sequences: int, queries: int) -> Case:
    """The last `queries` tokens of each of some sequences."""
    dtype = narrow_type()
    width = _KEYS // PAGE_SIZE
    pages = np.arange(sequences * width).reshape(sequences, width).tolist()
    chunks = [Chunk([0] * queries, _KEYS - queries, own) for own in pages]
    singles, tiled = (chunks, []) if queries == 1 else ([], chunks)
    layout = Layout(len(singles), tiles_in(tiled), width)
    numbers = np.zeros(layout.size, np.int32)
    fill(layout.batch_in(numbers), singles, tiled, PAGE_SIZE)
    batch = layout.batch_in(asarray(numbers))
    q = random_normal((layout.tokens, _HEADS, head_dim), dtype)
    cache = sequences * width, _KV_HEADS, PAGE_SIZE, head_dim
    keys = random_normal(cache, dtype)
    values = random_normal(cache, dtype)

    def check() -> None:
        last, k_cache, v_cache = map(asnumpy, (q[-1:], keys[-width:], values[-width:]))
        table = np.arange(width)[None]
        expected = reference.attention(last, k_cache, v_cache, table, np.array([_KEYS]))
        found = asnumpy(attend(q, keys, values, batch)[-1]).astype(float)
        np.testing.assert_allclose(found, expected.ravel(), atol=0.01)

    return _case(series, head_dim, lambda: attend(q, keys, values, batch), check)
