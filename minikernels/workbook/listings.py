"""Source code in a notebook. Chapters show the package's own files, so the text cannot drift from what runs."""

import difflib
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..runtime import Kernel
from ..runtime.source import read, without_comments
from ..xray.drawing import GREY, MONO, escape, highlighted

Shown = Kernel | Path | Callable[..., Any]
_TINTS = {"+": "rgba(0,158,115,0.18)", "-": "rgba(213,94,0,0.16)"}


@dataclass(frozen=True)
class Listing:
    """Each line is what stands in its margin, its text and its HTML."""

    lines: list[tuple[str, str, str]]

    def html(self) -> str:
        rows = [
            f'<span style="display:block;background:{_TINTS.get(margin, "none")}">'
            f'<span style="color:{GREY};user-select:none">{margin:>3}  </span>{marked}</span>'
            for margin, _, marked in self.lines
        ]
        look = f"font-family:{MONO};font-size:12px;line-height:1.45;white-space:pre;overflow-x:auto;margin:4px 0"
        return f'<pre style="{look}">{"".join(rows)}</pre>'

    def __repr__(self) -> str:
        return "\n".join(f"{margin:>3}  {text}".rstrip() for margin, text, _ in self.lines)

    def _repr_html_(self) -> str:
        return self.html()


def listing_of(source: str, language: str = "cuda") -> Listing:
    texts = source.rstrip().split("\n")
    marked = highlighted(source.rstrip()) if language == "cuda" else _highlighted_python(source.rstrip())
    return Listing([(str(number), *pair) for number, pair in enumerate(zip(texts, marked, strict=True), 1)])


def _highlighted_python(source: str) -> list[str]:
    from pygments.lexers import PythonLexer

    return highlighted(source, PythonLexer)


def _whole(what: Shown, name: str | None) -> Listing:
    if isinstance(what, Kernel):
        texts = [what.source, *(text for _, text in what.unit.headers)]
    elif isinstance(what, Path):
        texts = [read(what)[0]]
    elif callable(what):
        return listing_of(inspect.cleandoc("\n" + inspect.getsource(what)), "python")
    else:
        raise TypeError(f"what must be a kernel, a Path or a Python function, not {type(what).__name__}")
    if name is None:
        return listing_of(texts[0])
    for text in texts:
        if span := _definition(text, name):
            return Listing(listing_of(text).lines[span])
    raise ValueError(f"name: this source defines no function or struct called {name!r}")


def _definition(text: str, name: str) -> slice | None:
    """The lines of a function or struct, with the comment above it."""
    code, word = without_comments(text), re.escape(name)
    found = re.search(rf"^(?![ #]).*\b(?:struct {word}\b[^;{{]*|{word}(?:<[^<>]*>)?\s*\([^;{{]*)\{{", code, re.M)
    if not found:
        return None
    depth, end = 1, found.end()
    while depth and end < len(code):
        depth += {"{": 1, "}": -1}.get(code[end], 0)
        end += 1
    lines, first = text.split("\n"), code.count("\n", 0, found.start())
    while first and lines[first - 1].startswith(("//", "template", "__global__", "__device__")):
        first -= 1
    return slice(first, code.count("\n", 0, end) + 1)


def show(what: Shown, name: str | None = None, *, first: str = "", last: str = "", until: str = "") -> Listing:
    """The source of a kernel, a CUDA file or a Python function.

    `name` picks one function or struct. `first` and `last` pick the lines from one that holds `first` to the next
    that holds `last`; `until` stops just short of such a line.
    """
    lines = _whole(what, name).lines

    def find(text: str, start: int) -> int:
        for index in range(start, len(lines)):
            if text in lines[index][1]:
                return index
        raise ValueError(f"no line of this source holds {text!r}")

    start = find(first, 0)
    end = find(last, start) + 1 if last else find(until, start + 1) if until else len(lines)
    while not lines[end - 1][1].strip() and end > start + 1:
        end -= 1
    return Listing(lines[start:end])


def show_diff(before: Shown, after: Shown, *, first: str = "", context: int = 2) -> Listing:
    """What changes from one source to another, from the first line of each that holds `first`."""
    old, new = (show(each, first=first).lines for each in (before, after))
    matcher = difflib.SequenceMatcher(None, [line[1] for line in old], [line[1] for line in new], autojunk=False)
    lines: list[tuple[str, str, str]] = []
    for group in matcher.get_grouped_opcodes(context):
        lines += [("⋮", "", "")] * bool(lines)
        for change, old_start, old_end, new_start, new_end in group:
            if change != "equal":
                lines += [("-", *line[1:]) for line in old[old_start:old_end]]
            lines += [("" if change == "equal" else "+", *line[1:]) for line in new[new_start:new_end]]
    return Listing(lines or [("", "The two are the same.", escape("The two are the same."))])
