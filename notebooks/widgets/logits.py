"""Chapters 02 to 04: one setting at a time, on a real model's logits."""

from functools import cache
from typing import Any

import numpy as np

from minikernels import sampling
from minikernels.drawing import BLUE, GREY, ORANGE, Picture, counted
from minikernels.drawing.charts import WIDTH
from minikernels.sampling import SamplingParams, reference
from minikernels.workbook import prompts
from minikernels.workbook.widgets import Choice, Slider, widget

from ._words import heading, percent, prompt_choice, word_bars


def _probabilities(
    prompt: prompts.Prompt, step: int = 0, shift: float = 0.0, **settings: Any
) -> np.ndarray:
    params = SamplingParams(**settings)
    logits = prompt.logits + np.float32(shift)
    return sampling.probabilities(logits, params, history=prompt.history, step=step)[0]


@cache
def _unchanged(name: str) -> np.ndarray:
    """A prompt's probabilities under the default settings."""
    return _probabilities(prompts.load(name))


@widget(prompt=prompt_choice("drink"), temperature=Slider(0.0, 3.0, 0.05, 1.0))
def temperature(prompt: str, temperature: float) -> Picture:
    """The next token's distribution, and its entropy."""
    loaded = prompts.load(prompt)
    after = _probabilities(loaded, temperature=temperature)
    possible = after[after > 0].astype(np.float64)
    bits = abs(float((possible * np.log2(possible)).sum()))
    choices = counted(round(float(f"{2**bits:.2g}")), "equally likely token")
    headline = f"The entropy is {bits:.1f} bits, as if there were about {choices}."
    return word_bars(loaded, headline, _unchanged(prompt), after)


@widget(
    prompt=prompt_choice("drink"),
    top_k=Choice([0, 1, 2, 3, 5, 8, 20, 50, 200, 1000], slider=True),
    top_p=Slider(0.0, 1.0, 0.01, 1.0),
    min_p=Slider(0.0, 0.5, 0.01, 0.0),
)
def filters(prompt: str, top_k: int, top_p: float, min_p: float) -> Picture:
    """What top-k, top-p and min-p drop."""
    loaded = prompts.load(prompt)
    before = _unchanged(prompt)
    params = SamplingParams(top_k=top_k, top_p=top_p, min_p=min_p, seed=0)
    trace = sampling.trace(loaded.logits, params)
    stages = [
        stage
        for stage in trace.stages
        if stage.ran and stage.name in ("top-k", "top-p", "min-p")
    ]
    dropped_by = {
        token: f"dropped by {stage.name}"
        for stage in reversed(stages)
        for token in prompts.best(before, 10).tolist()
        if stage.logits[0, token] == -np.inf
    }
    left = stages[-1].logits if stages else loaded.logits
    kept = np.isfinite(left[0])
    verb, subject = ("is", "It") if kept.sum() == 1 else ("are", "They")
    headline = (
        f"{kept.sum():,} of {len(before):,} tokens {verb} left. {subject} had"
        f" {percent(before[kept].sum())} of the probability."
    )
    after = sampling.probabilities(left, SamplingParams())[0]
    return word_bars(loaded, headline, before, after, marks=dropped_by)


@widget(seed=Slider(0, 50, 1, 0), step=Slider(0, 50, 1, 0))
def inverse_cdf(seed: int, step: int) -> Picture:
    """The draw, among the six best tokens of one prompt."""
    prompt = prompts.load("drink")
    params = SamplingParams(top_k=6, seed=seed)
    shares = sampling.probabilities(prompt.logits, params)[0]
    drawn = int(sampling.sample(prompt.logits, params, step=step, fused=False)[0])
    uniform = reference.uniform(seed, step)
    headline = (
        f"Seed {seed}, step {step}: the uniform sample is {uniform:.3f},"
        f" which draws {prompts.label(drawn)}."
    )
    picture = Picture(WIDTH, 205, headline)
    heading(picture, prompt, headline)
    left = 20
    span = 730
    right = left + span
    x = float(left)
    for index, token in enumerate(np.flatnonzero(shares).tolist()):
        width = span * float(shares[token])
        if token == drawn:
            picture.box(x, 90, width - 2, 30, ORANGE, opacity=0.9)
        else:
            picture.box(x, 90, width - 2, 30, BLUE, opacity=0.4)
        middle = x + width / 2
        y = 137 + 18 * (index % 2)
        picture.line([(middle, 120), (middle, y - 11)], GREY)
        picture.text(middle, y, prompts.label(token), "middle", size=12, mono=True)
        x += width
    picture.arrow(left + span * uniform, 56, left + span * uniform, 88, ORANGE)
    picture.text(left, 192, "0", size=11)
    picture.text(right, 192, "1", "end", size=11)
    picture.line([(left, 172), (left, 178), (right, 178), (right, 172)])
    caption = "prefix sum of the probabilities, in the order of the tokens' ids"
    picture.text(left + span / 2, 194, caption, "middle", size=12)
    return picture


@widget(
    repetition=Slider(1.0, 1.3, 0.01, 1.0),
    presence=Slider(-2.0, 4.0, 0.1, 0.0),
    frequency=Slider(-2.0, 4.0, 0.1, 0.0),
    prompt=prompt_choice("loop"),
)
def penalties(
    repetition: float, presence: float, frequency: float, prompt: str
) -> Picture:
    """The three penalties, with the prompt as the history."""
    loaded = prompts.load(prompt)
    before = _unchanged(prompt)
    after = _probabilities(
        loaded,
        repetition_penalty=repetition,
        presence_penalty=presence,
        frequency_penalty=frequency,
    )
    return _repeat_bars(loaded, before, after)


@widget(repetition=Slider(1.0, 1.3, 0.01, 1.1), shift=Slider(0, 120, 5, 0))
def shifted_penalty(repetition: float, shift: int) -> Picture:
    """The repetition penalty, after the same number is added to every logit."""
    loaded = prompts.load("loop")
    after = _probabilities(loaded, shift=shift, repetition_penalty=repetition)
    opening = f"The largest logit is {loaded.logits.max() + shift:.1f}. "
    return _repeat_bars(loaded, _unchanged("loop"), after, opening)


def _repeat_bars(
    prompt: prompts.Prompt, before: np.ndarray, after: np.ndarray, opening: str = ""
) -> Picture:
    seen, counts = np.unique(prompt.history, return_counts=True)
    marks = {
        token: f"seen {count}×"
        for token, count in zip(seen.tolist(), counts.tolist(), strict=True)
    }
    was = percent(before[seen].sum())
    now = percent(after[seen].sum())
    headline = f"{opening}The chance of repeating a token goes from {was} to {now}."
    return word_bars(prompt, headline, before, after, marks=marks, count=8)


@widget(generated=Slider(0, 10, 1, 2), min_length=Slider(0, 10, 1, 5))
def minimum_length(generated: int, min_length: int) -> Picture:
    """The end token, held back."""
    loaded = prompts.load("ending")
    after = _probabilities(
        loaded, generated, min_length=min_length, end_ids=prompts.END_OF_TEXT
    )
    state = "may be drawn" if after[prompts.END_OF_TEXT] else "is held back"
    headline = (
        f"With {counted(generated, 'token')} generated and a minimum of {min_length},"
        f" the end token {state}."
    )
    return word_bars(loaded, headline, _unchanged("ending"), after, count=6)
