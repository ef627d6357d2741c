"""A reader's own copy of the book."""

import os
import re
import shutil
from pathlib import Path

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
    for name in present:
        try:
            if _is_outdated(folder / name):
                outdated.append(name)
        except (OSError, ValueError) as error:
            notes.append(f"{name} is left as it is: {error}.")
    if update and outdated:
        return notes + _update(folder, outdated)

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


def _update(folder: Path, names: list[str]) -> list[str]:
    """Updates these chapters, once every old file is safe in a new folder."""
    old_files = first_free(folder, f"{_OLD_FILES}-")
    old_files.mkdir()
    for name in names:
        shutil.copy2(folder / name, old_files / name)

    notes = [f"Your old files are in {old_files}, exactly as they were."]
    for name in names:
        old = saved.read(old_files / name)
        stamp = _stamp_of(old, name)
        assert stamp is not None
        chapter = _chapter(name, folder)
        carried = merging.carry_across(old, stamp, chapter)
        saved.write(chapter, folder / name)

        note = f"Updated {name}."
        if carried.answers:
            note += f" Answers carried across: {carried.answers}."
        if carried.others:
            note += f" Other cells of yours carried across: {carried.others}."
        if carried.conflicts:
            note += (
                f" This edition has also changed {carried.conflicts} of those; look for"
                f' "{merging.YOUR_VERSION}".'
            )
        notes.append(note)
    return notes


def is_backup(name: str) -> bool:
    """Whether this is the name of a folder in which an update kept the old files."""
    return bool(re.fullmatch(rf"{_OLD_FILES}-\d+", name))
