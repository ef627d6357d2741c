"""Compares an answer's speed with a solution's, and says what holds it back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from anycuda.xray.gpus import gpu_named
from anycuda.xray.views.estimate_picture import written_time

from ...drawing import counted
from ...runtime import Device, device
from ...xray import Estimate
from .case import Case, Function
from .inputs import Inputs, Sizes
from .judge import Judge
from .launches import Launch, estimates, estimates_of, times_on
from .progress import now_doing
from .project import in_words
from .witness import check_witnessed

_BLOCKS_ON_AN_SM = 32

Estimates = list[tuple[Launch, Estimate]]


class Section(NamedTuple):
    """A part of the book, such as `Section("01_inside_a_kernel", "Banks")`."""

    chapter: str
    heading: str

    def __str__(self) -> str:
        return f'"{self.heading}", in chapter {self.chapter.partition("_")[0]}'


@dataclass
class SpeedGoal:
    """To take at most `slowest` times as long as `solution`, at each of the `sizes`.

    `sections` says where the book teaches how to lift each of the estimate's limits.
    """

    solution: Function
    slowest: float
    inputs: Inputs[Case]
    sizes: Sequence[Sizes]
    sections: Mapping[str, Section] = field(default_factory=dict)

    def judge(self, function: Function) -> tuple[bool, list[str]]:
        """Whether the function meets the goal, and lines that give the times."""
        is_fast = True
        lines = []
        for sizes, ours in zip(self.sizes, self._our_times, strict=True):
            now_doing(f"estimating {in_words(sizes)}")
            found = estimated(function, self.inputs.at(sizes))
            theirs = total_time(found)
            beside = _beside(theirs, ours)
            lines.append(f"  {in_words(sizes)}: {beside}, estimated for an H100.")
            if theirs > self.slowest * ours:
                is_fast = False
                lines += [f"    {line}" for line in self._advice(found)]
        if device().kind == "gpu":
            lines += self.timed_on(device(), function)
        return is_fast, lines

    def timed_on(self, where: Device, function: Function) -> list[str]:
        """Times the answer beside the solution, and gives lines for the verdict.

        These times do not count towards the tier.
        """
        lines = []
        for sizes in self.sizes:
            now_doing(f"timing {in_words(sizes)}")
            totals = []
            for each in function, self.solution:
                with times_on(where) as times:
                    judge_of(each).run(self.inputs.at(sizes))
                totals.append(sum(times))
            timed = f"timed on this {where.name}"
            lines.append(f"  {in_words(sizes)}: {_beside(*totals)}, {timed}.")
        return lines

    @cached_property
    def _our_times(self) -> list[float]:
        times = []
        for sizes in self.sizes:
            now_doing(f"estimating the solution, with {in_words(sizes)}")
            times.append(estimated_time(self.solution, self.inputs.at(sizes)))
        return times

    def _advice(self, found: Estimates) -> list[str]:
        """What limits each launch, and what to read about the longest."""
        lines = [_limit_of(*each) for each in found]
        _, longest = max(found, key=lambda each: each[1].microseconds)
        if section := self.sections.get(longest.bound):
            lines.append(f"To lift {longest.name}'s limit, see {section}.")
        return lines


def judge_of(function: Function) -> Judge[Case]:
    return Judge(partial(check_witnessed, function))


def estimated(function: Function, case: Case) -> Estimates:
    """The estimate of each launch of a call. A wrong result raises `Wrong`."""
    with estimates() as found:
        judge_of(function).run(case)
    return found


def estimated_time(function: Function, case: Case, card: str = "H100") -> float:
    """The microseconds of a call that is known to be right."""
    found = estimates_of(lambda: function(*case.on_device().values()), card)
    return sum(estimate.microseconds for estimate in found)


def total_time(found: Estimates) -> float:
    return sum(estimate.microseconds for _, estimate in found)


def _limit_of(launch: Launch, estimate: Estimate) -> str:
    """Says what limits a launch's speed, by its estimate."""
    time = written_time(estimate.microseconds)
    said = f"{estimate.name} takes {time}, limited by {estimate.bound}"
    if estimate.bound != "too little parallelism":
        return f"{said}."
    blocks = (
        f"{counted(estimate.blocks, 'block')} of {counted(launch.threads, 'thread')}"
    )
    sms = gpu_named(estimate.card).sms
    if estimate.blocks > _BLOCKS_ON_AN_SM * sms and launch.threads <= 64:
        return (
            f"{said}: it has {blocks}. An SM holds at most {_BLOCKS_ON_AN_SM} blocks,"
            " and each takes time to start, so make them larger."
        )
    return (
        f"{said}: it has {blocks} for {sms} SMs, and lasts as long as one thread takes"
        " to wait for its loads in turn. Divide a long loop among more threads."
    )


def _beside(theirs: float, ours: float) -> str:
    times = f"{written_time(theirs)} against {written_time(ours)}"
    return f"{times} ({theirs / ours:.2f} times)"
