"""An exercise whose answer is a CUDA kernel."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from anycuda.kernel import Dimensions

from ...runtime import Call, Kernel, KernelError, asnumpy
from ...xray import Report
from .exercise import Exercise, Verdict
from .explaining import Wrong, changed_argument, described, first_difference
from .inputs import Sizes
from .judge import Judge
from .rules import Rule

UNWRITTEN = object()
_MOST_ARMS = 3


@dataclass(frozen=True)
class Trial:
    """One launch.

    `args` are the kernel's, by name and in order. One that is `UNWRITTEN` gets fresh
    memory of its expected shape and type. `expected` has the arrays that the kernel
    should change, and `scratch` names those that it may use as it likes. `rounding` is
    a further error to allow in them, as a number or for each element.

    `budget` caps counters, and `advice` is for an answer that is over it. With
    `may_branch`, a store may stand in each arm of an `if`, as long as no element is
    stored twice. `rules` are further demands on the X-ray's report. `if_wrong` is
    advice for an answer that fails on this very input.
    """

    grid: Dimensions
    block: Dimensions
    args: Mapping[str, Any]
    expected: Mapping[str, np.ndarray]
    shared_mem: int = 0
    budget: Mapping[str, int] = field(default_factory=dict)
    scratch: tuple[str, ...] = ()
    advice: str = ""
    may_branch: bool = False
    rules: Sequence[Rule] = ()
    if_wrong: str = ""
    rounding: float | np.ndarray = 0

    def __str__(self) -> str:
        launch = f"  grid {self.grid}, block {self.block}"
        if self.shared_mem:
            launch += f", shared_mem {self.shared_mem}"
        lines = [launch]
        for name, value in self.args.items():
            if value is not UNWRITTEN:
                lines.append(f"  {name} = {described(value)}")
        return "\n".join(lines)

    def run(self, kernel: Kernel) -> dict[str, np.ndarray]:
        """Launches on copies, and returns every array as it is afterwards."""
        arrays = {}
        with Call() as call:
            for name, value in self.args.items():
                if value is UNWRITTEN:
                    expected = self.expected[name]
                    arrays[name] = call.empty(expected.shape, expected.dtype)
                elif isinstance(value, np.ndarray):
                    arrays[name] = call.copy(value)
        args = [arrays.get(name, value) for name, value in self.args.items()]
        kernel(self.grid, self.block, args, self.shared_mem)
        return {
            name: asnumpy(array)
            for name, array in arrays.items()
            if name not in self.scratch
        }


@dataclass(kw_only=True)
class KernelExercise(Exercise):
    """The judge draws launches from `inputs`, and tries those of `trials` as they are.

    `trials` makes them from a random generator, smallest first. Budgets and rules hold
    in those, and in a launch at each of the `budget_sizes`. The kernel has the
    exercise's name, unless `kernel` gives another.
    """

    trials: Callable[[np.random.Generator], Iterable[Trial]] = field(
        default=lambda rng: (), repr=False
    )
    budget_sizes: Sequence[Sizes] = field(default=(), repr=False)
    kernel: str = ""
    defines: Mapping[str, object] | None = None
    rtol: float = 1e-5
    atol: float = 1e-5

    def judge(self, source: str) -> Verdict:
        return self.judge_kernel(Kernel(source, self.kernel or self.name, self.defines))

    def judge_kernel(self, kernel: Kernel) -> Verdict:
        judge = Judge(partial(self._check, kernel), patience=1 / 4)
        try:
            trials = list(self.trials(np.random.default_rng(0)))
            reports = [judge.xray(trial)[0] for trial in trials]
            if inputs := self.inputs:
                judge.try_inputs(inputs)
                for sizes in self.budget_sizes:
                    trials.append(inputs.at(sizes))
                    reports += judge.xray(trials[-1])
            for report, trial in zip(reports, trials, strict=True):
                _check_budget(report, trial)
            judge.try_on_the_gpu()
        except Wrong as wrong:
            return Verdict(False, str(wrong), wrong.report)
        if not judge.count:
            raise ValueError(f"{self.name} has neither inputs nor trials")

        tried = f"all {judge.count} inputs" if judge.count > 1 else "its input"
        message = f"Right on {tried}, with no finding"
        if any(trial.budget for trial in trials):
            message += ", and within its budget"
        return Verdict(True, f"{message}.")

    def _check(self, kernel: Kernel, trial: Trial) -> None:
        try:
            arrays = trial.run(kernel)
        except KernelError as error:
            raise Wrong(str(error)) from None
        others = {name: arrays[name] for name in arrays if name not in trial.expected}
        if changed := changed_argument(trial.args, others):
            raise Wrong(changed)
        tolerances = self.rtol, self.atol + trial.rounding
        for name, expected in trial.expected.items():
            if wrong := first_difference(name, arrays[name], expected, *tolerances):
                raise Wrong(wrong)


def _check_budget(report: Report, trial: Trial) -> None:
    """Raises `Wrong` for a right answer that costs too much, or breaks a rule."""
    elements = sum(array.size for array in trial.expected.values())
    may_branch = trial.may_branch and report._thread_stores <= elements
    over = []
    for counter, budget in trial.budget.items():
        allowed = budget
        if may_branch and counter == "global_store_requests":
            allowed *= _MOST_ARMS  # Each arm makes a request of its own.
        count = report.counters[counter]
        if count > allowed:
            name = counter.replace("_", " ")
            over.append(f"{count:,} {name}, where the budget is {budget:,}")

    reasons = [reason for rule in trial.rules if (reason := rule(report))]
    if over:
        reasons.insert(0, trial.advice or f"it takes {'; and '.join(over)}.")
    if reasons:
        message = f"The results are right, but {reasons[0]}\nThe input:\n{trial}"
        raise Wrong(message, report)
