"""A reader's copy of the last release's chapter 13, half of which is now chapter 20."""

import json
import subprocess
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell

from minikernels import cli
from minikernels.workbook import exercises
from minikernels.workbook.copies import handout, saved
from minikernels.workbook.grading import command as grading
from minikernels.workbook.grading.marker import Mark

pytestmark = pytest.mark.slow

OLD = "13_attention.ipynb"
NEW = "20_tensor_core_attention.ipynb"
MMA = "%%exercise mma_scores\n" + exercises.ALL["mma_scores"].solution
ONE_PASS = "%%exercise one_pass\n// My answer."


@pytest.fixture
def folder(tmp_path):
    command = ["git", "show", f"b90abc6:notebooks/{OLD}"]
    try:
        chapter = subprocess.check_output(command, cwd=Path(__file__).parent)
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip("needs git, and a clone whose history has commit b90abc6")
    (tmp_path / OLD).write_bytes(chapter)
    return tmp_path


def sources(path):
    return [cell["source"] for cell in saved.read(path)["cells"]]


def write_in(path, start, text, *added):
    """Changes the cell that begins with `start`, and adds cells of code after it."""
    notebook = saved.read(path)
    [place] = [i for i, each in enumerate(sources(path)) if each.startswith(start)]
    notebook["cells"][place]["source"] = text
    notebook["cells"][place + 1 : place + 1] = map(new_code_cell, added)
    saved.write(notebook, path)


def update(folder):
    return "\n".join(handout.copy_book(folder, update=True))


def with_answer(name, answer):
    magic = answer.partition("\n")[0]
    published = sources(handout.NOTEBOOKS / name)
    return [answer if text.startswith(magic) else text for text in published]


@pytest.mark.parametrize("editor", ["plain", "drops the stamp", "gives new ids"])
def test_each_answer_goes_to_the_chapter_that_has_its_exercise(folder, editor):
    write_in(folder / OLD, "%%exercise mma_scores", MMA)
    write_in(folder / OLD, "%%exercise one_pass", ONE_PASS)
    notebook = saved.read(folder / OLD)
    if editor == "drops the stamp":
        notebook["metadata"] = {}
    elif editor == "gives new ids":
        for number, cell in enumerate(notebook["cells"]):
            cell["id"] = f"cell-{number}"
    saved.write(notebook, folder / OLD)
    before = (folder / OLD).read_bytes()

    said = update(folder)
    assert f"{NEW}. Part of {OLD} has moved here. Answers carried across: 1." in said
    assert sources(folder / OLD) == with_answer(OLD, ONE_PASS)
    assert sources(folder / NEW) == with_answer(NEW, MMA)
    assert (folder / "before-update-1" / OLD).read_bytes() == before
    assert "nothing to update" in update(folder)


def test_an_answer_in_the_new_chapter_stays_and_still_counts(folder):
    write_in(folder / OLD, "%%exercise mma_scores", MMA)
    handout.copy_book(folder)
    later = "%%exercise mma_scores\n// A later try."
    write_in(folder / NEW, "%%exercise mma_scores", later, "mine = 1")
    before = (folder / NEW).read_bytes()

    update(folder)
    found = sources(folder / NEW)
    assert found[found.index(MMA) :][:3] == [MMA, later, "mine = 1"]
    assert (folder / "before-update-1" / NEW).read_bytes() == before


def test_a_cell_that_was_changed_in_both_chapters_is_kept_twice(folder):
    handout.copy_book(folder)
    versions = {OLD: "widgets.mma_lanes()  # Old.", NEW: "widgets.mma_lanes()  # New."}
    for name, text in versions.items():
        write_in(folder / name, "widgets.mma_lanes()", text)
    update(folder)
    assert set(versions.values()) <= set(sources(folder / NEW))


def test_the_new_chapter_is_untouched_if_nothing_moves_to_it(folder):
    write_in(folder / OLD, "%%exercise one_pass", ONE_PASS)
    assert NEW not in update(folder)
    assert [path.name for path in (folder / "before-update-1").iterdir()] == [OLD]


def test_an_answer_stays_if_the_new_chapter_cannot_be_read(folder):
    write_in(folder / OLD, "%%exercise mma_scores", MMA)
    (folder / NEW).write_text("{")
    assert f"{NEW} is left as it is" in update(folder)
    assert MMA in sources(folder / OLD)
    assert (folder / NEW).read_text() == "{"


def test_an_answer_stays_if_the_new_chapter_cannot_be_written(folder, monkeypatch):
    def write_all_but_the_new(notebook, path, write=saved.write):
        if path.name == NEW:
            raise PermissionError(path)
        write(notebook, path)

    write_in(folder / OLD, "%%exercise mma_scores", MMA)
    handout.copy_book(folder)
    monkeypatch.setattr(saved, "write", write_all_but_the_new)
    with pytest.raises(PermissionError):
        update(folder)
    assert MMA in sources(folder / OLD)


def test_every_note_and_every_change_comes_across_once(folder):
    notebook = saved.read(folder / OLD)
    cells = []
    for number, cell in enumerate(notebook["cells"]):
        cell["source"] += "\n# Mine."
        cells += [cell, new_markdown_cell(f"My note {number}")]
    saved.write(notebook | {"cells": cells}, folder / OLD)
    mine = sources(folder / OLD)

    update(folder)
    found = sources(folder / OLD) + sources(folder / NEW)
    assert sorted(text for text in found if text in mine) == sorted(mine)
    widget = "widgets.mma_lanes()\n# Mine."
    moved = sources(folder / NEW)
    assert moved[moved.index(widget) + 1] == mine[mine.index(widget) + 1]
    for name in OLD, NEW:
        nbformat.validate(json.loads((folder / name).read_bytes()))


def marks_of(path, capsys):
    cli.main(["check", str(path), "--json"])
    [grade] = json.loads(capsys.readouterr().out)
    return {mark["exercise"]: mark["passed"] for mark in grade["marks"]}


@pytest.mark.parametrize("is_stamped", [True, False])
@pytest.mark.parametrize("which", ["old", OLD, NEW])
def test_a_copy_is_marked_on_the_exercises_that_it_had(
    folder, capsys, monkeypatch, which, is_stamped
):
    monkeypatch.setattr(
        grading.Marker, "mark", lambda _, name, *rest: Mark(name, False, "")
    )
    notebook = saved.read(folder / OLD if which == "old" else handout.NOTEBOOKS / which)
    had = list(saved.answers_of(notebook))
    notebook["cells"] = [
        cell for cell in notebook["cells"] if "exercise mma_" not in cell["source"]
    ]
    if not is_stamped:
        notebook["metadata"] = {}
    saved.write(notebook, folder / "ada.ipynb")
    assert list(marks_of(folder / "ada.ipynb", capsys)) == had


def test_an_old_copys_answer_to_the_exercise_that_moved_passes(folder, capsys):
    write_in(folder / OLD, "%%exercise mma_scores", MMA)
    marks = marks_of(folder / OLD, capsys)
    assert [name for name in marks if marks[name]] == ["mma_scores"]
