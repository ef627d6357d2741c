"""Bars of words and their probabilities."""

import numpy as np

from minikernels.drawing import BLUE, GREY, Picture
from minikernels.drawing.charts import WIDTH, legend
from minikernels.workbook import prompts
from minikernels.workbook.widgets._controls import Choice

ROW = 20
_LEFT = 160
_TOP = 80
_SPAN = 540


def prompt_choice(start: str) -> Choice:
    return Choice(prompts.names(), start)


def percent(probability: float) -> str:
    if probability == 0:
        return "0"
    if probability < 0.0005:
        return "<0.1%"
    return f"{probability:.1%}"


def heading(picture: Picture, prompt: prompts.Prompt, headline: str) -> None:
    picture.text(10, 18, f"{prompt.text} …", size=14, mono=True)
    picture.text(10, 42, headline, bold=True)


def word_bars(
    prompt: prompts.Prompt,
    headline: str,
    before: np.ndarray,
    after: np.ndarray,
    *,
    marks: dict[int, str] | None = None,
    count: int = 10,
) -> Picture:
    """Draws a bar for each of the `count` best tokens, and one for all the others.

    `marks` has a note for some tokens.
    """
    marks = marks or {}
    tokens = prompts.best(before, count).tolist()
    rows = [
        (prompts.label(token), before[token], after[token], marks.get(token, ""))
        for token in tokens
    ]
    rest_before = np.delete(before, tokens).sum(dtype=np.float64)
    rest_after = np.delete(after, tokens).sum(dtype=np.float64)
    rows.append((f"the other {len(before) - count:,}", rest_before, rest_after, ""))

    leader = int(prompts.best(after, 1)[0])
    lead = f"{prompts.label(leader)} leads with {percent(after[leader])}."
    bottom = _TOP + ROW * len(rows)
    picture = Picture(WIDTH, bottom + 45, f"{prompt.text!r}: {headline} {lead}")
    heading(picture, prompt, headline)
    legend(picture, _LEFT, 66, {"with these settings": BLUE, "the model's own": GREY})
    for tick in np.linspace(0, 1, 5):
        x = _LEFT + _SPAN * tick
        picture.box(x, _TOP, 1, bottom - _TOP, GREY, opacity=0.25)
        picture.text(x, bottom + 15, f"{tick:.0%}", "middle", size=11)
    caption = "probability of being the next token"
    picture.text(_LEFT + _SPAN / 2, bottom + 33, caption, "middle", size=12)
    for index, (name, was, now, mark) in enumerate(rows):
        y = _TOP + ROW * index
        ink = None if now else GREY
        is_token = index < count
        picture.text(_LEFT - 8, y + 13, name, "end", mono=is_token, size=12, colour=ink)
        length = _SPAN * min(now, 1)
        picture.box(_LEFT, y + 2, length, 11, BLUE)
        picture.box(_LEFT, y + 14, _SPAN * min(was, 1), 3, GREY)
        note = f"{percent(now)}, {mark}" if mark else percent(now)
        picture.text(_LEFT + length + 6, y + 12, note, size=11)
    return picture
