"""A project whose answer is a CUDA kernel and its launcher."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from anycuda.xray.gpus import gpu_named
from anycuda.xray.views.estimate_picture import written_time

from ...drawing import counted
from ...runtime import Device, device, use
from ...xray import Estimate, Report
from .case import Case, Function
from .exercise import Verdict
from .explaining import Wrong
from .inputs import Sizes
from .judge import Judge
from .launches import Launch, estimates, times_on
from .project import SLOWEST, Project, in_words, time_verdict, traffic_verdict
from .python_answers import IMPORTS, defined_in
from .rules import coalesced, over_budget
from .witness import check_witnessed

_BLOCKS_ON_AN_SM = 32


@dataclass(kw_only=True)
class KernelProject(Project):
    """A project whose answer is CUDA kernels, and the function that launches them.

    Tier 1 is the calls that `cases` makes, and those drawn from the `inputs`. Tier 2 is
    a call of the `budget_sizes`, whose counters `budget` caps, summed over its
    launches. Tier 3 is a call of each of the `timed_sizes`.
    """

    cases: Callable[[np.random.Generator], Iterable[Case]] = field(
        default=lambda rng: (), repr=False
    )
    budget_sizes: Sizes = field(repr=False)
    budget: Mapping[str, int] = field(repr=False)
    timed_sizes: tuple[Sizes, ...] = field(repr=False)
    imports: ClassVar[str] = IMPORTS

    def load(self, source: str) -> Function:
        function = defined_in(source, self.name)
        if not callable(function):
            signature = f"{self.name}({', '.join(self.inputs.at({}).args)})"
            raise Wrong(f"The answer must define the function {signature}.")
        return function

    def tiers(self, source: str) -> Iterator[Verdict]:
        function = self.load(source)
        yield self._judge_results(function)
        yield self._judge_traffic(function)
        yield self._judge_time(function)

    def _judge_results(self, function: Function) -> Verdict:
        judge = _judge_of(function)
        for case in self.cases(np.random.default_rng(0)):
            judge.xray(case)
        judge.try_inputs(self.inputs)
        with use("cpu"):
            self._check_a_second_call(function)
        judge.try_on_the_gpu()
        return Verdict(True, f"right on {judge.tried}, with no finding.")

    def _check_a_second_call(self, function: Function) -> None:
        """Calls it as a model does: with new values in the same arrays."""
        first, second = self.inputs.twins()
        args = first.on_device()
        first_result = check_witnessed(function, first, args)
        for name, value in second.on_device().items():
            if isinstance(value, np.ndarray) and value.shape == args[name].shape:
                args[name][...] = value
            else:
                args[name] = value
        try:
            second_result = check_witnessed(function, second, args)
        except Wrong as wrong:
            raise Wrong(
                "It is wrong when it is called again, with new values in the same"
                f" arrays. Does it keep something from the first call? {wrong}"
            ) from None
        if not first.in_place and np.may_share_memory(first_result, second_result):
            raise Wrong(
                "Two calls return the same memory, so the second overwrites the result"
                " of the first. Make a new array in each call."
            )

    def _judge_traffic(self, function: Function) -> Verdict:
        sizes = self.budget_sizes
        reports = _judge_of(function).xray(self.inputs.at(sizes))
        for counter, budget in self.budget.items():
            count = sum(report.counters[counter] for report in reports)
            if over := over_budget(counter, count, budget):
                worst = max(reports, key=lambda report: report.counters[counter])
                where = _worst_line(worst, counter)
                return traffic_verdict(f"{over}. {where}", sizes, worst)
        return traffic_verdict(None, sizes)

    def _judge_time(self, function: Function) -> Verdict:
        is_fast = True
        lines = []
        for sizes, ours in zip(self.timed_sizes, self._our_estimates, strict=True):
            found = self._estimates(function, sizes)
            theirs = sum(estimate.microseconds for _, estimate in found)
            beside = _beside(theirs, ours)
            lines.append(f"  {in_words(sizes)}: {beside}, estimated for an H100.")
            if theirs > SLOWEST * ours:
                is_fast = False
                lines += [f"    {_limit_of(*each)}" for each in found]
        if device().kind == "gpu":
            lines += self.timed_on(device(), function)
        return time_verdict(is_fast, lines)

    def timed_on(self, where: Device, function: Function) -> list[str]:
        """Times the answer beside the solution, and gives lines for the verdict.

        These times do not count towards the tier.
        """
        lines = []
        for sizes in self.timed_sizes:
            totals = []
            for each in function, self.function(self.solution):
                with times_on(where) as times:
                    _judge_of(each).run(self.inputs.at(sizes))
                totals.append(sum(times))
            timed = f"timed on this {where.name}"
            lines.append(f"  {in_words(sizes)}: {_beside(*totals)}, {timed}.")
        return lines

    @cached_property
    def _our_estimates(self) -> list[float]:
        solution = self.function(self.solution)
        return [
            sum(each.microseconds for _, each in self._estimates(solution, sizes))
            for sizes in self.timed_sizes
        ]

    def _estimates(
        self, function: Function, sizes: Sizes
    ) -> list[tuple[Launch, Estimate]]:
        with estimates() as found:
            _judge_of(function).run(self.inputs.at(sizes))
        return found


def _judge_of(function: Function) -> Judge[Case]:
    return Judge(partial(check_witnessed, function))


def _worst_line(report: Report, counter: str) -> str:
    """Says which line adds most to a counter, and why."""
    by_line = Counter({line: each[counter] for line, each in report.lines.items()})
    [(line, share)] = by_line.most_common(1)
    requests = [each for each in report.requests if each.line == line]
    is_scattered = coalesced(replace(report, requests=requests))
    why = "it is not coalesced" if is_scattered else "it makes too many requests"
    return f"Line {line} takes {share:,} of them: {why}."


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
