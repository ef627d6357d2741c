"""Source code in a notebook.

Chapters show the package's own files, so the text cannot drift from what runs.
"""

import ast
import difflib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anycuda.source.scanner import definition
from anycuda.source.unit import read

from ...drawing import GREY, MONO, highlighted
from ...runtime import Kernel
from ..book import NOTEBOOKS, PACKAGE

Shown = Kernel | Path | Callable[..., Any]
Line = tuple[str, str, str]
_TINTS = {"+": "rgba(0,158,115,0.18)", "-": "rgba(213,94,0,0.16)"}
_UPDATE_ADVICE = (
    " If this chapter is older than the package, close it and run"
    " `minikernels lab --update`."
)


@dataclass(frozen=True)
class Listing:
    """Lines of source, each as its margin, its text and its HTML."""

    lines: list[Line]

    def html(self) -> str:
        rows = [
            f'<span style="display:block;background:{_TINTS.get(margin, "none")}"><span'
            f' style="color:{GREY};user-select:none">{margin:>3} '
            f" </span>{marked}</span>"
            for margin, _, marked in self.lines
        ]
        look = (
            f"font-family:{MONO};font-size:12px;line-height:1.45;white-space:pre;"
            "overflow-x:auto;margin:4px 0"
        )
        # As wide as the longest line, so that a tint lasts when the listing scrolls.
        page = '<span style="display:inline-block;min-width:100%">'
        return f'<pre style="{look}">{page}{"".join(rows)}</span></pre>'

    def __repr__(self) -> str:
        rows = [f"{margin:>3}  {text}".rstrip() for margin, text, _ in self.lines]
        return "\n".join(rows)

    def _repr_html_(self) -> str:
        return self.html()


def listing_of(source: str, language: str = "cuda") -> Listing:
    """A whole source, with its lines numbered and coloured."""
    texts = source.rstrip().split("\n")
    highlight = highlighted if language == "cuda" else _highlighted_python
    pairs = zip(texts, highlight(source.rstrip()), strict=True)
    return Listing([(str(number), *pair) for number, pair in enumerate(pairs, 1)])


def _highlighted_python(source: str) -> list[str]:
    from .lexer import PythonWithCuda

    return highlighted(source, PythonWithCuda)


class _Source:
    """The code that `show` was given, with its headers if it is a kernel."""

    def __init__(self, what: Shown) -> None:
        self.language = "cuda"
        if isinstance(what, Kernel):
            self.file = what.path
            self.texts = [what.source, *(text for _, text in what.unit.headers)]
        elif isinstance(what, Path):
            self.file = what
            if not what.exists():
                raise FileNotFoundError(f"there is no file {what}.{self._advice()}")
            self.texts = [read(what)]
            if what.suffix == ".py":
                self.language = "python"
        elif callable(what):
            self.language = "python"
            self.file = Path(inspect.getfile(inspect.unwrap(what)))
            self.texts = [inspect.cleandoc("\n" + inspect.getsource(what))]
        else:
            raise TypeError(
                "what must be a kernel, a Path or a Python function, not"
                f" {type(what).__name__}"
            )

    def lines(self, name: str | None) -> list[Line]:
        """The lines of one function, struct or class, or with no name all of them."""
        if name is None:
            return listing_of(self.texts[0], self.language).lines
        find = definition if self.language == "cuda" else _python_definition
        for text in self.texts:
            if span := find(text, name):
                return listing_of(text, self.language).lines[span]
        raise ValueError(
            f"name: this source defines no function or struct called {name!r}."
            + self._advice()
        )

    def find(self, lines: list[Line], text: str, start: int) -> int:
        """The index of the first line from `start` on that holds `text`."""
        for index in range(start, len(lines)):
            if text in lines[index][1]:
                return index
        raise ValueError(f"no line of this source holds {text!r}.{self._advice()}")

    def _advice(self) -> str:
        """Advice to update, if the code is ours: it may be newer than the chapter."""
        folders = self.file.resolve().parents if self.file else ()
        return _UPDATE_ADVICE if PACKAGE in folders or NOTEBOOKS in folders else ""


def _python_definition(text: str, name: str) -> slice | None:
    """The lines of a Python function or class, with its decorators."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            first = min(each.lineno for each in [node, *node.decorator_list])
            return slice(first - 1, node.end_lineno)
    return None


def show(
    what: Shown,
    name: str | None = None,
    *,
    first: str = "",
    last: str = "",
    until: str = "",
) -> Listing:
    """The source of a kernel, a CUDA file or a Python function.

    `name` picks one function or struct. `first` and `last` pick the lines from one that
    holds `first` to the next that holds `last`; `until` stops just short of such a
    line.
    """
    source = _Source(what)
    lines = source.lines(name)
    start = source.find(lines, first, 0)
    end = None
    if last:
        end = source.find(lines, last, start) + 1
    elif until:
        end = source.find(lines, until, start + 1)
    shown = lines[start:end]
    while len(shown) > 1 and not shown[-1][1].strip():
        shown.pop()
    return Listing(shown)


def show_diff(
    before: Shown, after: Shown, *, first: str = "", context: int = 2
) -> Listing:
    """What changes from one source to another.

    Each starts at its first line that holds `first`.
    """
    old, new = show(before, first=first), show(after, first=first)
    old_texts = [text for _, text, _ in old.lines]
    new_texts = [text for _, text, _ in new.lines]
    matcher = difflib.SequenceMatcher(None, old_texts, new_texts, autojunk=False)
    lines: list[Line] = []
    for group in matcher.get_grouped_opcodes(context):
        if lines:
            lines.append(("⋮", "", ""))
        for change, old_start, old_end, new_start, new_end in group:
            margin = ""
            if change != "equal":
                margin = "+"
                lines += [("-", *line[1:]) for line in old.lines[old_start:old_end]]
            lines += [(margin, *line[1:]) for line in new.lines[new_start:new_end]]
    if not lines:
        lines = [("", "The two are the same.", "The two are the same.")]
    return Listing(lines)
