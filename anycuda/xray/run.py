"""X-rays a launch, or every launch of a `with` block, and makes the reports."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from .. import devices
from ..arrays import interceptor
from ..backend import Dimensions, Shape, printf_file
from ..cpu.backend import index_text
from ..errors import KernelError
from ..kernel_code import KernelCode
from .records import Finding
from .report import Report
from .reporting import counts, values
from .reporting.findings import Narrator
from .watcher.tables import Action, Problem
from .watcher.watch import Launch, TooLarge, Watched, prepared

MAX_THREADS = 2**22
# In iterations of a bare loop; an access to memory counts 16. A block that uses up its
# budget is endless or too large.
BLOCK_BUDGET = 2**29
_LAUNCH_BUDGET = 2**32
_SPARE_BUDGET = 2**16
# As a number of any type, one of these is large and positive and the other negative.
_GARBAGE = (0x7B7B7B7B7B7B7B7B, -0x0404040404040405)


def examine(
    kernel: KernelCode,
    grid: Dimensions,
    block: Dimensions,
    args: Sequence[object],
    shared_mem: int = 0,
    snapshot_block: Dimensions = 0,
    *,
    prints_if_faulty: bool = False,
) -> Report:
    """X-rays one launch, on copies of its arrays.

    The kernel's printf shows only with `prints_if_faulty`, and only after a finding.
    """
    arguments = kernel, grid, block, args, shared_mem, snapshot_block
    with xray() as reports:
        try:
            _launch(
                reports,
                BLOCK_BUDGET,
                *arguments,
                for_real=False,
                prints_if_faulty=prints_if_faulty,
            )
        except KernelError:
            # Findings say more than the failure that they led to.
            if not reports or not reports[0].findings:
                raise
    return reports[0]


@contextmanager
def xray(*, patience: float = 1.0) -> Iterator[list[Report]]:
    """Runs every launch of a `with` block under the X-ray, and lists their reports.

    Calls give their usual results. `patience` scales how long a block may run before it
    counts as endless.
    """
    if not 0 < patience <= 8:
        raise ValueError(f"patience must be above 0 and at most 8, not {patience!r}")
    reports: list[Report] = []
    budget = int(patience * BLOCK_BUDGET)
    token = interceptor.set(partial(_launch, reports, budget))
    try:
        with devices.use(devices.cpu()):
            yield reports
    finally:
        interceptor.reset(token)


def _launch(
    reports: list[Report],
    budget: int,
    kernel: KernelCode,
    grid: Dimensions,
    block: Dimensions,
    args: Sequence[object],
    shared_mem: int,
    snapshot_block: Dimensions = 0,
    for_real: bool = True,
    prints_if_faulty: bool = False,
) -> None:
    with prepared(kernel, grid, block, args, shared_mem, MAX_THREADS) as launch:
        rank = _rank_of(snapshot_block, launch.geometry.grid)
        watched = launch.watch(budget, _LAUNCH_BUDGET, snapshot_block=rank)
        if why := watched.why_too_large():
            raise TooLarge(kernel.name, why)
        report = report_of(launch, watched, budget, rank)
        reports.append(report)
        if for_real or (prints_if_faulty and report.findings):
            print(watched.outcome["printed"], end="", file=printf_file.get())
        if watched.outcome["stop"][0] and report.findings:
            first = report.findings[0]
            raise kernel.unit.error(first.message, first.line)
        launch.program.raise_if_stopped(watched.outcome, launch.geometry)
        if for_real:
            launch.program.variables.write(watched.outcome["values"])
            watched.memory.copy_back()


def report_of(
    launch: Launch, watched: Watched, budget: int, snapshot_block: int = 0
) -> Report:
    """The report of a watched run. Where that leaves a doubt, the launch runs again."""
    report = _report(watched, _incidents(launch, watched, budget), snapshot_block)
    if watched.summary["handovers"] and not report.findings:
        report.findings += _races_in_another_order(launch, watched)
    return report


def _rank_of(index: Dimensions, grid: Shape) -> int:
    """A block's number in the grid, where x counts fastest."""
    given: Sequence[Any] = index if isinstance(index, tuple | list) else (index,)
    x, y, z = (*given, 0, 0, 0)[:3]
    is_whole = all(isinstance(at, Integral) for at in given) and 1 <= len(given) <= 3
    if not is_whole or not (0 <= x < grid[0] and 0 <= y < grid[1] and 0 <= z < grid[2]):
        raise ValueError(
            f"snapshot_block must be the index of a block in a grid of {grid}, not"
            f" {index!r}"
        )
    return x + grid[0] * (y + grid[1] * z)


def _incidents(launch: Launch, watched: Watched, budget: int) -> np.ndarray:
    """The watcher's incidents, less those whose undefined values do no harm.

    Many a right kernel reads a lane that is not there, or makes an integer of a NaN,
    and throws the value away. So the launch runs again with garbage in its place, to
    see if anything changes.
    """
    incidents = watched.incidents
    site_lines = np.array([site["line"] for site in watched.facts["sites"]])
    lines = site_lines[incidents["first"]["site"]]
    undefined = Problem.ABSENT_LANE, Problem.NAN_TO_INTEGER
    is_absent = np.isin(incidents["problem"], undefined)

    def matters(line: int, garbage: int) -> bool:
        absent = np.where(site_lines == line, garbage, 0)
        again = launch.watch(budget, _LAUNCH_BUDGET, absent_values=absent)
        is_same = again.outcome == watched.outcome
        return not (is_same and again.memory.holds_the_same(watched.memory))

    harmless = [
        line
        for line in set(lines[is_absent])
        if not any(matters(line, garbage) for garbage in _GARBAGE)
    ]
    return incidents[~(is_absent & np.isin(lines, harmless))]


def _races_in_another_order(launch: Launch, watched: Watched) -> list[Finding]:
    """The races that show when the highest block runs first.

    A block that read what others wrote may only have been lucky that they ran before
    it. If it does wait for them, it uses up its small budget, and that ends the run.
    """
    if watched.outcome["stop"][0]:
        return []
    budget = 2 * int(watched.summary["longest_block"]) + _SPARE_BUDGET
    again = launch.watch(budget, _LAUNCH_BUDGET, highest_first=True)
    races = again.incidents[again.incidents["problem"] == Problem.RACE]
    narrator = Narrator(again.facts["sites"], again.memory, again.geometry)
    findings, _ = narrator.findings(races, unset=[])
    return findings


def _report(watched: Watched, incidents: np.ndarray, snapshot_block: int) -> Report:
    facts = watched.facts
    grid, block = watched.geometry.grid, watched.geometry.block
    narrator = Narrator(facts["sites"], watched.memory, watched.geometry)
    findings, warnings = narrator.findings(incidents, facts["unset"])
    total, lines = counts.counters(watched)
    idle_lanes, idlest_line = counts.idle_lanes(watched)
    stores = watched.sites[watched.sites["action"] == Action.STORE]
    return Report(
        name=watched.source.name,
        source=watched.source.text,
        grid=grid,
        block=block,
        findings=findings,
        warnings=warnings,
        counters=total,
        lines=lines,
        requests=list(counts.requests(watched)),
        thread_stores=int(stores["lanes"].sum()),
        loads_ahead=int(watched.summary["loads_ahead"]),
        copies_ahead=int(watched.summary["copies_ahead"]),
        arrays=counts.traffic(watched),
        flops=counts.flops(watched),
        atomics=int(watched.regions["atomics"].sum()),
        contention=int(watched.regions["contention"].max()),
        idle_lanes=idle_lanes,
        longest_warp=int(watched.summary["longest_warp"]),
        first_nan=values.first_nan(watched),
        snapshots=values.snapshots(watched),
        _idlest_line=idlest_line,
        _snapshot_block=index_text(snapshot_block, grid),
        _barriers_in_that_block=int(watched.summary["snapshots"]),
    )
