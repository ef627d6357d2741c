"""distilgpt2's next-token logits for a few prompts, from tools/record_logits.py."""

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from minikernels.workbook.cells.tables import Table

FILE = Path(__file__).parents[1] / "data" / "logits.npz"
END_OF_TEXT = 50_256


@dataclass(frozen=True)
class Prompt:
    """`logits` is [1, vocabulary], and `history`, the prompt's ids, is [1, length]."""

    text: str
    logits: np.ndarray = field(repr=False)
    history: np.ndarray = field(repr=False)


@cache
def _recorded() -> tuple[np.ndarray, dict[str, Any]]:
    with np.load(FILE) as file:
        return file["logits"], json.loads(file["about"].item())


def names() -> list[str]:
    return list(_recorded()[1]["prompts"])


def load(name: str) -> Prompt:
    """A prompt, with arrays of its own that are safe to change."""
    logits, about = _recorded()
    if name not in names():
        raise ValueError(f"name must be one of {', '.join(names())}, not {name!r}")
    prompt = about["prompts"][name]
    row = names().index(name)
    history = np.array([prompt["ids"]], np.int32)
    return Prompt(prompt["text"], logits[row : row + 1].copy(), history)


def text_of(token: int) -> str:
    tokens = _recorded()[1]["tokens"]
    if not 0 <= token < len(tokens):
        raise ValueError(
            f"token must be an id from 0 to {len(tokens) - 1:,}, not {token}"
        )
    return tokens[token]


def label(token: int) -> str:
    """A token's text in quotes, so that its spaces show."""
    return repr(text_of(token))


def best(values: np.ndarray, count: int) -> np.ndarray:
    """The ids with the `count` largest values, best first.

    Of equals, the lowest id comes first.
    """
    values = np.ravel(values)
    candidates = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return candidates[np.argsort(-values[candidates], kind="stable")][:count]


def top(count: int = 5, **columns: np.ndarray) -> Table:
    """A table of the tokens that lead in the first column.

    Each column has a value for every token.
    """
    values = [np.ravel(column) for column in columns.values()]
    rows = [
        [token, label(token), *(f"{each[token]:.3f}" for each in values)]
        for token in best(values[0], count)
    ]
    return Table(["id", "token", *(name.replace("_", " ") for name in columns)], rows)
