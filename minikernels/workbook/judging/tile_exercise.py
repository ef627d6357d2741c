"""An exercise whose answer is a program in the tile language."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

import numpy as np

from ...npu.tiles.program import Program, Trace
from . import python_answers as _python
from .exercise import Exercise, Verdict
from .explaining import Wrong, first_difference
from .inputs import Inputs, Sizes
from .judge import Judge
from .python_answers import explained, limited, names_in

IMPORTS = f"{_python.IMPORTS}from minikernels.npu import tiles as pl\n"


@dataclass(frozen=True)
class TileTrial:
    """A program gets the `inputs`, and then an output to fill with `expected`."""

    inputs: Mapping[str, np.ndarray]
    expected: np.ndarray
    if_wrong: str = ""

    def __str__(self) -> str:
        return "\n".join(
            f"  {name} is {list(array.shape)} of {array.dtype}"
            for name, array in self.inputs.items()
        )


@dataclass(kw_only=True)
class TileExercise(Exercise):
    """The answer defines a program with the exercise's name, and may use `pl`.

    `by_hand` forbids `auto_mutex`. `most_cycles` caps its time at the `budget_sizes`.
    """

    inputs: Inputs[TileTrial] = field(repr=False)
    budget_sizes: Sizes = field(default_factory=dict, repr=False)
    most_cycles: int = 0
    by_hand: bool = False
    language: ClassVar[str] = "python"

    def judge(self, source: str) -> Verdict:
        try:
            program = program_in(source, self.name)
        except ValueError as error:
            return Verdict(False, str(error))
        if self.by_hand and program.auto_mutex:
            advice = "Leave auto_mutex off: this one is to be ordered by hand."
            return Verdict(False, advice)

        try:
            praise = f"Right on {tried(program, self.inputs)}, with no hazard"
            if self.most_cycles:
                trace, _ = traced(program, self.inputs.at(self.budget_sizes))
                if trace.cycles > self.most_cycles:
                    budget = f"the budget is {self.most_cycles:,} cycles"
                    raise Wrong(f"The results are right, but {budget}.\n{trace}")
                praise += ", and within its budget"
        except Wrong as wrong:
            return Verdict(False, str(wrong))
        return Verdict(True, f"{praise}.")


def program_in(source: str, name: str) -> Program:
    try:
        program = names_in(source, IMPORTS).get(name)
    except (Exception, SystemExit) as error:
        raise ValueError(explained(error)) from None
    if not isinstance(program, Program):
        raise ValueError(
            f"The answer must define a function named {name}, marked with @pl.jit."
        )
    return program


def traced(program: Program, trial: TileTrial) -> tuple[Trace, np.ndarray]:
    """The program's trace, and the output that it would fill."""
    inputs = {name: array.copy() for name, array in trial.inputs.items()}
    for array in inputs.values():
        array.flags.writeable = False
    poison = np.nan if trial.expected.dtype.kind == "f" else -1
    out = np.full_like(trial.expected, poison)
    try:
        with limited():
            return program.trace(*inputs.values(), out), out
    except (Exception, SystemExit) as error:
        raise Wrong(explained(error)) from None


def tried(program: Program, inputs: Inputs[TileTrial]) -> str:
    """Says how many inputs the program was right on, or raises `Wrong`."""
    judge = Judge(partial(_check, program), patience=None)
    judge.try_inputs(inputs)
    return f"all {judge.count} inputs"


def _check(program: Program, trial: TileTrial) -> None:
    trace, out = traced(program, trial)
    if trace.hazards:
        raise Wrong(f"A hazard: {trace.hazards[0]}.")
    trace.run()
    if difference := first_difference("out", out, trial.expected, 1e-5, 1e-6):
        raise Wrong(difference)
