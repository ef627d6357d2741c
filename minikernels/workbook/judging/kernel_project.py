"""A project whose answer is a CUDA kernel and its launcher."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from anycuda.xray.gpus import gpu_named
from anycuda.xray.views.estimate_picture import written_time

from ...drawing import counted
from ...runtime import Device, device, use
from ...xray import Estimate, Report
from .case import Case
from .explaining import Wrong
from .inputs import Sizes
from .judge import Judge
from .launches import Launch, estimates, times_on
from .project import SLOWEST, Project
from .python_answers import IMPORTS, explained, names_in
from .rules import coalesced

Function = Callable[..., Any]

_BLOCKS_ON_AN_SM = 32


@dataclass(kw_only=True)
class KernelProject(Project):
    """Tier 1 is the calls that `cases` makes, and those drawn from the `inputs`.

    Tier 2 is a call of the `budget_sizes`, whose counters `budget` caps, summed over
    its launches. Tier 3 is a call of each of the `timed_sizes`.
    """

    cases: Callable[[np.random.Generator], Iterable[Case]] = field(
        default=lambda rng: (), repr=False
    )
    budget_sizes: Sizes = field(repr=False)
    budget: Mapping[str, int] = field(repr=False)
    timed_sizes: tuple[Sizes, ...] = field(repr=False)
    imports: ClassVar[str] = IMPORTS

    def _function(self, source: str) -> Function:
        try:
            function = names_in(source, self.imports).get(self.name)
        except (Exception, SystemExit) as error:
            raise ValueError(explained(error)) from None
        if not callable(function):
            signature = f"{self.name}({', '.join(self.inputs.at({}).args)})"
            raise ValueError(f"The answer must define the function {signature}.")
        return function

    def _check_results(self, function: Function) -> str:
        judge = _judge_of(function)
        for case in self.cases(np.random.default_rng(0)):
            judge.xray(case)
        judge.try_inputs(self.inputs)
        with use("cpu"):
            self._check_a_second_call(function)
        judge.try_on_the_gpu()
        return f"right on all {judge.count} inputs, with no finding."

    def _check_a_second_call(self, function: Function) -> None:
        """A model puts new values into the same arrays, and holds on to old results."""
        first, second = self.inputs.twins()
        args = first.on_device()
        first_result = first.check(function, args)
        for name, value in second.on_device().items():
            if isinstance(value, np.ndarray) and value.shape == args[name].shape:
                args[name][...] = value
            else:
                args[name] = value
        try:
            second_result = second.check(function, args)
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

    def _check_traffic(self, function: Function) -> tuple[str | None, Report | None]:
        reports = _judge_of(function).xray(self.inputs.at(self.budget_sizes))
        for counter, budget in self.budget.items():
            count = sum(report.counters[counter] for report in reports)
            if count <= budget:
                continue
            worst = max(reports, key=lambda report: report.counters[counter])
            by_line = Counter({at: each[counter] for at, each in worst.lines.items()})
            [(line, share)] = by_line.most_common(1)
            return (
                f"with {_written(self.budget_sizes)}, it takes {count:,}"
                f" {counter.replace('_', ' ')}, and the budget is {budget:,}. Line"
                f" {line} takes {share:,} of them: {_waste_on(worst, line)}."
            ), worst
        return None, None

    def _check_time(self, function: Function) -> tuple[bool, list[str]]:
        is_fast = True
        lines = []
        for sizes, ours in zip(self.timed_sizes, self._our_estimates, strict=True):
            found = self._estimates(function, sizes)
            theirs = sum(estimate.microseconds for _, estimate in found)
            beside = _beside(theirs, ours)
            lines.append(f"  {_written(sizes)}: {beside}, estimated for an H100.")
            if theirs > SLOWEST * ours:
                is_fast = False
                lines += [f"    {_limit_of(*each)}" for each in found]
        if device().kind == "gpu":
            lines += self.timed_on(device(), function)
        return is_fast, lines

    def timed_on(self, where: Device, function: Function) -> list[str]:
        """Real times, in words. They do not count towards the tier."""
        lines = []
        for sizes in self.timed_sizes:
            totals = []
            for each in function, self.function(self.solution):
                with times_on(where) as times:
                    _judge_of(each).run(self.inputs.at(sizes))
                totals.append(sum(times))
            timed = f"timed on this {where.name}"
            lines.append(f"  {_written(sizes)}: {_beside(*totals)}, {timed}.")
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
    return Judge(lambda case: case.check(function))


def _waste_on(report: Report, line: int) -> str:
    requests = [each for each in report.requests if each.line == line]
    if coalesced(replace(report, requests=requests)):
        return "it is not coalesced"
    return "it makes too many requests"


def _limit_of(launch: Launch, estimate: Estimate) -> str:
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
        " to wait for its loads in turn. Share a long loop among more threads."
    )


def _written(sizes: Sizes) -> str:
    return ", ".join(f"{name} = {size}" for name, size in sizes.items())


def _beside(theirs: float, ours: float) -> str:
    times = f"{written_time(theirs)} against {written_time(ours)}"
    return f"{times} ({theirs / ours:.2f} times)"
