"""Chapter 12: what a decode step computes."""

from ...xray.drawing import BLUE, GREY, ORANGE, Picture
from ..charts import WIDTH, legend
from . import Slider, Toggle, widget

_WORDS = ("The", "cat", "sat", "on", "the", "mat", "and", "went", "to", "sleep", "in", "the", "sun")
_PROMPT = 3


@widget(new_tokens=Slider(1, len(_WORDS) - _PROMPT, 1, start=6), cache=Toggle())
def kv_cache(new_tokens: int, cache: bool) -> Picture:
    """Which tokens go through the model at each step."""
    work = _PROMPT + new_tokens - 1 if cache else sum(range(_PROMPT, _PROMPT + new_tokens))
    summary = f"{'With' if cache else 'Without'} a cache, {work} tokens go through the model to write {new_tokens}."
    picture = Picture(WIDTH, 70 + 24 * new_tokens, summary)
    picture.text(4, 20, summary, size=15, bold=True)
    legend(picture, 60, 48, {"goes through the model": ORANGE, "read from the cache": BLUE, "chosen": GREY})
    for step in range(new_tokens):
        top, length = 64 + 24 * step, _PROMPT + step
        picture.text(4, top + 15, f"step {step + 1}", size=12)
        for position, word in enumerate(_WORDS[: length + 1]):
            is_cached = cache and step > 0 and position < length - 1
            colour = GREY if position == length else BLUE if is_cached else ORANGE
            picture.box(60 + 55 * position, top, 52, 21, colour, opacity=0.45)
            picture.text(86 + 55 * position, top + 15, word, "middle", size=12)
    return picture
