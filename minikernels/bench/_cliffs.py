"""Finds the cliffs in series of cases whose work grows with their size."""

from dataclasses import replace
from itertools import pairwise

from ._results import Row

_NOISE = 1.05
_JUMP = 1.3


def with_notes(rows: list[Row]) -> list[Row]:
    """The rows, with a note on each that is a cliff beside the one before it."""
    noted = rows[:1]
    for before, row in pairwise(rows):
        is_same_series = before.details["series"] == row.details["series"]
        if is_same_series and (note := _cliff(before, row)):
            row = replace(row, details=row.details | {"note": note})
        noted.append(row)
    return noted


def _cliff(before: Row, row: Row) -> str | None:
    time = row.ours.device_ms / before.ours.device_ms
    work = row.details["size"] / before.details["size"]
    if time < 1 / _NOISE:
        return f"Cliff: {before.name} takes {1 / time:.2f} times as long as {row.name}."
    if time / work > _JUMP:
        return (
            f"Cliff: {row.name} takes {time / work:.2f} times as long for each unit as"
            f" {before.name}."
        )
    return None
