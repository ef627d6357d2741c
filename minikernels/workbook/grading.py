"""`minikernels check`: grades the exercise cells of a class's notebooks."""

import json
import multiprocessing
import os
import re
import runpy
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path

from . import exercises, handout
from .exercises import Exercise
from .tables import Table

_MAGIC = re.compile(r"\s*%%exercise[ \t]+(\S+)[^\n]*(.*)", re.S)


@dataclass(frozen=True)
class Mark:
    exercise: str
    passed: bool
    message: str


@dataclass(frozen=True)
class Grade:
    """`error` says why the notebook could not be read, if it could not."""

    notebook: str
    error: str | None = None
    marks: list[Mark] = field(default_factory=list)


def answers_in(path: Path) -> dict[str, str]:
    """Each exercise's answer. Of two cells for one exercise, the last counts."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
        sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"this is not a whole Jupyter notebook ({type(error).__name__}: {error})") from None
    # An answer starts with the magic's own line break, so its line numbers are those of the cell.
    return {found[1].lower(): found[2] for found in map(_MAGIC.match, sources) if found}


@cache
def _chapters() -> list[list[str]]:
    return [list(answers_in(path)) for path in sorted(handout.NOTEBOOKS.glob("*.ipynb"))]


def _add_exercises(file: Path | None) -> None:
    try:
        values = list(runpy.run_path(str(file)).values()) if file else []
    except Exception as error:
        raise ValueError(f"{file} could not be run ({type(error).__name__}: {error})") from None
    for value in values:
        if isinstance(value, Exercise):
            exercises.add(value)


def _serve(connection: Connection, file: Path | None) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # What an answer prints must not get into the report.
    os.environ["MINIKERNELS_DEVICE"] = "cpu"  # The same marks on every teacher's machine.
    _add_exercises(file)
    while True:
        name, source = connection.recv()
        verdict = exercises.ALL[name].check(source)
        connection.send((verdict.passed, verdict.message))


class Marker:
    """Checks answers in another process, which is replaced when one hangs it or takes it down."""

    def __init__(self, file: Path | None, timeout: float) -> None:
        self._file, self._timeout = file, timeout
        self._process: multiprocessing.process.BaseProcess | None = None

    def mark(self, name: str, source: str) -> Mark:
        if name not in exercises.ALL:
            return Mark(name, False, "There is no exercise of this name.")
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._connection, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, self._file), daemon=True)
            with theirs:
                self._process.start()
        try:
            self._connection.send((name, source))
            if self._connection.poll(self._timeout):
                return Mark(name, *self._connection.recv())
            problem = f"There was no verdict within {self._timeout:g} seconds."
        except (EOFError, OSError):
            problem = "The answer ended the process that was checking it."
        self.close()
        return Mark(name, False, problem)

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._process = None


def grade(path: Path, marker: Marker) -> Grade:
    try:
        answers = answers_in(path)
    except (OSError, ValueError) as error:
        return Grade(str(path), str(error))
    marks = [marker.mark(name, source) for name, source in answers.items()]
    # Deleting a hard exercise must not turn 3 of 4 into 3 of 3.
    set_with_them = [name for chapter in _chapters() if answers.keys() & chapter for name in chapter]
    missing = [Mark(name, False, "The notebook has no cell for it.") for name in set_with_them if name not in answers]
    return Grade(str(path), None, marks + missing)


def _row(result: Grade) -> list[str]:
    if result.error:
        return [result.notebook, "-", f"cannot be read: {result.error}"]
    failed = [mark.exercise for mark in result.marks if not mark.passed]
    row = [result.notebook, f"{len(result.marks) - len(failed)} of {len(result.marks)}", ", ".join(failed)]
    return [cell if cell.isprintable() else ascii(cell) for cell in row]


def main(paths: Sequence[Path], as_json: bool = False, file: Path | None = None, timeout: float = 30) -> int:
    """Prints the grades, and returns 1 if a notebook could not be read. A folder stands for the notebooks in it."""
    if not 0 < timeout <= 86_400:
        raise ValueError(f"--timeout must be above 0 and at most 86400 seconds, not {timeout:g}")
    _add_exercises(file)
    notebooks = []
    for path in paths:
        inside = [each for each in sorted(path.rglob("*")) if each.suffix.lower() == ".ipynb"] if path.is_dir() else []
        notebooks += [each for each in inside if ".ipynb_checkpoints" not in each.parts] or [path]
    marker, grades = Marker(file, timeout), []
    try:
        for number, path in enumerate(notebooks, 1):
            print(f"Checking {number} of {len(notebooks)}: {str(path)!r}", file=sys.stderr, flush=True)
            grades.append(grade(path, marker))
    finally:
        marker.close()
    table = Table(["notebook", "passed", "not passed"], map(_row, grades))
    print(json.dumps([asdict(each) for each in grades], indent=1) if as_json else table)
    return int(any(each.error for each in grades))
