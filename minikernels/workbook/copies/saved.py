"""A notebook as it is saved: its cells, and the answers among them."""

import json
import re
import textwrap
from pathlib import Path
from typing import Any

from anycuda.source.unit import tidy

from ..files import replace_file

Notebook = dict[str, Any]
Cell = dict[str, Any]

_MAGIC = re.compile(r"^[ \t]*%%exercise[ \t]+(\S+).*", re.M)
_COMMENT = ("#", "//")
# These magics run the rest of their cell, so an answer below one is still judged.
_WRAPPERS = ("%%time", "%%capture", "%%prun")


def read(path: Path) -> Notebook:
    """Reads a notebook. Each cell's source is one string, and it has metadata."""
    try:
        notebook = json.loads(path.read_bytes())
        for cell in notebook["cells"]:
            cell["source"] = "".join(cell["source"])
            if not isinstance(cell["cell_type"], str):
                raise TypeError("a cell has no type")
            cell["metadata"] = dict(cell.get("metadata") or {})
        notebook["metadata"] = dict(notebook.get("metadata") or {})
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(
            f"this is not a whole Jupyter notebook ({type(error).__name__}: {error})"
        ) from None
    return notebook


def write(notebook: Notebook, path: Path) -> None:
    replace_file(path, json.dumps(notebook, indent=1) + "\n")


def answer_in(cell: Cell) -> tuple[str, str] | None:
    """The exercise's name and the answer, if this is an `%%exercise` cell."""
    source = tidy(cell["source"])
    magic = _MAGIC.search(source)
    if cell["cell_type"] != "code" or not magic:
        return None
    above = [line.strip() for line in source[: magic.start()].split("\n")]
    if not all(line.startswith(_COMMENT + _WRAPPERS) for line in above if line):
        return None
    # IPython also takes off an indent that the magic shares with the answer.
    _, _, answer = textwrap.dedent(source[magic.start() :]).partition("\n")
    # Blank lines keep the answer's line numbers those of the cell.
    lines_above = 1 + source.count("\n", 0, magic.start())
    return magic[1].lower(), "\n" * lines_above + answer


def magic_first(lines: list[str]) -> list[str]:
    """An IPython input transformer that reads an answer as `check` does.

    Without it, IPython refuses a cell with a comment above its magic, and does not
    count blank lines there in the line numbers.
    """
    found = answer_in({"cell_type": "code", "source": "".join(lines)})
    if not found or any(line.lstrip().startswith(_WRAPPERS) for line in lines):
        return lines
    name, answer = found
    return f"%%exercise {name}{answer}".splitlines(keepends=True)


def answers_of(notebook: Notebook) -> dict[str, str]:
    """Each exercise's answer. Of two cells for one exercise, the last counts."""
    found = [answer_in(cell) for cell in notebook["cells"]]
    return dict(pair for pair in found if pair)


def answers_in(path: Path) -> dict[str, str]:
    return answers_of(read(path))
