"""Which chapter a reader's notebook is a copy of, and of which edition.

A chapter's metadata holds its stamp: the edition's number, and the fingerprint and id
of each cell as it was published. A cell with any other fingerprint is the reader's
work. Edition 1 had no stamps, and those of edition 2 had no ids, so editions.json has
both editions' in full.
"""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

from anycuda.source.unit import tidy

from ..files import text_hash
from .saved import Cell, Notebook, answers_of

EDITION = 3

# The exercises that were added to a chapter after it was first published, and in which
# edition. An older copy is not marked on them.
ADDED_IN = {
    "gemm_async": 2,
    "gemm_swizzled": 2,
    "fill_checked": 3,
    "round_trip": 3,
    "my_hgemm": 3,
    "my_int4_gemv": 3,
    "my_scheduler": 3,
    "my_speculation": 3,
}


class Split(NamedTuple):
    """Part of a chapter became the chapter `into`, in this `edition`.

    `exercises` are those that it had before, on which an older copy is marked.
    """

    into: str
    edition: int
    exercises: list[str]


SPLITS = {
    "13_attention.ipynb": Split(
        into="20_tensor_core_attention.ipynb",
        edition=3,
        exercises=[
            "one_pass",
            "masked_keys",
            "causal_tiles",
            "mma_scores",
            "paged_keys",
            "merge_splits",
        ],
    )
}


class Stamp(NamedTuple):
    """A chapter as it was published: the fingerprint and the id of each cell."""

    edition: int
    cells: list[str]
    ids: list[str]


def fingerprint(cell: Cell) -> str:
    """A short hash of a cell's text, whatever its line ends and trailing spaces."""
    return text_hash(tidy(cell["source"]), 8)


def stamp_for(chapter: Notebook) -> Stamp:
    """The stamp of a chapter of this edition."""
    fingerprints = [fingerprint(cell) for cell in chapter["cells"]]
    ids = [cell["id"] for cell in chapter["cells"] if "id" in cell]
    return Stamp(EDITION, fingerprints, ids)


def stamp(chapter: Notebook) -> None:
    """Marks a chapter as this edition's, with these cells."""
    edition, cells, ids = stamp_for(chapter)
    written = {"edition": edition, "cells": " ".join(cells), "ids": " ".join(ids)}
    chapter["metadata"]["minikernels"] = written


def _parse(written: object) -> Stamp | None:
    match written:
        case {"edition": int(edition), "cells": str(cells), "ids": str(ids)}:
            return Stamp(edition, cells.split(), ids.split())
        case {"edition": int(edition), "cells": str(cells)}:
            return Stamp(edition, cells.split(), [])
        case {"edition": int(edition)}:
            return Stamp(edition, [], [])
    return None


@cache
def _earlier_stamps(name: str) -> list[Stamp]:
    by_name = json.loads(Path(__file__).with_name("editions.json").read_bytes())
    return [found for each in by_name.get(name, []) if (found := _parse(each))]


def _fingerprints(notebook: Notebook) -> set[str]:
    return {fingerprint(cell) for cell in notebook["cells"]}


def stamp_of(notebook: Notebook, name: str, chapter: Notebook) -> Stamp | None:
    """The stamp of a reader's copy of `chapter`, whose file is `name`.

    A copy with none, as some editors save it, is of the edition with which it has most
    cells in common. None is for a notebook that only has a chapter's name.
    """
    earlier = _earlier_stamps(name)
    if own := _parse(notebook["metadata"].get("minikernels")):
        for each in earlier:
            if (each.edition, each.cells) == (own.edition, own.cells):
                return each
        return own
    cells = _fingerprints(notebook)
    stamps = [*earlier, stamp_for(chapter)]
    best = max(stamps, key=lambda each: len(cells & set(each.cells)))
    return best if best.edition == 1 or cells & set(best.cells) else None


def is_copy(notebook: Notebook, name: str, chapter: Notebook) -> bool:
    """Whether a notebook has a quarter or more of the cells of some edition of it."""
    cells = _fingerprints(notebook)
    stamps = [*_earlier_stamps(name), stamp_for(chapter)]
    return any(4 * len(cells & set(each.cells)) >= len(each.cells) for each in stamps)


def edition_of(notebook: Notebook, name: str, chapter: Notebook) -> int:
    """The edition that a notebook is marked by: this one, unless it shows another."""
    is_stamped = "minikernels" in notebook["metadata"]
    found = stamp_of(notebook, name, chapter)
    if found and (is_stamped or is_copy(notebook, name, chapter)):
        return found.edition
    return EDITION


def exercises_of(notebook: Notebook, chapters: dict[str, Notebook]) -> list[str]:
    """The exercises that these chapters had, in the edition that a notebook shows."""
    by_chapter = {}
    not_yet_chapters = []
    for name, chapter in chapters.items():
        edition = edition_of(notebook, name, chapter)
        names = list(answers_of(chapter))
        if (split := SPLITS.get(name)) and edition < split.edition:
            names = split.exercises
            not_yet_chapters.append(split.into)
        by_chapter[name] = [it for it in names if ADDED_IN.get(it, edition) <= edition]
    for name in not_yet_chapters:
        by_chapter.pop(name, None)
    return [each for names in by_chapter.values() for each in names]
