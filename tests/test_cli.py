import json
import os

import nbformat
import pytest

from minikernels import cli
from minikernels.workbook import exercises, handout

CHAPTER = "00_first_kernel.ipynb"


def test_doctor_launches_a_kernel_and_names_the_device(capsys):
    assert cli.main(["doctor"]) == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("Device", "Why", "gave the right result", "found the race"))


def test_a_bad_device_is_named_without_a_traceback(capsys, monkeypatch):
    monkeypatch.setenv("MINIKERNELS_DEVICE", "tpu")
    assert cli.main(["doctor"]) == 1
    assert "MINIKERNELS_DEVICE must be cpu or gpu" in capsys.readouterr().err


def test_lab_never_overwrites_and_restores_what_is_missing(tmp_path):
    folder = tmp_path / "my book"
    assert cli.main(["lab", str(folder), "--copy-only"]) == 0
    assert {path.name for path in folder.iterdir()} == {path.name for path in handout.NOTEBOOKS.glob("*.ipynb")}
    (folder / CHAPTER).write_text("my edits")
    (folder / "03_temperature.ipynb").unlink()
    assert cli.main(["lab", str(folder), "--copy-only"]) == 0
    assert (folder / CHAPTER).read_text() == "my edits"
    assert "Solution</summary>" in (folder / "03_temperature.ipynb").read_text("utf-8")


@pytest.mark.skipif(os.name == "nt", reason="Windows starts Jupyter as a child")
def test_lab_hands_other_options_to_jupyter(tmp_path, monkeypatch):
    started = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "execv", lambda _, command: started.append((os.getcwd(), command[-3:])))
    cli.main(["lab", "--no-browser", "--port", "8899"])
    assert started == [(str(tmp_path / "minikernels-book"), ["--no-browser", "--port", "8899"])]


def test_a_copy_without_solutions(tmp_path, capsys):
    assert cli.main(["lab", str(tmp_path / "class"), "--no-solutions", "--copy-only"]) == 0
    (tmp_path / "class" / CHAPTER).unlink()
    assert cli.main(["lab", str(tmp_path / "class"), "--copy-only"]) == 0
    text = "".join(path.read_text("utf-8") for path in (tmp_path / "class").glob("*.ipynb"))
    assert "Hint 1</summary>" in text
    assert "Solution</summary>" not in text
    cli.main(["lab", str(tmp_path / "mine"), "--copy-only"])
    assert cli.main(["lab", str(tmp_path / "mine"), "--no-solutions", "--copy-only"]) == 1
    assert "already has notebooks with solutions" in capsys.readouterr().err


def hand_in(path, **answers):
    cells = [nbformat.v4.new_code_cell("raise SystemExit('only exercise cells are run')")]
    cells += [nbformat.v4.new_code_cell(f"%%exercise {name}\n{source}") for name, source in answers.items()]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    return path


def test_check_grades_a_class_whatever_one_student_hands_in(tmp_path, capsys):
    right = {name: exercises.ALL[name].solution for name in ("add_bias", "relu", "shift_rows")}
    for name, source in right.items():  # Compiles now, so that the short timeout below is ample.
        exercises.ALL[name].check("\n" + source)
    (tmp_path / "a.ipynb").write_text('{"cells": [')
    hand_in(tmp_path / "b.ipynb", launch_shape="print('noise')\nwhile True: pass")
    hand_in(tmp_path / "c.ipynb", launch_shape="import os; os._exit(3)", unknown="")
    hand_in(tmp_path / "d.ipynb", add_bias=right["add_bias"])
    saved_on_windows = hand_in(tmp_path / "e.IPYNB", **right)
    saved_on_windows.write_bytes(b"\xef\xbb\xbf" + saved_on_windows.read_bytes().replace(b"\\n", b"\\r\\n"))

    assert cli.main(["check", str(tmp_path), str(tmp_path / "absent.ipynb"), "--json", "--timeout", "10"]) == 1
    broken, endless, fatal, partial, whole, absent = json.loads(capsys.readouterr().out)
    assert "not a whole Jupyter notebook" in broken["error"]
    assert "absent.ipynb" in absent["error"]
    assert "no verdict within 10 seconds" in endless["marks"][0]["message"]
    assert "ended the process" in fatal["marks"][0]["message"]
    assert "no exercise of this name" in fatal["marks"][1]["message"]
    assert [mark["passed"] for mark in partial["marks"]] == [True, False, False]
    assert [mark["passed"] for mark in whole["marks"]] == [True, True, True]


def test_the_manuals_exercise_can_be_set_and_graded(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(exercises, "_all", lambda known=dict(exercises.ALL): known)
    manual = (handout.NOTEBOOKS.parent / "docs" / "authoring.md").read_text("utf-8")
    code = manual.split("## An exercise")[1].split("```python")[1].split("```")[0]
    (tmp_path / "mine.py").write_text(code, "utf-8")
    answer = hand_in(tmp_path / "student.ipynb", negate=code.split('"""')[1])
    assert cli.main(["check", str(answer), "--exercises", str(tmp_path / "mine.py")]) == 0
    assert "1 of 1" in capsys.readouterr().out
