"""`lab --update` on a small book, whose editions the tests write."""

import json
import os

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output, new_raw_cell

from minikernels.workbook import exercises
from minikernels.workbook.copies import editions, handout, saved

NAME = "00_small.ipynb"
FIRST = {"a": "x = 1", "b": "y = x", "c": "%%exercise relu\n// Start.", "d": "z = y"}


class Book:
    def __init__(self, tmp_path, monkeypatch):
        self.published = tmp_path / "published"
        self.published.mkdir()
        monkeypatch.setattr(handout, "NOTEBOOKS", self.published)
        self.path = tmp_path / "mine" / NAME
        self.update(FIRST)

    def update(self, sources):
        """Publishes an edition, and updates the reader's copy with their `cells`."""
        if self.path.exists():
            saved.write(self.notebook, self.path)
        cells = [new_code_cell(text, id=name) for name, text in sources.items()]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), self.published / NAME)
        said = handout.copy_book(self.path.parent, update=True)
        self.notebook = saved.read(self.path)
        self.cells = self.notebook["cells"]
        nbformat.validate(json.loads(self.path.read_bytes()))
        assert len({cell["id"] for cell in self.cells}) == len(self.cells)
        return "\n".join(said)

    def sources(self, kind="code"):
        return [cell["source"] for cell in self.cells if cell["cell_type"] == kind]


@pytest.fixture
def book(tmp_path, monkeypatch):
    return Book(tmp_path, monkeypatch)


def test_added_cells_come_whole_and_in_their_places_twice(book):
    picture = {"p.png": {"image/png": "AAAA"}}
    added = [
        new_markdown_cell("![](attachment:p.png) 我的", attachments=picture),
        new_raw_cell("raw", metadata={"format": "text/latex"}),
        new_code_cell("print(1)", outputs=[new_output("stream", text="1\n")]),
    ]
    book.cells[1:1] = added
    book.cells.insert(0, new_code_cell("first"))
    book.cells += [new_code_cell("last"), new_code_cell("")]
    for edition in "2", "3":
        book.update({"new": edition, **FIRST, "a": f"x = {edition}"})
        assert book.cells[3:6] == added
        assert book.sources()[:3] == ["first", edition, f"x = {edition}"]
        assert book.sources()[-2:] == ["z = y", "last"]
        assert len(book.cells) == 10


def test_a_change_stays_until_the_book_changes_that_cell_too(book):
    book.cells[1]["source"] = "y = 2 * x"
    said = book.update(FIRST | {"d": "z = 0"})
    assert book.sources() == ["x = 1", "y = 2 * x", FIRST["c"], "z = 0"]
    assert "Your version" not in said

    renamed = FIRST | {"a": "start = 1", "b": "y = start"}
    assert "also changed 1 of those" in book.update(renamed)
    assert book.sources() == list(renamed.values())
    note, mine = book.cells[2:4]
    assert "Your version" in note["source"]
    assert (mine["cell_type"], mine["source"]) == ("raw", "y = 2 * x")

    book.update(renamed | {"b": "y = -start"})
    assert book.cells[2:4] == [note, mine] and len(book.cells) == 6


def test_cells_that_leaned_on_a_removed_one_follow_its_replacement(book):
    book.cells[1]["source"] = "y = 2 * x"
    book.cells.insert(2, new_code_cell("print(y)"))
    book.update({"a": "w = 1", "other": "y = w", "c": FIRST["c"]})
    assert book.sources() == ["w = 1", "y = w", "print(y)", FIRST["c"]]
    assert book.sources("raw") == ["y = 2 * x"]


def test_a_copied_cell_a_new_type_and_metadata_are_the_readers_work(book):
    book.cells.append(new_code_cell("x = 1"))
    book.cells[1] = new_raw_cell("y = x", id="b")
    book.cells[3]["metadata"]["tags"] = ["mine"]
    book.notebook["metadata"]["authors"] = [{"name": "Ada"}]
    book.update(FIRST | {"d": "z = 0"})
    assert book.sources() == ["x = 1", FIRST["c"], "z = 0", "x = 1"]
    assert book.sources("raw") == ["y = x"]
    assert book.cells[3]["metadata"] == {"tags": ["mine"]}
    assert book.notebook["metadata"]["authors"] == [{"name": "Ada"}]


def test_the_last_try_still_counts(book):
    book.cells[2]["source"] = "%%exercise relu\nfirst"
    book.cells.append(new_code_cell("# Again.\n%%exercise relu\nsecond"))
    book.update(FIRST | {"c": "%%exercise relu\n// A new starter."})
    assert saved.answers_in(book.path)["relu"].strip() == "second"
    assert book.sources()[2:4] == ["%%exercise relu\nfirst", "z = y"]


def test_an_editor_that_drops_the_ids_loses_nothing(book):
    book.cells[2]["source"] = "%%exercise relu\nmine"
    book.cells.insert(2, new_code_cell("mine"))
    for cell in book.cells:
        del cell["id"]
    book.update(FIRST | {"b": "y = -x"})
    expected = ["x = 1", "y = -x", "mine", "%%exercise relu\nmine", "z = y"]
    assert book.sources() == expected


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_file_keeps_its_mode(book, mode):
    book.path.chmod(mode)
    book.update(FIRST | {"d": "z = 0"})
    for path in book.path, book.path.parent / "before-update-1" / NAME:
        assert path.stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("metadata", [{}, None])
def test_a_copy_that_has_lost_its_stamp_is_known_by_its_cells(tmp_path, metadata):
    handout.copy_book(tmp_path)
    path = tmp_path / "08_tensor_cores.ipynb"
    saved.write(saved.read(path) | {"metadata": metadata}, path)
    assert "There is nothing to update." in handout.copy_book(tmp_path, update=True)


def test_an_exercise_that_joins_an_old_chapter_says_when():
    """If this fails, add the new exercise to `editions.ADDED_IN`."""
    names = set()
    for path in sorted(handout.NOTEBOOKS.glob("[0-9]*.ipynb"))[:20]:
        names |= saved.answers_in(path).keys() - exercises.PROJECTS.keys()
    for split in editions.SPLITS.values():
        names |= set(split.exercises)
    assert len(names - editions.ADDED_IN.keys()) == 69
