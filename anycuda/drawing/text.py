"""Text on its way into SVG or HTML: counts, escapes and highlighted source."""

import html
import re
from typing import Any

from .style import BLUE, GREEN, GREY, PURPLE, RED

# Control characters other than the tab, those that reverse text, and what XML forbids.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def counted(number: int, noun: str) -> str:
    """A number and its noun, as in "1 sector" and "1,024 sectors"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def escape(text: object) -> str:
    """Any text, safe inside SVG or HTML.

    Characters that could not be shown are spelled out.
    """
    return html.escape(_UNSAFE.sub(lambda match: repr(match[0])[1:-1], str(text)))


def highlighted(source: str, lexer: Any = None) -> list[str]:
    """Source as HTML, one string a line.

    `lexer` is a class of Pygments; the default reads CUDA.
    """
    from pygments.lexers import CudaLexer
    from pygments.token import Token

    colours = {
        Token.Comment.Preproc: PURPLE,
        Token.Comment: GREY,
        Token.Keyword: BLUE,
        Token.Name.Builtin: GREEN,
        Token.Literal: RED,
    }
    reader = (lexer or CudaLexer)(stripnl=False, ensurenl=True)
    pieces = []
    for token, text in reader.get_tokens(source.expandtabs(4)):
        colour = next((colours[kind] for kind in colours if token in kind), None)
        # A comment may span lines, and each line must close its own tags.
        pieces.append("\n".join(_coloured(line, colour) for line in text.split("\n")))
    return "".join(pieces).split("\n")[:-1]


def _coloured(text: str, colour: str | None) -> str:
    safe = escape(text)
    if colour and safe.strip():
        return f'<span style="color:{colour}">{safe}</span>'
    return safe
