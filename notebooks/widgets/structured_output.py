"""Chapter 21: what a grammar's mask cuts from real logits, a step at a time."""

from minikernels.drawing import BLUE, GREY, ORANGE, Picture
from minikernels.drawing.charts import WIDTH, Axes, Scale, legend
from minikernels.workbook import smollm2
from minikernels.workbook.widgets import Choice, Slider, widget

from ._words import ROW, percent

_LEFT = 160
_SPAN = 540
_TOP = 80


@widget(
    question=Choice(["Who wrote Frankenstein?", "Who first walked on Mars?"]),
    step=Slider(0, 17, 1, start=0),
)
def masked_reply(question: str, step: int) -> Picture:
    """SmolLM2's own probabilities at one step of a reply, and what the mask keeps."""
    steps = smollm2.masked_replies()[question]
    step = min(step, len(steps) - 1)
    now = steps[step]
    so_far = "".join(each["token"] for each in steps[:step])
    headline = (
        f"The mask allows {now['allowed']:,} of the tokens, and cuts"
        f" {percent(1 - now['kept'])} of the probability. {now['token']!r} is next."
    )
    bottom = _TOP + ROW * len(now["candidates"])
    picture = Picture(WIDTH, bottom + 190, f"After {so_far!r}: {headline}")
    picture.text(10, 18, f"{so_far}…", size=14, mono=True)
    picture.text(10, 42, headline, bold=True)
    legend(picture, _LEFT, 66, {"allowed": BLUE, "cut": ORANGE})

    for tick in (0, 0.25, 0.5, 0.75, 1):
        x = _LEFT + _SPAN * tick
        picture.box(x, _TOP, 1, bottom - _TOP, GREY, opacity=0.25)
        picture.text(x, bottom + 15, f"{tick:.0%}", "middle", size=11)
    caption = "the model's own probability, before the mask"
    picture.text(_LEFT + _SPAN / 2, bottom + 33, caption, "middle", size=12)
    for index, (text, chance, is_allowed) in enumerate(now["candidates"]):
        y = _TOP + ROW * index
        picture.text(_LEFT - 8, y + 13, repr(text), "end", mono=True, size=12)
        picture.box(_LEFT, y + 3, _SPAN * chance, 13, BLUE if is_allowed else ORANGE)
        note = percent(chance) if is_allowed else f"{percent(chance)}, cut"
        picture.text(_LEFT + _SPAN * chance + 6, y + 13, note, size=11)

    across = Scale("step of the reply", range(-1, 19), _step_label)
    up = Scale("cut", [0, 0.5, 1], "{:.0%}".format)
    axes = Axes(picture, (_LEFT, bottom + 60, _SPAN, 80), across, up)
    for index, each in enumerate(steps):
        top = axes.y(1 - each["kept"])
        picture.box(axes.x(index) - 9, top, 18, axes.y(0) - top, ORANGE)
    picture.text(axes.x(step), bottom + 55, "▼", "middle", size=12)
    return picture


def _step_label(step: float) -> str:
    return f"{step:.0f}" if 0 <= step <= 17 else ""
