"""Finds a chapter's folded sections, which a first reading can skip."""

import re
from collections.abc import Sequence

from minikernels.workbook.copies.saved import Cell

_FOLDED = "jp-MarkdownHeadingCollapsed"  # What JupyterLab saves of a folded heading.


def _level(cell: Cell) -> int | None:
    """The level of the heading with which a cell starts, if it does."""
    marks = re.match(r"(#+) ", cell["source"])
    return len(marks[1]) if marks and cell["cell_type"] == "markdown" else None


def folds_in(cells: Sequence[Cell]) -> list[slice]:
    """The cells under each folded heading, up to the next heading that is as high."""
    headings = {at: level for at, cell in enumerate(cells) if (level := _level(cell))}
    folds = []
    for at, level in headings.items():
        if cells[at]["metadata"].get(_FOLDED):
            ends = (end for end in headings if end > at and headings[end] <= level)
            folds.append(slice(at + 1, min(ends, default=len(cells))))
    return folds
