"""The exercises whose answer is a CUDA kernel, or the shape of a kernel's launch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from anycuda.kernel import Dimensions

from ...runtime import Kernel
from ...xray import Report
from .case import Case
from .exercise import Exercise, Verdict
from .explaining import Wrong, right_but
from .inputs import Inputs, Sizes
from .judge import Judge
from .python_answers import defined_in, running_an_answer
from .rules import Rule, over_budget
from .values import Draw

_MOST_ARMS = 3


@dataclass(frozen=True)
class Trial:
    """One launch of a kernel, with its right results.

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
        return f"{launch}\n{self._as_case()}".rstrip()

    def _as_case(self, rtol: float = 0, atol: float = 0) -> Case:
        pointers = [name for name, value in self.args.items() if value is None]
        return Case(
            self.args,
            rtol=rtol,
            atol=atol + self.rounding,
            outputs=self.expected,
            scratch=self.scratch,
            shown=dict.fromkeys(pointers, "nullptr"),
        )

    def check(self, kernel: Kernel, rtol: float, atol: float) -> None:
        """Launches the kernel on copies, and raises `Wrong` unless it is right."""

        def launch(*args: Any) -> None:
            kernel(self.grid, self.block, args, self.shared_mem)

        case = self._as_case(rtol, atol)
        case.check(launch, case.on_device())


@dataclass(kw_only=True)
class KernelExercise(Exercise):
    """An exercise whose answer is a CUDA kernel.

    The judge draws launches from `inputs`. First it tries those that `trials` makes
    from a random generator, smallest first. Budgets and rules hold in those, and in a
    launch at each of the `budget_sizes`. The kernel has the exercise's name, unless
    `kernel` gives another.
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
        # Only the notebook is handed in, so no header beside it may count.
        kernel = Kernel(source, self.kernel or self.name, self.defines, folders=())
        return self._judge_kernel(kernel, self.inputs)

    def _judge_kernel(self, kernel: Kernel, inputs: Inputs[Trial] | None) -> Verdict:
        judge = Judge[Trial](
            lambda trial: trial.check(kernel, self.rtol, self.atol), patience=1 / 4
        )
        trials = list(self.trials(np.random.default_rng(0)))
        reports = [judge.xray(trial)[0] for trial in trials]
        if inputs:
            judge.try_inputs(inputs)
            for sizes in self.budget_sizes:
                trials.append(inputs.at(sizes))
                reports += judge.xray(trials[-1])
        if not judge.count:
            raise ValueError(f"{self.name} has neither inputs nor trials")
        for report, trial in zip(reports, trials, strict=True):
            if reason := _over_budget(report, trial) or _broken_rule(report, trial):
                raise right_but(f"{reason}\nThe input:\n{trial}", report)
        judge.try_on_the_gpu()

        message = f"Right on {judge.tried}, with no finding"
        if any(trial.budget for trial in trials):
            message += ", and within its budget"
        return Verdict(True, f"{message}.")


@dataclass(kw_only=True)
class LauncherExercise(KernelExercise):
    """An exercise whose answer is a function that returns a grid and a block.

    It has the exercise's name, and takes the sizes of the `inputs`. The kernel
    `launched` is then judged with that grid and block.
    """

    inputs: Inputs[Trial] = field(repr=False)
    launched: Kernel = field(repr=False)
    language: ClassVar[str] = "python"

    def judge(self, source: str) -> Verdict:
        function = defined_in(source, self.name)
        if not callable(function):
            raise Wrong(f"The answer must define a function named {self.name}.")

        def with_its_shape(draw: Draw, **sizes: Any) -> Trial:
            with running_an_answer():
                grid, block = function(*sizes.values())
            return replace(self.inputs.make(draw, **sizes), grid=grid, block=block)

        inputs = copy(self.inputs)
        inputs.make = with_its_shape
        return self._judge_kernel(self.launched, inputs)


def _over_budget(report: Report, trial: Trial) -> str | None:
    elements = sum(array.size for array in trial.expected.values())
    may_branch = trial.may_branch and report.thread_stores <= elements
    excesses = []
    for counter, budget in trial.budget.items():
        count = report.counters[counter]
        # Each arm of an `if` makes a request of its own.
        has_arms = may_branch and counter == "global_store_requests"
        if has_arms and count <= _MOST_ARMS * budget:
            continue
        if over := over_budget(counter, count, budget):
            excesses.append(over)
    if not excesses:
        return None
    return trial.advice or f"it takes {'; and '.join(excesses)}."


def _broken_rule(report: Report, trial: Trial) -> str | None:
    for rule in trial.rules:
        if reason := rule(report):
            return reason
    return None
