"""Chapter 17: rejection sampling on real logits, and what a draft is worth."""

import numpy as np

from minikernels.drawing import BLUE, GREEN, GREY, ORANGE, Picture
from minikernels.drawing.charts import WIDTH, Axes, Scale, legend
from minikernels.sampling.reference import softmax
from minikernels.workbook import smollm2
from minikernels.workbook.widgets import Choice, Slider, widget

_PROMPTS = (
    "After work I drank a cup of",
    "My favourite animal is the",
    "The capital of France is",
)


@widget(
    prompt=Choice(_PROMPTS),
    draft=Choice(["the 4-bit model", "a uniform guess", "always its favourite"]),
    temperature=Slider(0.2, 2.0, 0.2, start=1.0),
)
def rejection(prompt: str, draft: str, temperature: float) -> Picture:
    """SmolLM2's eight likeliest tokens, and how much of each a draft supplies."""
    recorded = smollm2.next_tokens()[prompt]
    p, q = (
        softmax(np.array(recorded[key]) / temperature) for key in ("target", "draft")
    )
    if draft == "a uniform guess":
        q = np.full(8, 1 / 8)
    elif draft == "always its favourite":
        q = np.eye(8)[q.argmax()]
    kept = np.minimum(p, q)
    summary = (
        f"{kept.sum():.0%} of the drafts are accepted. The other {1 - kept.sum():.0%}"
        " are replaced from the residual."
    )
    picture = Picture(WIDTH, 330, summary)
    picture.text(8, 16, summary, bold=True)
    legend(picture, 280, 44, {"accepted": BLUE, "rejected": GREY, "residual": ORANGE})
    highest = 0.5 if max(*p, *q) <= 0.5 else 1
    across = Scale(
        "for each token, the draft's q and then the target's p", range(9), lambda _: ""
    )
    up = Scale("probability", [0, highest / 2, highest], "{:.0%}".format)
    axes = Axes(picture, (60, 60, 700, 220), across, up)
    for index, token in enumerate(recorded["tokens"]):
        middle = axes.x(index + 0.5)
        picture.text(middle, 297, repr(token), "middle", size=12)
        for left, total, colour in (middle - 32, q, GREY), (middle + 2, p, ORANGE):
            top, split = axes.y(total[index]), axes.y(kept[index])
            picture.box(left, split, 30, axes.y(0) - split, BLUE)
            picture.box(left, top, 30, split - top, colour)
    return picture


# With about this many rows, a GEMM's arithmetic takes as long as reading its weights.
_FREE_ROWS = 256


@widget(
    acceptance=Slider(0.1, 0.9, 0.1, start=0.7),
    draft_cost=Choice([0, 0.05, 0.1, 0.25, 0.5], start=0.1, slider=True),
    batch=Choice([1, 16, 64, 128, 256], slider=True),
)
def speculation_gain(acceptance: float, draft_cost: float, batch: int) -> Picture:
    """An estimate. `draft_cost` is a drafted token's time, over a step of the model."""
    lengths = np.arange(9)
    tokens = (1 - acceptance ** (lengths + 1)) / (1 - acceptance)
    time = np.maximum(1, batch * (lengths + 1) / _FREE_ROWS) + draft_cost * lengths
    gains = tokens / time
    best = int(gains.round(6).argmax())
    summary = (
        f"An estimate: a draft of {best} is best, at {gains[best]:.1f} times the speed."
    )
    if best == 0:
        summary = "An estimate: no draft pays."
    picture = Picture(WIDTH, 310, summary)
    picture.text(8, 16, summary, bold=True)
    legend(picture, 330, 44, {"tokens from a step": GREEN, "speed": BLUE})
    across = Scale("tokens in the draft", range(9))
    up = Scale("times that of plain decoding", [0, 1, 2, 4, 7])
    axes = Axes(picture, (60, 60, 680, 200), across, up)
    axes.line(lengths, tokens, GREEN, dashed=True)
    axes.line(lengths, gains, BLUE)
    axes.dot(best, gains[best], ORANGE)
    return picture
