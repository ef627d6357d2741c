"""Carries a reader's cells from their copy of a chapter into its new edition.

This is a three-way merge, whose base is the copy's stamp. Each cell of the copy is a
published one as it was, a published one that the reader changed, or one that they
added. A published cell is followed into the new edition by its text, or else by its id.
If part of the chapter has become another chapter, the copy is first split likewise.
"""

import re
import uuid
from collections import defaultdict
from dataclasses import dataclass
from difflib import SequenceMatcher

from .editions import Stamp, fingerprint
from .saved import Cell, Notebook, answer_in, answers_of

YOUR_VERSION = "Your version"
_NOTE = f"**{YOUR_VERSION}** of a cell that the book has since changed or removed."
_NOT_RUN = " It is a raw cell, so it does not run. To run it, make it a code cell."


@dataclass
class Carried:
    """How many cells came across. `conflicts` are among the `others`."""

    answers: int = 0
    others: int = 0
    conflicts: int = 0


@dataclass
class _Match:
    """A cell of the reader's copy, and how it relates to the two editions."""

    cell: Cell
    is_readers: bool = True  # They added or changed it.
    index: int | None = None  # Of the cell that stands for it in the new edition.
    book_changed: bool = False  # The new edition has changed or removed it.


def split(
    copy: Notebook, stamp: Stamp, chapter: Notebook, other: Notebook
) -> tuple[Notebook, Notebook]:
    """The part of `copy` that stays in `chapter`, and the part that `other` now has.

    An answer goes where its exercise is. Any other cell that the reader added goes
    with the published cell before it.
    """
    here = _successors(stamp, chapter["cells"])
    there = _successors(stamp, other["cells"])
    goes = dict.fromkeys(answers_of(other), True)
    goes |= dict.fromkeys(answers_of(chapter), False)

    staying: list[Cell] = []
    moving: list[Cell] = []
    has_moved = False
    for cell, origin in zip(copy["cells"], _origins(copy["cells"], stamp), strict=True):
        if origin is not None:
            has_moved = here[origin] is None and there[origin] is not None
        if goes.get(_exercise_of(cell) or "", has_moved):
            moving.append(cell)
        else:
            staying.append(cell)
    return copy | {"cells": staying}, {"cells": moving, "metadata": {}}


def has_work(copy: Notebook, stamp: Stamp, chapter: Notebook) -> bool:
    """Whether `carry_across` would find a cell that the reader added or changed."""
    matches = _match_cells(copy["cells"], stamp, chapter["cells"])
    return any(match.is_readers for match in matches)


def carry_across(copy: Notebook, stamp: Stamp, chapter: Notebook) -> Carried:
    """Puts the reader's work in `copy` into `chapter`, the new edition.

    `chapter` may hold work of theirs already, and none of that is replaced.
    """
    cells = chapter["cells"]
    matches = _match_cells(copy["cells"], stamp, cells)
    _match_answers(matches, _starters(chapter))

    carried = Carried()
    before: dict[int, list[Cell]] = defaultdict(list)
    for match, place in zip(matches, _places(matches, len(cells)), strict=True):
        cell, index = match.cell, match.index
        if not match.is_readers:
            if index is not None:
                cells[index]["metadata"] |= cell["metadata"]
            continue
        if answer_in(cell):
            carried.answers += 1
            # Its verdict was the old judge's.
            cell = cell | {"execution_count": None, "outputs": []}
        else:
            carried.others += 1

        if match.book_changed:
            carried.conflicts += 1
            before[place if index is None else index + 1] += _set_aside(cell)
        elif index is None:
            before[place].append(cell)
        else:
            cells[index] = cell | {"id": cells[index].get("id")}

    chapter["cells"] = []
    ids = {cell.get("id") for cell in cells}
    for index in range(len(cells) + 1):
        for cell in before[index]:
            cell["id"] = _free_id(cell, ids)
            ids.add(cell["id"])
        chapter["cells"] += before[index] + cells[index : index + 1]
    new_stamp = {"minikernels": chapter["metadata"]["minikernels"]}
    chapter["metadata"] |= copy["metadata"] | new_stamp
    return carried


def _match_cells(old: list[Cell], stamp: Stamp, new: list[Cell]) -> list[_Match]:
    # An empty cell is no work: Jupyter adds one whenever the last cell is run.
    matches = [
        _Match(cell)
        for cell in old
        if cell["source"].strip() or cell.get("attachments")
    ]
    successors = _successors(stamp, new)
    origins = _origins([match.cell for match in matches], stamp)
    for match, origin in zip(matches, origins, strict=True):
        if origin is None:
            continue
        cell = match.cell
        text = fingerprint(cell)
        match.index = successors[origin]
        successor = None if match.index is None else new[match.index]
        if successor and text == fingerprint(successor):
            match.is_readers = cell["cell_type"] != successor["cell_type"]
        else:
            match.is_readers = text != stamp.cells[origin]
            is_same = successor and fingerprint(successor) == stamp.cells[origin]
            match.book_changed = not is_same
        if cell.get("attachments"):
            match.is_readers = True
    return matches


def _origins(cells: list[Cell], stamp: Stamp) -> list[int | None]:
    """For each cell of the copy, the published cell that it was, if any."""
    found = [(fingerprint(cell), cell.get("id")) for cell in cells]
    return _pair(found, _keys_of(stamp))


def _successors(stamp: Stamp, new: list[Cell]) -> list[int | None]:
    """For each published cell, the cell of the new edition that it became, if any."""
    return _pair(_keys_of(stamp), [(fingerprint(cell), cell.get("id")) for cell in new])


_Key = tuple[str, str | None]  # A cell's fingerprint and its id.


def _keys_of(stamp: Stamp) -> list[_Key]:
    if len(stamp.ids) != len(stamp.cells):
        return [(text, None) for text in stamp.cells]
    return list(zip(stamp.cells, stamp.ids, strict=True))


def _pair(cells: list[_Key], others: list[_Key]) -> list[int | None]:
    """For each cell, the index of the same cell in `others`, which is used only once.

    So a copy that the reader made of a published cell is theirs.
    """
    pairs: list[int | None] = [None] * len(cells)
    free = dict(enumerate(others))
    # Some editors give every cell a new id, and an edit changes its text.
    for needs_text, needs_id in (True, True), (True, False), (False, True):
        for number, (text, cell_id) in enumerate(cells):
            if pairs[number] is not None or (needs_id and cell_id is None):
                continue
            for index, (other_text, other_id) in free.items():
                if needs_text and text != other_text:
                    continue
                if needs_id and cell_id != other_id:
                    continue
                pairs[number] = index
                del free[index]
                break
    return pairs


def _starters(chapter: Notebook) -> dict[str | None, int]:
    """The index of each exercise's cell, unless an answer has taken its place."""
    published = chapter["metadata"]["minikernels"]["cells"].split()
    return {
        _exercise_of(cell): index
        for index, cell in enumerate(chapter["cells"])
        if fingerprint(cell) in published
    }


def _match_answers(matches: list[_Match], starters: dict[str | None, int]) -> None:
    """An answer takes the place of its exercise's starter, even of a changed one.

    Further tries stay where the reader had them.
    """
    answers = [each for each in matches if each.is_readers and answer_in(each.cell)]
    for match in answers:
        match.book_changed = False
        if match.index != starters.get(_exercise_of(match.cell)):
            match.index = None
    for match in answers:
        starter = starters.get(_exercise_of(match.cell))
        if all(each.index != starter for each in matches):
            match.index = starter


def _exercise_of(cell: Cell) -> str | None:
    found = answer_in(cell)
    return found[0] if found else None


def _places(matches: list[_Match], length: int) -> list[int]:
    """For each cell of the copy, the index of the new cell that it would go before.

    That is straight after the cell that it followed. If the book has removed or moved
    that one, it is as late as can be, after whatever has taken over that cell's job.
    """
    # Anchors are the cells that both have in one order, so the reader's keep theirs.
    indices = [each.index for each in matches]
    matcher = SequenceMatcher(None, indices, list(range(length)), autojunk=False)
    anchors: dict[int, int] = {}
    for start, new_start, size in matcher.get_matching_blocks():
        anchors |= {start + offset: new_start + offset for offset in range(size)}

    places = []
    place = 0
    for number, match in enumerate(matches):
        if number in anchors:
            place = anchors[number] + 1
        elif match.book_changed or match.index is not None:
            later = [index for at, index in anchors.items() if at > number]
            place = min(later, default=length)
        places.append(place)
    return places


def _set_aside(cell: Cell) -> list[Cell]:
    """The reader's version of a cell that the book has changed too, under a note.

    Code must not run: it may use variables that are gone, or undo the new cell's work.
    """
    note: Cell = {"cell_type": "markdown", "metadata": {}, "source": _NOTE}
    if cell["cell_type"] == "code":
        note["source"] += _NOT_RUN
        cell = {
            "cell_type": "raw",
            "metadata": cell["metadata"],
            "source": cell["source"],
        }
    return [note, cell]


def _free_id(cell: Cell, taken: set[str | None]) -> str:
    """The cell's own id if nbformat allows it and no other cell has it."""
    own = cell.get("id")
    if isinstance(own, str) and re.fullmatch(r"[\w-]{1,64}", own) and own not in taken:
        return own
    return str(uuid.uuid4())
