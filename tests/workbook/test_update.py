"""`lab` tells a reader of a newer edition, and `lab --update` loses nothing."""

import json
import shutil
from pathlib import Path

import nbformat
import pytest

from minikernels import cli
from minikernels.workbook import exercises
from minikernels.workbook.copies import editions, handout, saved
from minikernels.workbook.grading import command as grading
from minikernels.workbook.grading.marker import Mark

OLD = Path(__file__).with_name("first_edition")
CHAPTER = "00_first_kernel.ipynb"
ANSWER = "%%exercise relu\n// 我的答案\n" + exercises.ALL["relu"].solution


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(OLD, tmp_path / "my book"))


@pytest.fixture
def lab(capsys):
    def run(folder, *flags):
        assert cli.main(["lab", str(folder), "--copy-only", *flags]) == 0
        return capsys.readouterr().out

    return run


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.ipynb")}


def sources(path):
    return [cell["source"] for cell in saved.read(path)["cells"]]


def write_in(path, *new_sources, replacing="%%exercise relu"):
    notebook = saved.read(path)
    [place] = [i for i, text in enumerate(sources(path)) if text.startswith(replacing)]
    cells = [nbformat.v4.new_code_cell(source) for source in new_sources]
    notebook["cells"][place : place + 1] = cells
    saved.write(notebook, path)


def test_lab_speaks_of_a_newer_edition_and_touches_nothing(folder, lab):
    before = files_in(folder)
    assert "run `minikernels lab --update`" in lab(folder)
    assert before.items() <= files_in(folder).items()


@pytest.mark.parametrize("edition", range(2, editions.EDITION + 1))
def test_lab_says_to_update_a_stamped_chapter_of_an_older_release(
    tmp_path, lab, edition
):
    assert "--update" not in lab(tmp_path)
    chapter = saved.read(tmp_path / CHAPTER)
    chapter["cells"][0]["source"] = "# The title that it had then"
    editions.stamp(chapter)
    chapter["metadata"]["minikernels"]["edition"] = edition
    saved.write(chapter, tmp_path / CHAPTER)
    said = lab(tmp_path)
    assert "newer edition of 1 of" in said and "run `minikernels lab --update`" in said


def test_an_update_carries_answers_and_keeps_the_old_files(folder, lab):
    write_in(folder / CHAPTER, ANSWER, "my_own = 1")
    (folder / "notes.ipynb").write_text("mine")
    before = files_in(folder)

    said = lab(folder, "--update")
    assert (folder / "notes.ipynb").read_bytes() == before.pop("notes.ipynb")
    assert files_in(folder / "before-update-1") == before
    assert said.count("Answers carried across: 1.") == said.count("Answers") == 1
    assert said.count("yours carried across: 1.") == said.count("Other cells") == 1
    for path in handout.NOTEBOOKS.glob("*.ipynb"):
        expected = []
        for source in sources(path):
            is_answered = source.startswith("%%exercise relu")
            expected += [ANSWER, "my_own = 1"] if is_answered else [source]
        assert sources(folder / path.name) == expected
        nbformat.validate(nbformat.read(folder / path.name, as_version=4))

    after = files_in(folder)
    assert "--update" not in lab(folder)
    assert "nothing to update" in lab(folder, "--update")
    assert files_in(folder) == after
    assert not (folder / "before-update-2").exists()


def test_every_try_and_every_answer_without_a_place_is_carried(folder, lab):
    tries = ["%%exercise relu\nan earlier try", ANSWER]
    write_in(folder / CHAPTER, "%%exercise my_teachers\nx", *tries)
    lab(folder, "--update")
    new = sources(folder / CHAPTER)
    assert [text for text in new if text.startswith("%%exercise relu")] == tries
    assert new[new.index(tries[0]) - 1] == "%%exercise my_teachers\nx"
    nbformat.validate(nbformat.read(folder / CHAPTER, as_version=4))


def test_a_file_saved_on_windows_has_only_the_readers_answer(folder, lab):
    path = folder / CHAPTER
    write_in(path, ANSWER)
    notebook = saved.read(path)
    for cell in notebook["cells"]:
        cell["source"] = cell["source"].replace("\n", " \r\n")
    path.write_text(json.dumps(notebook), "utf-8-sig")
    assert f"Updated {CHAPTER}. Answers carried across: 1.\n" in lab(folder, "--update")


def test_answers_survive_a_later_edition_too(folder, lab, tmp_path, monkeypatch):
    write_in(folder / CHAPTER, ANSWER)
    lab(folder, "--update")
    first_backup = files_in(folder / "before-update-1")
    later = Path(shutil.copytree(handout.NOTEBOOKS, tmp_path / "later"))
    monkeypatch.setattr(handout, "NOTEBOOKS", later)
    starter = "%%exercise add_bias\n// A better starter."
    write_in(later / CHAPTER, starter, replacing="%%exercise add_bias")

    assert "newer edition of 1 of them" in lab(folder)
    lab(folder, "--update")
    assert {ANSWER, starter} <= set(sources(folder / CHAPTER))
    assert list(files_in(folder / "before-update-2")) == [CHAPTER]
    assert files_in(folder / "before-update-1") == first_backup


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"cells": [', "not a whole Jupyter notebook"),
        ('{"cells": [], "metadata": {"minikernels": {"edition": 99}}}', "edition 99"),
    ],
)
def test_what_cannot_be_updated_is_left_with_its_cause(folder, lab, text, cause):
    (folder / CHAPTER).write_text(text)
    said = lab(folder, "--update")
    assert cause in said
    assert "Updated 01_" in said
    assert (folder / CHAPTER).read_text() == text


def test_nothing_is_replaced_if_an_old_file_cannot_be_kept(folder, monkeypatch):
    def copy_until_the_disk_is_full(source, target):
        if source.name.startswith("05"):
            raise OSError("No space left on device")
        shutil.copyfile(source, target)

    before = files_in(folder)
    monkeypatch.setattr(shutil, "copy2", copy_until_the_disk_is_full)
    assert cli.main(["lab", str(folder), "--copy-only", "--update"]) == 1
    assert before.items() <= files_in(folder).items()


def test_a_class_gets_no_solutions_with_its_update(folder, lab):
    (folder / ".no-solutions").touch()
    lab(folder, "--update")
    text = (folder / CHAPTER).read_text("utf-8")
    assert "Hint 1</summary>" in text
    assert "Solution</summary>" not in text


def test_the_first_editions_fingerprints_are_those_of_its_cells():
    for path in OLD.glob("*.ipynb"):
        old = saved.read(path)
        chapter = saved.read(handout.NOTEBOOKS / path.name)
        stamp = editions.stamp_of(old, path.name, chapter)
        assert stamp == editions.stamp_for(old)._replace(edition=1)


def test_a_chapter_is_marked_on_the_exercises_that_it_had(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(
        grading.Marker, "mark", lambda _, name, *rest: Mark(name, 0, "")
    )
    paths = sorted(OLD.glob("[0-9]*.ipynb"))
    for number, path in enumerate(paths):  # Under names that say nothing.
        notebook = saved.read(path)
        notebook["cells"].remove(next(filter(saved.answer_in, notebook["cells"])))
        saved.write(notebook, tmp_path / f"student {number:02}.ipynb")
    cli.main(["check", str(tmp_path), "--json"])
    for path, grade in zip(paths, json.loads(capsys.readouterr().out), strict=True):
        marked = [mark["exercise"] for mark in grade["marks"]]
        assert marked == list(saved.answers_in(path))


def test_all_of_a_readers_cells_come_across_in_their_order(folder, lab):
    """A note after every cell, and a change to every third one."""
    mine = {}
    for path in folder.glob("*.ipynb"):
        notebook = saved.read(path)
        cells, mine[path] = [], []
        for number, cell in enumerate(notebook["cells"]):
            note = nbformat.v4.new_markdown_cell(f"My note {number}")
            cells += [cell, note]
            if number % 3 == 0:
                cell["source"] += "\n# Mine."
                mine[path].append(cell["source"])
            mine[path].append(note["source"])
        saved.write(notebook | {"cells": cells}, path)

    lab(folder, "--update")
    for path, expected in mine.items():
        found = sources(path)
        assert sorted(text for text in found if text in expected) == sorted(expected)
        notes = [text for text in expected if text.startswith("My note")]
        assert [text for text in found if text in notes] == notes
        nbformat.validate(json.loads(path.read_bytes()))
        # What runs is the new edition's code, in its order.
        new = code_in(handout.NOTEBOOKS / path.name)
        assert [text.removesuffix("\n# Mine.") for text in code_in(path)] == new


def code_in(path):
    cells = [cell for cell in saved.read(path)["cells"] if not saved.answer_in(cell)]
    return [cell["source"] for cell in cells if cell["cell_type"] == "code"]
