"""The file in which a project that has passed is kept.

Its first line gives its format, the tier that it reached, a checksum of the rest as it
was then, and the judge that gave the tier. So a file that has been edited since is
known, and so is a tier that a less strict judge gave.
"""

import ast
import os
import re
from dataclasses import dataclass
from pathlib import Path

from anycuda.source.unit import read, tidy

from ..exercises import Project
from ..files import replace_file, text_hash

_FORMAT = 1
# Raise this when a release can give a kept answer a lower tier. Judge 1 is not written.
JUDGE = 2
_HEADER = re.compile(
    r"# minikernels project, format (?P<format>\d+)"
    r"(?:, tier (?P<tier>\d), sum (?P<sum>\w+)(?:, judge (?P<judge>\d+))?)?"
)
_WITH_FILTERS = """
# The book's stages do the filters and penalties, and the function above draws.
from minikernels.workbook.projects import with_filters

{name} = with_filters({name})
"""


@dataclass(frozen=True)
class Kept:
    """A kept file. `tier` is None if it is not as it was when it passed."""

    source: str
    body: str  # All but its first line.
    tier: int | None = None
    judge: int = JUDGE

    def holds(self, project: Project, answer: str) -> bool:
        """Whether this is the file that keeping the answer would write."""
        ours = finished(project, self.body)
        return _checksum(ours) == _checksum(body_of(project, answer))


def _checksum(body: str) -> str:
    return text_hash(body, 12)


def load(file: Path) -> Kept | None:
    """Reads the file, if it is there. `ValueError` says why it cannot be used."""
    if not os.path.lexists(file):
        return None
    try:
        return parse(read(file), file)
    except OSError as error:
        raise ValueError(f"{file} cannot be read: {error.strerror}") from None


def parse(text: str, file: Path) -> Kept:
    first_line, _, body = text.partition("\n")
    header = _HEADER.match(first_line)
    if header and int(header["format"]) > _FORMAT:
        raise ValueError(
            f"{file} has format {header['format']}, and this minikernels reads format"
            f" {_FORMAT}; upgrade the package"
        )
    source = _future_first(text)
    if header and header["sum"] == _checksum(body):
        return Kept(source, body, int(header["tier"]), int(header["judge"] or 1))
    return Kept(source, body)


def body_of(project: Project, answer: str) -> str:
    """An answer as a module that any program can import."""
    return finished(project, f"{project.imports}\n{tidy(answer).strip()}\n")


def finished(project: Project, body: str) -> str:
    """An answer and its imports, with what else it needs in order to be imported."""
    ending = _WITH_FILTERS.format(name=project.name)
    if project.operation == "sample" and ending.strip() not in body:
        body = f"{body.rstrip()}\n\n{ending}"
    return _future_first(body)


def _future_first(source: str) -> str:
    """Moves `from __future__` imports to the top, where Python needs them."""
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError):  # Running it will say why.
        return source
    moved: set[int] = set()
    for each in statements:
        if isinstance(each, ast.ImportFrom) and each.module == "__future__":
            moved.update(range(each.lineno - 1, each.end_lineno or each.lineno))
    lines = source.split("\n")
    first = [line for number, line in enumerate(lines) if number in moved]
    rest = [line for number, line in enumerate(lines) if number not in moved]
    return "\n".join(first + rest)


def save(file: Path, body: str, tier: int) -> None:
    header = f"# minikernels project, format {_FORMAT}, tier {tier}"
    replace_file(file, f"{header}, sum {_checksum(body)}, judge {JUDGE}\n{body}")
