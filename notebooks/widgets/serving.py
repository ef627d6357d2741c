"""Chapter 16: the scheduler's own `Batcher`, with made-up tokens for a model's."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from minikernels.drawing import BLUE, GREEN, GREY, ORANGE, Picture
from minikernels.drawing.charts import WIDTH, Axes, Scale, legend
from minikernels.lm.batcher import Batcher, ScheduledBatch
from minikernels.lm.checkpoints import Shape
from minikernels.lm.request import Request
from minikernels.lm.text import Text
from minikernels.workbook.widgets import Choice, Slider, Toggle, widget

_TEXT = Text("an example", Shape(end_id=None), None, None)


def _request(prompt: Sequence[int], answer: int) -> Request:
    return Request(list(prompt), None, answer, _TEXT)


def _carry_out(batcher: Batcher, plan: ScheduledBatch) -> None:
    for request, chunk in plan.prefills.items():
        batcher.advance(request, chunk.end)
    for request in plan.ready:
        batcher.accept(request, [], [request.tokens[-1]])


def _steps(batcher: Batcher, requests: Sequence[Request]) -> Iterator[ScheduledBatch]:
    batcher.waiting.update(dict.fromkeys(requests))
    while not batcher.is_idle:
        plan = batcher.plan()
        yield plan
        _carry_out(batcher, plan)


# The tokens of each request's prompt, and of its answer.
_TRAFFIC = ((20, 3), (50, 14), (30, 2), (10, 5), (700, 4), (40, 12), (20, 3), (60, 6))


@widget(
    continuous=Toggle(),
    max_batch=Slider(2, 4, 1, start=3),
    prefill_tokens=Choice([128, 256, 1024], start=1024, slider=True),
)
def batching_timeline(continuous: bool, max_batch: int, prefill_tokens: int) -> Picture:
    """What each of eight requests does at each step."""
    requests = [_request([1] * prompt, answer) for prompt, answer in _TRAFFIC]
    batcher = Batcher(max_batch, 100, 16, prefill_tokens)
    size = len(requests) if continuous else max_batch
    plans = [
        plan
        for start in range(0, len(requests), size)
        for plan in _steps(batcher, requests[start : start + size])
    ]
    filled = sum(len({*plan.prefills, *plan.ready}) for plan in plans)
    tokens = [
        len(plan.ready) + sum(len(chunk.ids) for chunk in plan.prefills.values())
        for plan in plans
    ]
    summary = (
        f"They take {len(plans)} steps, with {filled / max_batch / len(plans):.0%} of"
        f" the rows in use. The largest step has {max(tokens)} tokens."
    )
    picture = Picture(WIDTH, 290, summary)
    picture.text(8, 16, summary, bold=True)
    kinds = {"waiting": GREY, "prefill": ORANGE, "decode": BLUE}
    legend(picture, 120, 44, kinds, opacity={GREY: 0.2})
    for row, request in enumerate(requests):
        top = 58 + 24 * row
        label = "{} in, {} out".format(*_TRAFFIC[row])
        picture.text(112, top + 14, label, "end", size=12)
        last = max(step for step, plan in enumerate(plans) if request in plan.ready)
        for step, plan in enumerate(plans[: last + 1]):
            colour = BLUE if request in plan.ready else GREY
            if request in plan.prefills:
                colour = ORANGE
            shade = 0.2 if colour == GREY else 1
            picture.box(120 + 14 * step, top, 12, 19, colour, opacity=shade)
    for step in range(0, 46, 5):
        picture.text(126 + 14 * step, 264, step, "middle", size=11)
    picture.text(440, 284, "step", "middle", size=12)
    return picture


@widget(step=Slider(0, 18, 1, start=2), prefix_cache=Toggle(True))
def page_pool(step: int, prefix_cache: bool) -> Picture:
    """Three requests that begin with the same 8 tokens, in 7 pages of 4."""
    names = {_request([*range(8), 10 + i], 8): name for i, name in enumerate("ABC")}
    batcher = Batcher(3, 7, 4, 16)
    batcher.prefix_cache = prefix_cache
    for index, _ in enumerate(_steps(batcher, list(names))):
        if index == step:
            break
    pool = batcher.pool
    shared = sum(count > 1 for count in pool.holders.values())
    verb = "is" if len(pool.holders) == 1 else "are"
    summary = (
        f"In step {step}, {len(pool.holders)} of 7 pages {verb} held, and {shared}"
        f" shared. Pre-emptions so far: {batcher.preemptions}."
    )
    picture = Picture(WIDTH, 240, summary)
    picture.text(8, 16, summary, bold=True)
    colours = {"held by one": BLUE, "shared": ORANGE, "held by none, and cached": GREEN}
    legend(picture, 8, 44, colours, opacity=0.4)
    for page in range(pool.pages):
        holders = [name for request, name in names.items() if page in request.pages]
        colour = GREEN if pool.is_cached(page) else None
        if holders:
            colour = ORANGE if len(holders) > 1 else BLUE
        left = 8 + 108 * page
        picture.box(left, 80, 100, 44, colour, stroke=GREY, opacity=0.4)
        picture.text(left + 50, 74, f"page {page}", "middle", size=11)
        picture.text(left + 50, 107, " ".join(holders), "middle", bold=True)
    for row, (request, name) in enumerate(names.items()):
        state = "finished" if request.is_finished else "waiting"
        if request.pages:
            state = f"block table {request.pages}"
        line = f"{name}: {len(request.tokens):2} tokens, {state}"
        picture.text(8, 160 + 24 * row, line, mono=True)
    return picture


# An estimate for a model of 2.5 GB on an H100: a step reads the weights once, and does
# the arithmetic and attention of each token.
_STEP_MS = 1.0
_TOKEN_MS = 0.008
_BATCHES = (1, 2, 4, 8, 16, 32)


@cache
def _served(max_batch: int, arrivals: int) -> tuple[float, float, float]:
    """Tokens a second, and the mean ms to a first token and between tokens."""
    gaps = np.random.default_rng(0).exponential(1000 / arrivals, 32)
    due = [(time, _request([1] * 48, 16)) for time in gaps.cumsum()]
    arrived = {request: time for time, request in due}
    batcher = Batcher(max_batch, 256, 16, 512)
    now = 0.0
    waits = []
    writing = 0.0
    while due or not batcher.is_idle:
        if batcher.is_idle:
            now = max(now, due[0][0])
        while due and due[0][0] <= now:
            batcher.waiting[due.pop(0)[1]] = None
        plan = batcher.plan()
        tokens = len(plan.ready) + sum(len(each.ids) for each in plan.prefills.values())
        took = _STEP_MS + _TOKEN_MS * tokens
        now += took
        waits += [now - arrived[each] for each in plan.ready if not each.generated]
        writing += took * sum(each.generated > 0 for each in plan.ready)
        _carry_out(batcher, plan)
    return 32 * 16 * 1000 / now, float(np.mean(waits)), writing / (32 * 15)


@widget(
    max_batch=Choice(_BATCHES, start=4, slider=True),
    requests_a_second=Choice([25, 100, 400, 1600], start=400, slider=True),
)
def throughput(max_batch: int, requests_a_second: int) -> Picture:
    """32 requests arrive at random, each with 48 tokens in and 16 out."""
    rate, wait, gap = _served(max_batch, requests_a_second)
    summary = (
        f"An estimate: {rate:,.0f} tokens a second, {wait:,.0f} ms to the first token,"
        f" and {gap:.1f} ms between tokens."
    )
    picture = Picture(WIDTH, 320, summary)
    picture.text(8, 16, summary, bold=True)
    across = Scale(
        "throughput, in tokens a second", [250, 1000, 4000, 16_000], log=True
    )
    up = Scale("time to first token, in ms", [1, 10, 100, 1000], log=True)
    axes = Axes(picture, (60, 56, 680, 215), across, up)
    rates, waits, _ = zip(
        *(_served(each, requests_a_second) for each in _BATCHES), strict=True
    )
    axes.line(rates, waits, GREY)
    for x, y in zip(rates, waits, strict=True):
        axes.dot(x, y, GREY)
    axes.dot(rate, wait, ORANGE, f"max_batch {max_batch}")
    return picture


# By tools/record_timeline.py.
_TIMELINES = Path(__file__).parents[1] / "data" / "timeline.json"
_PROJECTIONS = ("qkv", "o", "gate_up", "down")


@widget(after_the_fix=Toggle())
def layer_timeline(after_the_fix: bool) -> Picture:
    """The recorded kernels of one layer of a decode step, at two sizes of batch."""
    recorded = json.loads(_TIMELINES.read_bytes())
    names = "batch 64", "batch 8, fixed" if after_the_fix else "batch 8"
    timelines = {name: _bars_of(recorded["timelines"][name]) for name in names}
    totals = {name: sum(bar.time for bar in bars) for name, bars in timelines.items()}
    parts = [f"{total:.0f} µs at {name}" for name, total in totals.items()]
    title = f"A layer takes {' and '.join(parts)}"
    lines = []
    for name, bars in timelines.items():
        gemms = [f"{bar.label} {bar.time:.0f} µs" for bar in bars if bar.label]
        lines.append(f"{name}: {', '.join(gemms)}")
    picture = Picture(WIDTH, 250, "\n".join([f"{title}.", *lines]))
    picture.text(4, 20, f"{title}.", bold=True)
    caption = f"Llama-3.1-8B's shape in bfloat16. Recorded on an {recorded['card']}."
    picture.text(4, 40, caption, size=12)
    legend(picture, 110, 64, {"GEMM": BLUE, "attention": GREEN, "the rest": ORANGE})

    def x_of(time: float) -> float:
        return 110 + 2.8 * time

    for row, (name, bars) in enumerate(timelines.items()):
        top = 98 + 62 * row
        picture.text(102, top + 17, name, "end")
        start = 0.0
        for bar in bars:
            width = x_of(start + bar.time) - x_of(start) - 1
            tip = f"{bar.kernel}: {bar.time:.1f} µs"
            picture.box(x_of(start), top, width, 24, bar.colour, tip=tip)
            if bar.label:
                middle = x_of(start + bar.time / 2)
                picture.text(middle, top - 5, bar.label, "middle", size=11)
                picture.text(middle, top + 37, f"{bar.time:.0f}", "middle", size=11)
            start += bar.time
    for time in range(0, 250, 50):
        picture.text(x_of(time), 222, time, "middle", size=12, colour=GREY)
    picture.text(x_of(112), 242, "µs from the start of the layer", "middle", size=12)
    return picture


class _Bar(NamedTuple):
    kernel: str
    time: float
    colour: str
    label: str = ""


def _bars_of(kernels: list[tuple[str, float]]) -> list[_Bar]:
    projections = iter(_PROJECTIONS)
    bars = []
    for kernel, time in kernels:
        if kernel in ("hopper", "split_k_tensor_core", "few_rows"):
            bars.append(_Bar(kernel, time, BLUE, next(projections)))
        else:
            bars.append(_Bar(kernel, time, GREEN if "decode" in kernel else ORANGE))
    return bars
