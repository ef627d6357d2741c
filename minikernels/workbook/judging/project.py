"""What every project has: an empty cell, and tiers to climb."""

import textwrap
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from anycuda.source.unit import tidy

from ...xray import Report
from .case import Function
from .exercise import Exercise, Verdict
from .explaining import Wrong
from .inputs import Inputs, Sizes
from .progress import bar_of_tiers

SLOWEST = 1.5  # Tier 3 takes at most this many times as long as the solution,
SLOWEST_IF_TUNED = 1.25  # and tier 4 as the tuned solution.


@dataclass(kw_only=True)
class Project(Exercise):
    """A whole function, which has the project's name, written from a specification.

    Tier 1 is right, tier 2 is also within a budget of traffic, and tier 3 is also fast.
    `hints` help with the first, `traffic_hints` with the second and `speed_hints` with
    the third. `operation` names the model's operation that the function can do, if any.
    `adapter` wraps the function, if it does only a part of that operation.

    A project with a `tuned_solution` has a fourth tier, which is to be nearly as fast
    as that. `tuning_hints` help with it.
    """

    starter: str = field(default="# Your answer here.", repr=False)
    inputs: Inputs[Any] = field(repr=False)
    chapter: str  # The notebook that sets it.
    operation: str | None = None
    dtype: str = "float32"  # The type of the floats that the function takes.
    adapter: Callable[[Function], Function] | None = field(default=None, repr=False)
    traffic_hints: Sequence[str] = field(repr=False)
    speed_hints: Sequence[str] = field(repr=False)
    tuned_solution: str | None = field(default=None, repr=False)
    tuning_hints: Sequence[str] = field(default=(), repr=False)
    language: ClassVar[str] = "python"
    tier_if_wrong: ClassVar[int] = 0
    imports: ClassVar[str]  # What an answer may use without importing it.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tuned_solution:
            self.tuned_solution = (
                textwrap.dedent(self.tuned_solution).strip("\n") + "\n"
            )

    @property
    def hints_by_tier(self) -> list[Sequence[str]]:
        """The hints that help to reach tier 1, tier 2 and so on."""
        hints = [self.hints, self.traffic_hints, self.speed_hints]
        return [*hints, self.tuning_hints] if self.tuned_solution else hints

    @property
    def top_tier(self) -> int:
        return len(self.hints_by_tier)

    def hints_for(self, verdict: Verdict) -> Sequence[str]:
        tier = verdict.tier or 0
        return self.hints_by_tier[tier] if tier < self.top_tier else ()

    def solution_for(self, verdict: Verdict) -> str:
        if self.tuned_solution and (verdict.tier or 0) >= 3:
            return self.tuned_solution
        return self.solution

    def function(self, source: str) -> Function:
        """The function that an answer defines. `ValueError` says why there is none."""
        try:
            function = self.load(tidy(source))
        except Wrong as wrong:
            raise ValueError(str(wrong)) from None
        return self.adapter(function) if self.adapter else function

    def judge(self, source: str) -> Verdict:
        lines = []
        with bar_of_tiers(self.name, self.top_tier) as bar:
            for tier, verdict in enumerate(self.tiers(source), 1):
                if not verdict.passed:
                    lines.append(f"For tier {tier}: {verdict.message}")
                    return Verdict(True, "\n".join(lines), verdict.report, tier - 1)
                lines.append(f"Tier {tier}: {verdict.message}")
                bar.update()
        return Verdict(True, "\n".join(lines), tier=self.top_tier)

    @abstractmethod
    def load(self, source: str) -> Function:
        """Runs an answer and gives its function, or raises `Wrong`."""

    @abstractmethod
    def tiers(self, source: str) -> Iterator[Verdict]:
        """Yields a verdict for each tier in turn. None is asked for after a failure.

        A wrong result up to tier 3 raises `Wrong`, so the first verdict always passes.
        """


def traffic_verdict(
    over: str | None, sizes: Sizes, report: Report | None = None
) -> Verdict:
    """The verdict for tier 2. `over` says what is over the budget, if anything is."""
    if over:
        return Verdict(False, f"with {in_words(sizes)}, it takes {over}", report)
    return Verdict(True, "within its budget of traffic.")


def time_verdict(
    is_fast: bool, times: Sequence[str], goal: str = f"{SLOWEST} times the book's time."
) -> Verdict:
    """The verdict for tier 3 or 4, with lines that give the times."""
    first_line = f"{'within' if is_fast else 'take at most'} {goal}"
    return Verdict(is_fast, "\n".join([first_line, *times]))


def in_words(sizes: Sizes) -> str:
    return ", ".join(f"{name} = {size}" for name, size in sizes.items())
