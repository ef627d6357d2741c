"""Tries an answer on an exercise's inputs, and shrinks the first one that fails."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

import numpy as np

from anycuda.backend import printf_file
from anycuda.cpu.backend import interleaved
from anycuda.kernel import Dimensions

from ...runtime import device, use
from ...xray import Report, TooLarge, xray
from .explaining import TOO_MUCH_WORK, Wrong, clues_in, excerpt, fault_of, right_but
from .inputs import Choice, Inputs, Size
from .launches import Launch, handled_by
from .progress import now_doing
from .rules import no_warning
from .shrinking import Shrinker

# Work is counted in threads and their accesses to memory. The X-ray takes a second for
# about eight million, so a larger input is run without it, for its result.
_MOST_XRAYED = 200_000
_MOST_IF_LONG = 2_000_000  # Only the X-ray sees a long row overrun a fixed buffer.
_MOST_IF_UNUSUAL = 40_000  # There are dozens of such inputs, all of one size.
_MOST_FOR_SHRINKING = 16_000_000
_VOLATILE = re.compile(r"(?<!asm )\bvolatile\b")


class AnyCase(Protocol):
    """All that the judge needs of an input, such as a `Case`: `str` must show it."""

    @property
    def if_wrong(self) -> str:
        """Advice for an answer that fails on this very input."""


Input = TypeVar("Input", bound=AnyCase)


@dataclass
class Failure:
    """A fault, and the input that shows it. `case` is None if no input is to blame."""

    wrong: Wrong
    case: AnyCase | None
    notes: Sequence[str] = ()

    def explained(self) -> Wrong:
        wrong = self.wrong
        if self.case is None:
            return wrong
        lines = [str(wrong), wrong.advice or self.case.if_wrong, *self.notes]
        lines += ["The input:", str(self.case), *wrong.details]
        message = "\n".join(line.strip("\n") for line in lines if line)
        return Wrong(message, wrong.report)


class Judge(Generic[Input]):
    """Tries one answer on many inputs, with its launches under the X-ray.

    `check` runs the answer on one input, and raises `Wrong` unless it is right. The
    methods raise `Wrong` too, with the input that shows it. `patience` is the X-ray's,
    or None for an answer that has no kernels of its own.
    """

    def __init__(
        self, check: Callable[[Input], object], patience: float | None = 1 / 2
    ) -> None:
        self._check = check
        self._patience = patience
        self._has_run = False
        self._cleared: list[Input] = []  # Those that the X-ray found nothing in.
        self._work_at: list[tuple[Choice, float]] = []
        self._total_work = 0.0
        self._kinds_seen: set[str] = set()  # Of the launches that were X-rayed.
        self._leans_on_order = False
        self.count = 0  # Of the inputs that it was right on.

    @property
    def tried(self) -> str:
        """The inputs that the answer was right on, in words."""
        return f"all {self.count} inputs" if self.count > 1 else "its input"

    def xray(self, case: Input) -> list[Report]:
        """Tries one input with every launch under the X-ray. Gives their reports."""
        try:
            reports = self._xray(case)
        except Wrong as wrong:
            raise Failure(wrong, case if self._has_run else None).explained() from None
        self.count += 1
        return reports

    def run(self, case: Input) -> None:
        """Tries one input on the current device, with no X-ray."""
        try:
            self._run(case)
        except Wrong as wrong:
            raise Failure(wrong, case).explained() from None

    def try_inputs(self, inputs: Inputs[Input]) -> None:
        """Tries every input that is drawn from the statement."""
        choices = list(inputs.choices())
        for number, choice in enumerate(choices, 1):
            now_doing(f"input {number} of {len(choices)}")
            if failure := self._attempt(inputs, choice):
                raise self._shrunk(inputs, choice, failure).explained()
            self.count += 1

    def try_on_the_gpu(self) -> None:
        """Runs the inputs that the X-ray has cleared on the GPU, if there is one."""
        if device().kind != "gpu":
            return
        try:
            for case in self._cleared:
                self.run(case)
        except Wrong as wrong:
            raise Wrong(f"It is right on the CPU, but on the GPU: {wrong}") from None

    def _run(self, case: Input) -> None:
        with _printf_caught() as printed:
            try:
                self._check(case)
            except Wrong as wrong:
                if printed.getvalue():
                    wrong.details += ["It printed:", excerpt(printed.getvalue())]
                raise

    def _xray(self, case: Input) -> list[Report]:
        if self._patience is None:
            self._has_run = True
            self._run(case)
            return []

        def stop_at_a_finding(launch: Launch) -> None:
            try:
                launch.run()
            except TooLarge:
                self._has_run = True
                raise Wrong(TOO_MUCH_WORK) from None
            finally:
                if reports and reports[-1].findings:
                    raise Wrong(fault_of(launch.kernel, reports[-1]), reports[-1])

        with xray(patience=self._patience) as reports, handled_by(stop_at_a_finding):
            try:
                self._run(case)
            except Wrong as wrong:
                if not wrong.report:
                    clues = (clues_in(report, str(wrong)) for report in reports)
                    wrong.args = (str(wrong) + "".join(clues),)
                raise
            finally:
                self._has_run |= bool(reports)
                self._total_work += _work_of(reports)
        for report in reports:
            self._kinds_seen |= _kinds_of(report.name, report.grid)
            if lucky := no_warning("conversion")(report):
                raise right_but(lucky, report)
        self._in_other_orders(case, self._orders_for(reports))
        if reports:
            self._cleared.append(case)
        return reports

    def _run_large(self, case: Input) -> None:
        """Runs an input for its result. Only a new kind of launch is X-rayed.

        An answer may keep a kernel, or a split of its grid, for large inputs alone.
        """

        def xray_if_new(launch: Launch) -> None:
            if new := _kinds_of(launch.kernel.name, launch.grid) - self._kinds_seen:
                self._kinds_seen |= new
                with suppress(TooLarge):
                    report = launch.kernel.xray(*launch[1:])
                    self._total_work += _work_of([report])
                    self._leans_on_order |= _may_lean_on_order(report)
                    # At this size, a loop that is only long may be called endless.
                    if report.findings and report.findings[0].kind != "endless":
                        self._kinds_seen -= new  # So that shrinking finds it again.
                        raise Wrong(fault_of(launch.kernel, report), report)
            launch.run()

        with interleaved(1), handled_by(xray_if_new):  # That order is the quickest.
            self._run(case)
        if self._leans_on_order:
            self._in_other_orders(case, [0])

    def _orders_for(self, reports: Sequence[Report]) -> list[int]:
        """The seeds of `interleaved` that are worth their time on these launches."""
        grids = [report.grid for report in reports if _may_lean_on_order(report)]
        if not grids:
            return []
        self._leans_on_order = True
        if max(grids) == (1, 1, 1) or _work_of(reports) > _MOST_XRAYED:
            return [0]
        # The first two are the most telling. The others are random, and new each time.
        return [0, 1, 2 + 2 * self.count, 3 + 2 * self.count]

    def _in_other_orders(self, case: Input, seeds: Sequence[int]) -> None:
        """Runs an input with its blocks interleaved, as on a GPU and not the X-ray."""
        try:
            for seed in seeds:
                with use("cpu"), interleaved(seed):
                    self._run(case)
        except Wrong as wrong:
            wrong.args = (
                "It is right only if blocks and warps run in order, one after another."
                " On a GPU many run at once, and any may come first or last. In another"
                f" order: {wrong}",
            )
            raise

    def _attempt(self, inputs: Inputs[Input], choice: Choice) -> Failure | None:
        case = None
        try:
            case = inputs.made(choice)
            most = _MOST_IF_UNUSUAL if choice.unusual else _MOST_XRAYED
            work = self._likely_work(inputs, choice)
            if work <= (_MOST_IF_LONG if choice.is_long else most):
                self._work_at.append((choice, _work_of(self._xray(case))))
            else:
                self._total_work += min(work, _MOST_IF_LONG) / 2
                self._run_large(case)
        except Wrong as wrong:
            return Failure(wrong, case if self._has_run else None)
        self._has_run = True
        return None

    def _likely_work(self, inputs: Inputs[Input], choice: Choice) -> float:
        """Guesses from the earlier inputs, and how work grows with each size."""
        sizes = {name: it for name, it in inputs.axes.items() if isinstance(it, Size)}
        guesses = []
        for earlier, work in self._work_at:
            for name, size in sizes.items():
                growth = max(1, choice.sizes[name] / max(1, earlier.sizes[name]))
                work *= growth**size.power
            guesses.append(work)
        return min(guesses, default=0)

    def _shrunk(
        self, inputs: Inputs[Input], choice: Choice, failure: Failure
    ) -> Failure:
        """The failure on the plainest input that can be found, and what it needs."""
        if failure.case is None or failure.wrong.took_long:
            return failure
        work_limit = self._total_work + _MOST_FOR_SHRINKING

        def fails(plainer: Choice) -> bool:
            nonlocal failure
            now_doing("shrinking an input that fails")
            found = self._attempt(inputs, plainer)
            failure = found or failure
            return found is not None

        def has_time() -> bool:
            return self._total_work < work_limit and not failure.wrong.took_long

        notes = Shrinker(choice, fails, has_time).shrink(inputs)
        return replace(failure, notes=notes)


def _work_of(reports: Sequence[Report]) -> float:
    work = 0.0
    for report in reports:
        counts = dict(report.counters)
        requests = sum(counts[name] for name in counts if name.endswith("requests"))
        thread_cost = 8 if counts["barriers"] else 1  # One that waits needs a stack.
        work += 32 * (thread_cost * report.warps + requests * (1 - report.idle_lanes))
    return work


def _kinds_of(kernel: str, grid: Dimensions) -> set[str]:
    """The kernel, and each direction in which it has several blocks."""
    sizes = zip("xyz", np.ravel(grid), strict=False)
    return {kernel, *(f"{kernel} along {axis}" for axis, size in sizes if size > 1)}


def _may_lean_on_order(report: Report) -> bool:
    """Whether it has an atomic or a `volatile`. All else is ordered, or is a race."""
    return report.atomics > 0 or bool(_VOLATILE.search(report.source))


@contextmanager
def _printf_caught() -> Iterator[io.StringIO]:
    printed = io.StringIO()
    token = printf_file.set(printed)
    try:
        yield printed
    finally:
        printf_file.reset(token)
