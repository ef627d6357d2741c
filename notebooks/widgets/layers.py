"""Chapter 02: the forward pass, a stage at a time."""

from functools import cache
from typing import Any

import numpy as np

from minikernels import sampling
from minikernels.drawing import BLUE, GREY, ORANGE, Picture
from minikernels.drawing.charts import WIDTH, legend
from minikernels.sampling import SamplingParams
from minikernels.sampling.sampler import Trace
from minikernels.sampling.staged import Stage
from minikernels.workbook import prompts
from minikernels.workbook.widgets import Choice, Slider, widget

from ._words import percent

_PROMPTS = ("confident", "drink", "loop", "ending")
_BATCHES: dict[str, list[dict[str, Any]]] = {
    "mixed": [
        {"temperature": 0},
        {"temperature": 0.7, "top_k": 3},
        {"presence_penalty": 3, "top_p": 0.8},
        {"min_length": 5, "min_p": 0.05},
    ],
    "all with a k": [{"top_k": k} for k in (1, 2, 3, 50)],
    "all defaults": [{}] * 4,
}
_LAYERS = ("top-k", "top-p")
_STAGES = (
    "start",
    "copy",
    "temperature",
    "repetition",
    "presence",
    "frequency",
    "min-length",
    "top-k",
    "top-p",
    "min-p",
    "draw",
)


@cache
def _trace(batch: str) -> Trace:
    loaded = [prompts.load(name) for name in _PROMPTS]
    params = [
        SamplingParams(**each, end_ids=[prompts.END_OF_TEXT], seed=row)
        for row, each in enumerate(_BATCHES[batch])
    ]
    logits = np.concatenate([each.logits for each in loaded])
    return sampling.trace(logits, params, history=[each.history[0] for each in loaded])


def _what_happens(stage: Stage | None) -> str:
    if stage is None:
        return "never reached, since the layer has returned"
    if stage.name == "start":
        if stage.ran:
            return "the layer has rows to sample"
        return "every row is skipped, so the layer returns at once"
    if stage.name == "copy":
        if stage.ran:
            return "some rows are skipped, so it works on a copy"
        return "no row is skipped, so it needs no copy"
    return "one launch" if stage.ran else "no row needs it, so there is no launch"


@widget(
    batch=Choice(list(_BATCHES)), stage=Slider(1, len(_LAYERS) * len(_STAGES), 1, 1)
)
def forward_pass(batch: str, stage: int) -> Picture:
    """Four requests go through the two layers."""
    trace = _trace(batch)
    by_place = {(each.layer, each.name): each for each in trace.stages}
    layer = _LAYERS[(stage - 1) // len(_STAGES)]
    name = _STAGES[(stage - 1) % len(_STAGES)]
    now = by_place.get((layer, name))
    picture = Picture(WIDTH, 335, f"The {layer} layer, {name}: {_what_happens(now)}.")
    _draw_stages(picture, trace, (layer, name))
    picture.text(2, 116, picture.summary, bold=True)

    logits = (now or by_place[layer, "start"]).logits
    shares = sampling.probabilities(logits, SamplingParams())
    for row, settings in enumerate(_BATCHES[batch]):
        has_k = "top_k" in settings or settings.get("temperature") == 0
        is_mine = has_k == (layer == "top-k")
        x = 2 + 195 * row
        title = f"row {row}: {_PROMPTS[row]}"
        if not is_mine:
            title += " (skipped)"
        picture.text(x, 146, title, bold=True, size=12)
        texts = [f"{key}={value}" for key, value in settings.items()]
        for line, text in enumerate(texts or ["defaults"]):
            picture.text(x, 163 + 14 * line, text, size=11, mono=True)
        _draw_best_tokens(picture, x, logits[row], shares[row], is_mine)
        if now and is_mine and name == "draw":
            drawn = prompts.label(trace.tokens[row])
            picture.text(x, 294, f"drawn: {drawn}", size=12, bold=True)
        else:
            left = (logits[row] > np.finfo(np.float32).min).sum()
            picture.text(x, 294, f"tokens left: {left:,}", size=12)
    caption = (
        "Each row's best tokens after this stage."
        " The number is the logit, and the bar the probability."
    )
    picture.text(2, 325, caption, size=12)
    return picture


def _draw_stages(picture: Picture, trace: Trace, here: tuple[str, str]) -> None:
    ran = {(stage.layer, stage.name) for stage in trace.stages if stage.ran}
    for line, layer in enumerate(_LAYERS):
        y = 8 + 32 * line
        picture.text(2, y + 17, f"{layer} layer", size=12)
        for column, name in enumerate(_STAGES):
            x = 68 + 64.5 * column
            if (layer, name) in ran:
                picture.box(x, y, 62, 26, BLUE, opacity=0.4)
            else:
                picture.box(x, y, 62, 26, GREY, opacity=0.1)
            picture.text(x + 31, y + 17, name, "middle", size=11)
            if (layer, name) == here:
                corners = [(x, y), (x + 62, y), (x + 62, y + 26), (x, y + 26), (x, y)]
                picture.line(corners, ORANGE, width=3)
    kinds = {"runs": BLUE, "does not run": GREY, "you are here": ORANGE}
    legend(picture, 68, 86, kinds, opacity={BLUE: 0.4, GREY: 0.1, ORANGE: 0})


def _draw_best_tokens(
    picture: Picture, x: float, logits: np.ndarray, shares: np.ndarray, is_mine: bool
) -> None:
    fill = BLUE if is_mine else GREY
    for line, token in enumerate(prompts.best(logits, 4).tolist()):
        if not np.isfinite(logits[token]):
            continue
        y = 188 + 22 * line
        share = shares[token]
        picture.box(x, y, 182 * share, 19, fill, opacity=0.35, tip=percent(share))
        label = prompts.label(token)
        picture.text(x + 3, y + 14, label, size=11, mono=True)
        logit = f"{logits[token]:.1f}"
        picture.text(x + 180, y + 14, logit, "end", size=11)
