"""A reader's own copy of the book."""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from ..book import NOTEBOOKS
from ..cells.verdicts import NO_SOLUTIONS, hides_solutions, without_solution
from ..files import first_free
from . import editions, merging, saved

_OLD_FILES = "before-update"


def copy_book(
    folder: Path, *, solutions: bool = True, update: bool = False
) -> list[str]:
    """Copies the notebooks that `folder` lacks, and says what it did.

    A file that is there is never touched, unless `update` asks for the new edition.
    """
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; name a folder for the book")
    names = sorted(path.name for path in NOTEBOOKS.glob("*.ipynb"))
    present = [name for name in names if os.path.lexists(folder / name)]
    missing = [name for name in names if name not in present]
    marker = folder / NO_SOLUTIONS
    if not solutions and present and not marker.exists():
        raise FileExistsError(
            f"{folder} already has notebooks with solutions; name a new folder"
        )
    folder.mkdir(parents=True, exist_ok=True)
    if not solutions:
        text = "While this file is here, exercises here do not show their solutions.\n"
        marker.write_text(text)

    notes = []
    for name in missing:
        saved.write(_chapter(name, folder), folder / name)
    if missing:
        notes.append(
            f"Copied {len(missing)} of the book's {len(names)} notebooks to {folder}."
        )

    outdated = []
    left = []
    for name in present:
        try:
            if _is_outdated(folder / name):
                outdated.append(name)
        except (OSError, ValueError) as error:
            left.append(name)
            notes.append(f"{name} is left as it is: {error}.")
    if update and outdated:
        return notes + _update(folder, outdated, left)

    if present:
        notes.append(
            f"Left {len(present)} in {folder} untouched. For a fresh copy of one, "
            "rename or delete yours and run this again."
        )
    if outdated:
        notes.append(
            f"There is a newer edition of {len(outdated)} of them. Some cells of yours"
            " may no longer run. To bring it in with your own cells, and keep your"
            " files as they are in a folder beside it, run `minikernels lab --update`"
            " on this folder."
        )
    elif update:
        notes.append("There is nothing to update.")
    return notes


def _chapter(name: str, folder: Path) -> saved.Notebook:
    """This edition's chapter, as it goes into `folder`."""
    chapter = saved.read(NOTEBOOKS / name)
    editions.stamp(chapter)
    if hides_solutions(folder):
        for cell in chapter["cells"]:
            for output in cell.get("outputs", ()):
                data = output.get("data", {})
                if "text/html" in data:
                    data["text/html"] = without_solution("".join(data["text/html"]))
    return chapter


def _is_outdated(path: Path) -> bool:
    stamp = _stamp_of(saved.read(path), path.name)
    if stamp is None:
        raise ValueError("it has a chapter's name, but it is not a copy of the chapter")
    if stamp.edition > editions.EDITION:
        raise ValueError(
            f"it is from edition {stamp.edition}, and this minikernels has edition "
            f"{editions.EDITION}; upgrade the package"
        )
    return stamp.cells != editions.stamp_for(saved.read(NOTEBOOKS / path.name)).cells


def _stamp_of(copy: saved.Notebook, name: str) -> editions.Stamp | None:
    return editions.stamp_of(copy, name, saved.read(NOTEBOOKS / name))


class _Part(NamedTuple):
    """Some or all of the cells of the reader's file `name`."""

    name: str
    copy: saved.Notebook
    stamp: editions.Stamp


def _whole(folder: Path, name: str) -> _Part:
    copy = saved.read(folder / name)
    stamp = _stamp_of(copy, name)
    assert stamp is not None
    return _Part(name, copy, stamp)


def _parts(folder: Path, names: list[str], left: list[str]) -> dict[str, list[_Part]]:
    """For each chapter to write, the reader's cells that go into it, its own first.

    Nothing moves to a chapter that is `left` as it is.
    """
    parts = {name: [_whole(folder, name)] for name in names}
    for name, split in editions.SPLITS.items():
        if name not in names or split.into in left:
            continue
        _, copy, stamp = parts[name][0]
        other = _chapter(split.into, folder)
        staying, moving = merging.split(copy, stamp, _chapter(name, folder), other)
        parts[name][0] = _Part(name, staying, stamp)
        if merging.has_work(moving, stamp, other):
            parts.setdefault(split.into, [_whole(folder, split.into)])
            parts[split.into].append(_Part(name, moving, stamp))
    return parts


def _update(folder: Path, names: list[str], left: list[str]) -> list[str]:
    """Updates these chapters, once every old file is safe in a new folder."""
    parts = _parts(folder, names, left)
    old_files = first_free(folder, f"{_OLD_FILES}-")
    old_files.mkdir()
    for name in parts:
        shutil.copy2(folder / name, old_files / name)

    notes = {}
    # Cells that move are written to their new file before they leave their old one.
    for name in sorted(parts, key=lambda name: name in editions.SPLITS):
        chapter = _chapter(name, folder)
        notes[name] = f"Updated {name}."
        for part in parts[name]:
            carried = merging.carry_across(part.copy, part.stamp, chapter)
            if part.name != name:
                notes[name] += f" Part of {part.name} has moved here."
            notes[name] += _in_words(carried)
        saved.write(chapter, folder / name)
    first = f"Your old files are in {old_files}, exactly as they were."
    return [first, *(notes[name] for name in sorted(notes))]


def _in_words(carried: merging.Carried) -> str:
    words = ""
    if carried.answers:
        words += f" Answers carried across: {carried.answers}."
    if carried.others:
        words += f" Other cells of yours carried across: {carried.others}."
    if carried.conflicts:
        words += (
            f" This edition has also changed {carried.conflicts} of those; look for"
            f' "{merging.YOUR_VERSION}".'
        )
    return words


def is_backup(name: str) -> bool:
    """Whether this is the name of a folder in which an update kept the old files."""
    return bool(re.fullmatch(rf"{_OLD_FILES}-\d+", name))
