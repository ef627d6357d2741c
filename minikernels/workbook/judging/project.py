"""What every project has: an empty cell, and three tiers to climb."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from anycuda.source.unit import tidy

from ...xray import Report
from .exercise import Exercise, Verdict
from .explaining import Wrong
from .filters import with_filters
from .inputs import Inputs

TOP_TIER = 3
SLOWEST = 1.5  # The top tier takes at most this many times as long as the solution.


@dataclass(kw_only=True)
class Project(Exercise):
    """A whole function, which has the project's name, written from a specification.

    Tier 1 is right, tier 2 is also within a budget of traffic, and tier 3 is also fast.
    `hints` help with the first, `traffic_hints` with the second and `speed_hints` with
    the third. `operation` names the model's operation that the function can do, if any.
    """

    starter: str = field(default="# Your answer here.", repr=False)
    inputs: Inputs[Any] = field(repr=False)
    chapter: str  # The notebook that sets it.
    operation: str | None = None
    traffic_hints: Sequence[str] = field(repr=False)
    speed_hints: Sequence[str] = field(repr=False)
    language: ClassVar[str] = "python"
    imports: ClassVar[str]  # What an answer may use without importing it.

    def function(self, source: str) -> Callable[..., Any]:
        """The function that an answer defines. `ValueError` says why there is none."""
        function = self._function(tidy(source))
        return with_filters(function) if self.operation == "sample" else function

    def hints_for(self, verdict: Verdict) -> Sequence[str]:
        by_tier = self.hints, self.traffic_hints, self.speed_hints, ()
        return by_tier[verdict.tier or 0]

    def judge(self, source: str) -> Verdict:
        try:
            function = self._function(source)
        except ValueError as error:
            return Verdict(False, str(error), tier=0)
        try:
            right = f"Tier 1: {self._check_results(function)}"
            over_budget, report = self._check_traffic(function)
            if over_budget:
                return Verdict(True, f"{right}\nFor tier 2: {over_budget}", report, 1)
            is_fast, times = self._check_time(function)
        except Wrong as wrong:
            return Verdict(False, str(wrong), wrong.report, tier=0)
        lines = [right, "Tier 2: within its budget of traffic."]
        if is_fast:
            lines.append(f"Tier 3: within {SLOWEST} times the book's time.")
        else:
            lines.append(f"For tier 3: take at most {SLOWEST} times the book's time.")
        return Verdict(True, "\n".join(lines + times), tier=3 if is_fast else 2)

    # Each of the checks raises `Wrong` if it sees a wrong result.

    @abstractmethod
    def _function(self, source: str) -> Callable[..., Any]: ...

    @abstractmethod
    def _check_results(self, function: Any) -> str:
        """What it was right on."""

    @abstractmethod
    def _check_traffic(self, function: Any) -> tuple[str | None, Report | None]:
        """What is over the budget, if anything is, and the X-ray that shows it."""

    @abstractmethod
    def _check_time(self, function: Any) -> tuple[bool, list[str]]:
        """Whether it is fast enough, and its times in words."""
