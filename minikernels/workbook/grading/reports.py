"""Prints a class's grades as a table, as JSON or as CSV."""

import csv
import json
import sys
from dataclasses import asdict, dataclass, field

from .. import exercises
from ..cells.tables import Table
from .marker import Mark


@dataclass(frozen=True)
class Grade:
    """The marks of one file, `notebook`. `error` says why it cannot be read."""

    notebook: str
    error: str | None = None
    marks: list[Mark] = field(default_factory=list)


def _row(result: Grade) -> list[str]:
    passed = 0
    total = 0
    failed = []
    tiers = []
    for mark in result.marks:
        name = mark.exercise
        # A mistyped name is shown, but it does not change what the mark is out of.
        if name not in exercises.ALL:
            failed.append(f"{name} (no such exercise)")
        elif name in exercises.PROJECTS:
            tiers.append(
                f"{name} {'(timed out)' if mark.timed_out else mark.tier or 0}"
            )
        else:
            total += 1
            if mark.passed:
                passed += 1
            else:
                failed.append(f"{name} (timed out)" if mark.timed_out else name)
    score = f"{passed} of {total}"
    if result.error:
        row = [result.notebook, "-", f"cannot be read: {result.error}", ""]
    elif result.marks:
        row = [result.notebook, score, ", ".join(failed), ", ".join(tiers)]
    else:
        row = [result.notebook, score, "it has no %%exercise cell", ""]
    return [cell if cell.isprintable() else ascii(cell) for cell in row]


def print_table(grades: list[Grade]) -> None:
    header = ["notebook", "passed", "not passed", "projects' tiers"]
    rows = [_row(each) for each in grades]
    if any(row[-1] for row in rows):
        print(Table(header, rows))
    else:
        print(Table(header[:-1], [row[:-1] for row in rows]))


def print_csv(grades: list[Grade]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["notebook", "exercise", "result", "tier", "message"])
    for each in grades:
        notebook = _as_text(each.notebook)
        if each.error:
            writer.writerow([notebook, "", "cannot be read", "", _as_text(each.error)])
        elif not each.marks:
            writer.writerow([notebook, "", "no exercise cell", "", ""])
        for mark in each.marks:
            result = "passed" if mark.passed else "not passed"
            if mark.timed_out:
                result = "timed out"
            name = _as_text(mark.exercise)
            writer.writerow([notebook, name, result, mark.tier, _as_text(mark.message)])


def _as_text(text: str) -> str:
    """The text on one line, quoted if a spreadsheet would run it as a formula."""
    line = " ".join(text.splitlines())
    return f"'{line}" if line.lstrip().startswith(("=", "+", "-", "@")) else line


def print_json(grades: list[Grade]) -> None:
    print(json.dumps([asdict(each) for each in grades], indent=1))
