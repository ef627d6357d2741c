"""The exercise and the project whose answers are programs in the tile language."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

import numpy as np

from ...npu.tiles import PipeType
from ...npu.tiles.program import Program, Trace
from ...runtime import use
from .case import UNWRITTEN, Case
from .exercise import Exercise, Verdict
from .explaining import Wrong, right_but
from .inputs import Inputs, Sizes
from .judge import Judge
from .project import SLOWEST, Project, time_verdict, traffic_verdict
from .python_answers import IMPORTS, defined_in, running_an_answer
from .rules import over_budget

_IMPORTS = f"{IMPORTS}from minikernels.npu import tiles as pl\n"


def tile_case(out: np.ndarray, **inputs: np.ndarray) -> Case:
    """A call of a tile program, which gets the `inputs` and then an output to fill."""
    return Case({**inputs, "out": UNWRITTEN}, outputs={"out": out}, atol=1e-6)


@dataclass(kw_only=True)
class TileExercise(Exercise):
    """An exercise whose answer is a tile program of the same name. It may use `pl`.

    `by_hand` forbids `auto_mutex`. `most_cycles` caps its time at the `budget_sizes`.
    """

    inputs: Inputs[Case] = field(repr=False)
    budget_sizes: Sizes = field(default_factory=dict, repr=False)
    most_cycles: int = 0
    by_hand: bool = False
    language: ClassVar[str] = "python"

    def judge(self, source: str) -> Verdict:
        program = _program_in(source, self.name)
        if self.by_hand and program.auto_mutex:
            raise Wrong("Leave auto_mutex off: this one is to be ordered by hand.")
        message = f"Right on {_tried(program, self.inputs)}, with no hazard"
        if self.most_cycles:
            trace = _trace_on(program, self.inputs.at(self.budget_sizes))
            if over := over_budget("cycles", trace.cycles, self.most_cycles):
                raise right_but(f"it takes {over}.\n{trace}")
            message += ", and within its budget"
        return Verdict(True, f"{message}.")


@dataclass(kw_only=True)
class TileProject(Project):
    """A project whose answer is a tile program.

    At the `budget_sizes`, tier 2 allows `most_transfers` loads and stores, and tier 3
    goes by the modelled cycles.
    """

    budget_sizes: Sizes = field(repr=False)
    most_transfers: int
    imports: ClassVar[str] = _IMPORTS

    def load(self, source: str) -> Program:
        return _program_in(source, self.name)

    def tiers(self, source: str) -> Iterator[Verdict]:
        program = self.load(source)
        yield Verdict(True, f"right on {_tried(program, self.inputs)}, with no hazard.")

        case = self.inputs.at(self.budget_sizes)
        theirs = _trace_on(program, case)
        transfers = sum(each.pipe is not PipeType.V for each in theirs.instructions)
        over = over_budget("loads and stores", transfers, self.most_transfers)
        yield traffic_verdict(over and f"{over}.", self.budget_sizes)

        ours = _trace_on(self.load(self.solution), case)
        ratio = theirs.cycles / ours.cycles
        beside = f"That is {ratio:.2f} times the book's {ours.cycles:,} cycles."
        yield time_verdict(ratio <= SLOWEST, [f"  {theirs}", f"  {beside}"])


def _program_in(source: str, name: str) -> Program:
    program = defined_in(source, name, _IMPORTS)
    if not isinstance(program, Program):
        raise Wrong(
            f"The answer must define a function named {name}, marked with @pl.jit."
        )
    return program


def _tried(program: Program, inputs: Inputs[Case]) -> str:
    """Says how many inputs the program was right on, or raises `Wrong`."""
    run = partial(_run, program)
    judge = Judge[Case](lambda case: case.check(run, _on_host(case)), patience=None)
    judge.try_inputs(inputs)
    return judge.tried


def _on_host(case: Case) -> dict[str, np.ndarray]:
    """A case's arrays. Inputs are read-only, so a store to one names its line."""
    with use("cpu"):
        arrays = case.on_device()
    for name, array in arrays.items():
        array.flags.writeable = name in case.outputs
    return arrays


def _trace(program: Program, *arrays: np.ndarray) -> Trace:
    with running_an_answer():
        return program.trace(*arrays)


def _trace_on(program: Program, case: Case) -> Trace:
    return _trace(program, *_on_host(case).values())


def _run(program: Program, *arrays: np.ndarray) -> None:
    trace = _trace(program, *arrays)
    if trace.hazards:
        raise Wrong(f"A hazard: {trace.hazards[0]}.")
    trace.run()
