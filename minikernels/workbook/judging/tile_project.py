"""A project whose answer is a program in the tile language."""

from dataclasses import dataclass, field
from typing import ClassVar

from ...npu.tiles import PipeType
from ...npu.tiles.program import Program, Trace
from .inputs import Sizes
from .project import SLOWEST, Project
from .tile_exercise import IMPORTS, program_in, traced, tried


@dataclass(kw_only=True)
class TileProject(Project):
    """Tiers 2 and 3 are judged at the `budget_sizes`: the first by `most_transfers`,
    which caps the loads and stores, and the second by the cycles."""

    budget_sizes: Sizes = field(repr=False)
    most_transfers: int
    imports: ClassVar[str] = IMPORTS

    def _function(self, source: str) -> Program:
        return program_in(source, self.name)

    def _check_results(self, function: Program) -> str:
        return f"right on {tried(function, self.inputs)}, with no hazard."

    def _check_traffic(self, function: Program) -> tuple[str | None, None]:
        instructions = self._trace_of(function).instructions
        transfers = sum(each.pipe is not PipeType.V for each in instructions)
        if transfers <= self.most_transfers:
            return None, None
        shape = " × ".join(map(str, self.budget_sizes.values()))
        return (
            f"for {shape}, it makes {transfers:,} loads and stores, and the budget is"
            f" {self.most_transfers:,}."
        ), None

    def _check_time(self, function: Program) -> tuple[bool, list[str]]:
        theirs = self._trace_of(function)
        ours = self._trace_of(self._function(self.solution))
        ratio = theirs.cycles / ours.cycles
        beside = f"That is {ratio:.2f} times the book's {ours.cycles:,} cycles."
        return ratio <= SLOWEST, [f"  {theirs}", f"  {beside}"]

    def _trace_of(self, program: Program) -> Trace:
        trace, _ = traced(program, self.inputs.at(self.budget_sizes))
        return trace
