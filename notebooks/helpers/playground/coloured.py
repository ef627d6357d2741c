"""Tokens, coloured by the probability that the model gave them."""

from collections.abc import Iterable

from minikernels.drawing import BLUE, GREEN, ORANGE, RED, escape
from minikernels.drawing.charts import WIDTH
from minikernels.lm import Token

# The least probability of each band, its name, and its colour. The underlines tell the
# bands apart without colour.
_BANDS = (
    (0.5, "50% or more", BLUE, "none"),
    (0.1, "10 to 50%", GREEN, "dotted"),
    (0.01, "1 to 10%", ORANGE, "dashed"),
    (0.0, "under 1%", RED, "solid"),
)


def literal(text: str) -> str:
    """MathJax would read two dollar signs as a formula, but it leaves spans apart."""
    return "\n".join(
        escape(line).replace("$", "<span>$</span>") for line in text.split("\n")
    )


def _marked(text: str, probability: float, tip: str = "") -> str:
    _, _, colour, line = next(band for band in _BANDS if probability >= band[0])
    look = f"background:{colour}55;border-bottom:2px {line} {colour}"
    title = f' title="{tip}"' if tip else ""
    return f'<span style="{look}"{title}>{literal(text)}</span>'


def coloured(tokens: Iterable[Token], tips: bool) -> str:
    """With `tips`, the pointer shows a token's id and probability."""
    words = []
    for token in tokens:
        text = token.text.replace("\n", "↵\n")
        tip = f"token {token.id}: {token.probability:.2%}" if tips else ""
        words.append(_marked(text, token.probability, tip))
    return "".join(words)


def with_key(html: str) -> str:
    """Some coloured text, above what its colours mean."""
    key = " &nbsp;".join(_marked(name, least) for least, name, _, _ in _BANDS)
    return (
        '<div class="tex2jax_ignore mathjax_ignore" '
        f'style="max-width:{WIDTH}px;line-height:1.9">'
        '<div style="white-space:pre-wrap;overflow-wrap:anywhere;font-size:15px">'
        f"{html}</div>"
        '<div style="font-size:12px;margin-top:6px">'
        f"The model gave it: {key}</div></div>"
    )


class Coloured:
    """A prompt and the tokens that follow it, for a cell's output."""

    def __init__(self, prompt: str, tokens: Iterable[Token]) -> None:
        self.prompt = prompt
        self.tokens = list(tokens)

    def __repr__(self) -> str:
        return self.prompt + "".join(token.text for token in self.tokens)

    def html(self, tips: bool = False) -> str:
        return with_key(f"<b>{literal(self.prompt)}</b>{coloured(self.tokens, tips)}")

    def _repr_html_(self) -> str:
        return self.html()
