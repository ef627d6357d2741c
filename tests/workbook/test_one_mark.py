"""An answer gets the same mark in its notebook as from `check`."""

import hashlib
import json
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor

import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager

from minikernels import cli
from minikernels.workbook import exercises, projects
from minikernels.workbook.copies import handout, saved
from minikernels.workbook.grading import command as grading
from minikernels.workbook.grading.marker import Mark
from minikernels.workbook.projects import kept

ADD = exercises.PROJECTS["my_add"]
SLOW_ADD = ADD.solution.replace("256", "1")  # Tier 1.
WRONG_ADD = ADD.solution.replace("+ x[i]", "- x[i]")
# It is right only if the other project's file has the right sign.
IMPORTER = "from projects.my_gemm import SIGN\n" + ADD.solution.replace(
    '""", "add")', '""".replace("+ x[i]", SIGN + " x[i]"), "add")'
)


@pytest.fixture(autouse=True)
def book(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "meta_path", sys.meta_path.copy())
    folder = tmp_path / "book"
    (folder / "projects").mkdir(parents=True)
    hand_in(folder / "contents.ipynb")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def check(capsys):
    def run(*paths):
        cli.main(["check", *map(str, paths), "--json"])
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def unjudged(monkeypatch):
    """For tests of what is marked, and not of how."""
    monkeypatch.setattr(grading.Marker, "mark", lambda _, name, *a: Mark(name, 0, ""))


def hand_in(path, **answers):
    cells = [
        nbformat.v4.new_code_cell(f"%%exercise {name}\n{source}")
        for name, source in answers.items()
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    return path


def mark_of(grade, name="my_add"):
    [mark] = [mark for mark in grade["marks"] if mark["exercise"] == name]
    return mark


def state_of(name):
    [row] = [row for row in projects.progress().rows if row[0] == name]
    return row[-1]


def keep_as_the_first_judge(book, answer, tier):
    body = f"import numpy as np\n\nimport minikernels as mk\n\n{answer.strip()}\n"
    total = hashlib.sha256(body.strip().encode()).hexdigest()[:12]
    file = book / "projects/my_add.py"
    file.write_text(
        f"# minikernels project, format 1, tier {tier}, sum {total}\n{body}"
    )
    return file


@pytest.mark.parametrize("foreign", ["my_add", "relu"])
def test_a_cell_of_another_chapter_brings_only_itself(book, check, unjudged, foreign):
    chapter = handout.NOTEBOOKS / "16_serving.ipynb"
    notebook = saved.read(chapter)
    notebook["cells"].append(nbformat.v4.new_code_cell(f"%%exercise {foreign}\nx"))
    saved.write(notebook, book / "ada.ipynb")
    [grade] = check("ada.ipynb")
    marked = [mark["exercise"] for mark in grade["marks"]]
    assert marked == [*saved.answers_in(chapter), foreign]


@pytest.mark.parametrize("is_stamped", [True, False])
def test_a_deleted_exercise_that_its_edition_had_counts(
    book, check, unjudged, is_stamped
):
    notebook = saved.read(handout.NOTEBOOKS / "08_tensor_cores.ipynb")
    cells = notebook["cells"]
    notebook["cells"] = [it for it in cells if "gemm_swizzled" not in it["source"]]
    if not is_stamped:
        notebook["metadata"] = {}
    saved.write(notebook, book / "08_tensor_cores.ipynb")
    assert not mark_of(check("08_tensor_cores.ipynb")[0], "gemm_swizzled")["passed"]


def test_the_files_from_before_an_update_are_marked_only_if_named(book, check):
    old = hand_in(book / "before-update-1/a.ipynb")
    hand_in(book / "before-update-notes/a.ipynb")
    found = [grade["notebook"] for grade in check(book)]
    assert len(found) == 2 and str(old) not in found
    assert [grade["notebook"] for grade in check(old.parent)] == [str(old)]


def test_an_import_is_of_the_file_as_it_is_now_from_any_folder(
    book, check, tmp_path, monkeypatch
):
    notebook = hand_in(book / "week 1/a.ipynb", my_add=IMPORTER)
    for sign, tier in ("+", 3), ("-", 0):
        (book / "projects/my_gemm.py").write_text(f"SIGN = '{sign}'")
        monkeypatch.chdir(notebook.parent)
        assert projects.check_and_keep(ADD, IMPORTER).tier == tier
        assert "add" in projects.overrides()
        monkeypatch.chdir(tmp_path)
        for grade in check(notebook, book / "projects/my_add.py"):
            assert mark_of(grade)["tier"] == tier
            assert str(book / "projects/my_gemm.py") in mark_of(grade)["message"]
    assert not list(book.rglob("__pycache__"))


def test_nobody_is_marked_with_anothers_projects(book, check, monkeypatch):
    """The class's folder is inside the teacher's own book."""
    monkeypatch.syspath_prepend(book)
    for folder in book, book / "class/ada":
        (folder / "projects").mkdir(parents=True, exist_ok=True)
        (folder / "projects/my_gemm.py").write_text("SIGN = '+'")
        (folder / "signs.py").write_text("SIGN = '+'")
    with_helper = IMPORTER.replace("projects.my_gemm", "signs")
    for student in "ada", "bob":
        hand_in(book / "class" / student / "a.ipynb", my_add=IMPORTER)
        hand_in(book / "class" / student / "b.ipynb", my_add=with_helper)
    hand_in(book / "class/cy.ipynb", my_add=IMPORTER, my_gemm="SIGN = '+'")
    marks = [mark_of(grade) for grade in check("class")]
    assert [mark["tier"] for mark in marks] == [3, 3, 0, 0, 3]
    assert "my_gemm has not been kept" in marks[2]["message"]


def test_an_answer_cannot_import_the_file_that_it_would_replace(book):
    projects.keep(ADD, ADD.solution, 3)
    verdict = projects.check_and_keep(ADD, "from projects.my_add import my_add")
    assert not verdict.passed and "would replace that file" in verdict.message
    assert "add" in projects.overrides()


def test_check_judges_what_it_is_given_and_says_which(book, check):
    projects.keep(ADD, ADD.solution, 2)  # The tier in the file counts for nothing.
    hand_in(book / "a.ipynb", my_add=SLOW_ADD)
    text = (book / "projects/my_add.py").read_text()
    (book / "Ada's answer.PY").write_text(text, "utf-8-sig", newline="\r\n")
    (book / "other.py").write_text("x = 1")
    cell, file, renamed, other = check(
        "a.ipynb", "projects", "Ada's answer.PY", "other.py"
    )
    assert [mark_of(each)["tier"] for each in (cell, file, renamed)] == [1, 3, 3]
    assert "notebook's cell" in mark_of(cell)["message"]
    assert "holds another answer" in mark_of(cell)["message"]
    assert "mark of the file" in mark_of(file)["message"]
    assert "defines no project" in other["error"]


@pytest.mark.parametrize(
    "above", ["", "\n\n", "# Ada\n", "// Ada\r\n\r\n", "\ufeff", "  # Ada\n  "]
)
def test_ipython_reads_a_cell_as_check_does(above):
    cell = f"{above}%%exercise ReLU  # My try.\n  if a:\n    b\n"
    manager = TransformerManager()
    manager.cleanup_transforms.insert(0, saved.magic_first)
    name, answer = saved.answer_in({"cell_type": "code", "source": cell})
    call = f"run_cell_magic('exercise', {name!r}, {answer[1:]!r})"
    assert manager.transform_cell(cell) == f"get_ipython().{call}\n"
    assert answer.count("\n") == cell.count("\n")


@pytest.mark.parametrize("above", ["x = 1", "%%writefile a.txt", 'text = """'])
def test_a_cell_that_jupyter_would_not_judge_is_no_answer(above):
    cell = f"{above}\n%%exercise relu\nx\n"
    assert saved.answer_in({"cell_type": "code", "source": cell}) is None
    assert "".join(saved.magic_first(cell.splitlines(keepends=True))) == cell


FUTURE = '"""Mine."""\nfrom __future__ import (\n    annotations,\n)\nx: Unknown = 1\n'


def test_an_answer_that_starts_with_a_future_import_is_kept_as_a_module(book):
    projects.keep(ADD, FUTURE + ADD.solution, 3)
    assert callable(runpy.run_path(book / "projects/my_add.py")["my_add"])
    assert state_of("my_add") == "✓ tier 3 of 3"


def test_an_old_file_with_its_future_import_too_late_loads(book, check):
    file = keep_as_the_first_judge(book, FUTURE + ADD.solution, 3)
    assert "add" in projects.overrides()
    assert mark_of(check(file)[0])["tier"] == 3


def test_an_older_judges_tier_does_not_block_a_right_answer(book):
    before = keep_as_the_first_judge(book, WRONG_ADD, 3).read_bytes()
    assert state_of("my_add") == "run its cell again: an older judge gave it tier 3"
    assert "gives tier 0" in projects.keep(ADD, SLOW_ADD, 1)
    assert state_of("my_add") == "✓ tier 1 of 3"
    assert (book / "projects/my_add_earlier_1.py").read_bytes() == before


def test_an_older_answer_that_is_still_better_stays(book):
    file = keep_as_the_first_judge(book, FUTURE + ADD.solution, 3)
    assert "keeps your answer of tier 3" in projects.keep(ADD, SLOW_ADD, 1)
    assert state_of("my_add") == "✓ tier 3 of 3"
    assert runpy.run_path(file)["x"] == 1


def test_the_same_answer_only_gets_this_judges_tier(book):
    keep_as_the_first_judge(book, SLOW_ADD, 3)
    assert projects.keep(ADD, SLOW_ADD, 1) == "Kept as projects/my_add.py."
    assert state_of("my_add") == "✓ tier 1 of 3"


def test_of_answers_that_are_kept_at_once_the_best_stays(book):
    def keep(tier):
        return projects.keep(ADD, f"{ADD.solution}# Tier {tier}.", tier)

    file = book / "projects/my_add.py"
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            notes = list(pool.map(keep, [3, 1, 2, 1]))
            assert "could not" not in "".join(notes)
            assert kept.load(file).body.endswith("# Tier 3.\n")
            file.unlink()
