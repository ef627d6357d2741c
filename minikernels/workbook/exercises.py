"""The book's exercises.

`exercises.ALL[name].check(source)` gives a verdict on an answer. `exercises.PROJECTS`
has, by name, those of them that start from an empty cell and are judged in tiers.

They are written in the installed book's folder `exercises`. Each module there whose
name has no leading underscore is searched, when `ALL` is first used.
"""

from functools import cache
from typing import Any

from .book import NOTEBOOKS, members
from .judging.case import UNWRITTEN, Case
from .judging.exercise import Exercise, Verdict, edited
from .judging.inputs import BLOCK, Inputs, OneOf, Size
from .judging.kernel_exercise import KernelExercise, LauncherExercise, Trial
from .judging.kernel_project import KernelProject
from .judging.program_exercise import ProgramExercise
from .judging.project import Project
from .judging.rules import (
    coalesced,
    no_bank_conflict,
    no_conflict_in_loads,
    no_warning,
    through_shared_memory,
)
from .judging.speed import Section
from .judging.tiles import TileExercise, TileProject, tile_case
from .judging.values import LOWEST, Draw, Floats

__all__ = [
    "BLOCK",
    "LOWEST",
    "UNWRITTEN",
    "Case",
    "Draw",
    "Exercise",
    "Floats",
    "Inputs",
    "KernelExercise",
    "KernelProject",
    "LauncherExercise",
    "OneOf",
    "ProgramExercise",
    "Project",
    "Section",
    "Size",
    "TileExercise",
    "TileProject",
    "Trial",
    "Verdict",
    "add",
    "coalesced",
    "edited",
    "no_bank_conflict",
    "no_conflict_in_loads",
    "no_warning",
    "through_shared_memory",
    "tile_case",
]

__path__ = [str(NOTEBOOKS / "exercises")]


@cache
def _all() -> dict[str, Exercise]:
    return members(__name__, Exercise)


def add(exercise: Exercise) -> None:
    """Makes an exercise of your own known to `%%exercise`.

    It replaces one of the same name.
    """
    if not isinstance(exercise, Exercise):
        raise TypeError(f"exercise must be an Exercise, not {type(exercise).__name__}")
    # The magic folds the case of what a reader types.
    if exercise.name.lower().split() != [exercise.name]:
        raise ValueError(
            f"an exercise's name must be one word in lower case, not {exercise.name!r}"
        )
    _all()[exercise.name] = exercise


def __getattr__(name: str) -> Any:
    if name == "ALL":
        return _all()
    if name == "PROJECTS":
        return {name: it for name, it in _all().items() if isinstance(it, Project)}
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
