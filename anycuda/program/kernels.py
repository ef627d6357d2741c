"""Launches a program's kernels: under the X-ray if they are small enough."""

import io
import math
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .. import devices
from ..arrays import Call
from ..backend import MAX_STATIC_SHARED, Geometry
from ..cpu import compiler
from ..cpu.backend import FAILED, CpuProgram
from ..errors import CrashError, KernelError, LaunchError
from ..source.variables import Variables, name_of
from ..xray.instrumenting import build as instrumenting
from ..xray.report import Report
from ..xray.run import BLOCK_BUDGET, MAX_THREADS, report_of
from ..xray.watcher.watch import Watched
from . import watching
from .device_code import KernelSource, front_end
from .files import Place
from .findings import Code, Findings
from .memory import Allocation, Kind, Memory
from .watching import ProgramLaunch, ProgramMemory, Reached

MAX_XRAY_BYTES = 256 << 20
# In the X-ray's units, of which an access to memory takes 16.
_LAUNCH_BUDGET = 2**30
# What the launches of a kernel from one line may use, and what each costs to start.
_KERNEL_BUDGET = 2**29
_LAUNCH_COST = 2**20
# After one of these, the X-ray's result is not a GPU's, so the kernel runs plainly.
_CHANGES_THE_RESULT = {"out-of-bounds", "uninitialized", "endless"}


@dataclass
class Kernel:
    """A kernel of a program. `facts` are from build.py.

    `variables` is shared by the kernels of a file. Before a launch it gets the bytes of
    `homes`, which are those that the host can reach too.
    """

    source: KernelSource
    facts: dict[str, Any]
    variables: Variables
    homes: dict[str, Allocation]
    most_dynamic_shared: int = field(init=False)
    xray_spent: Counter[Place] = field(default_factory=Counter)
    is_too_large: set[Geometry] = field(default_factory=set)
    builds: dict[bool, CpuProgram] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.most_dynamic_shared = MAX_STATIC_SHARED - self.facts["static_shared"]

    def check(self, geometry: Geometry) -> None:
        """Refuses a block with more threads or shared memory than it can have."""
        threads = math.prod(geometry.block)
        if threads > self.facts["max_threads"]:
            problem = f"a block of {threads} threads is over its __launch_bounds__"
        elif geometry.shared_mem > self.most_dynamic_shared:
            problem = (
                f"it may have {self.most_dynamic_shared:,} bytes of dynamic shared"
                f" memory, not {geometry.shared_mem:,}. See cudaFuncSetAttribute"
            )
        else:
            return
        raise self.source.error(problem, kind=LaunchError)

    def used_homes(self) -> dict[str, Allocation]:
        names = map(name_of, self.facts["used_variables"])
        return {name: self.homes[name] for name in names if name in self.homes}


@dataclass
class Outcome:
    """What a launch did. Each of `changes` is an allocation, and addresses in it."""

    error: Code = Code.SUCCESS
    printed: str = ""
    changes: list[tuple[Allocation, int, int]] = field(default_factory=list)


class Launcher:
    def __init__(self, memory: Memory, findings: Findings, xray: bool) -> None:
        self.memory = memory
        self.findings = findings
        self.xray = xray
        self.seconds_compiling = 0.0
        # It gets what a launch had printed when it crashed or was interrupted.
        self.last_words = io.StringIO()

    def launch(
        self, kernel: Kernel, geometry: Geometry, arguments: list[bytes]
    ) -> Outcome:
        homes = kernel.used_homes()
        for name, home in homes.items():
            if home.unwritten is None:
                kernel.variables.values[name] = home.bytes.tobytes()
        parameters = kernel.facts["parameters"]
        reached = watching.reached_by(
            self.memory, parameters, arguments, list(homes.values())
        )
        known_findings = self.findings.count
        strays = self._strays(kernel, arguments)
        outcome = None
        # A host pointer might happen to be a good one in the worker.
        is_suspect = strays and geometry not in kernel.is_too_large
        if is_suspect or (self.xray and self._is_small(kernel, geometry)):
            outcome = self._watched(kernel, geometry, arguments, reached, strays)
        if outcome is None:
            is_explained = self.findings.count > known_findings
            try:
                outcome = self._plain(kernel, geometry, arguments, reached)
            except CrashError as error:
                outcome = Outcome(Code.ILLEGAL_ADDRESS, self.last_words.getvalue())
                self.last_words.seek(0)
                self.last_words.truncate()
                # The X-ray finds the line, if it is in the blocks that it has time for.
                if not is_explained:
                    self._watched(kernel, geometry, arguments, reached, [])
                if self.findings.count == known_findings:
                    self.findings.add("crash", str(error))
        return outcome

    def _built(self, kernel: Kernel, is_watched: bool) -> CpuProgram:
        if is_watched not in kernel.builds:
            start = time.perf_counter()
            build = instrumenting.build if is_watched else compiler.build
            kernel.builds[is_watched] = CpuProgram(
                kernel.source,
                kernel.variables,
                partial(build, front_end=front_end),
                instrumenting.WATCHER if is_watched else compiler.PLAIN,
            )
            self.seconds_compiling += time.perf_counter() - start
        return kernel.builds[is_watched]

    def _strays(self, kernel: Kernel, arguments: list[bytes]) -> list[str]:
        """A sentence on each parameter that points to none of CUDA's memory."""
        strays = []
        for parameter, argument in zip(
            kernel.facts["parameters"], arguments, strict=True
        ):
            if "element" not in parameter:
                continue
            pointer = int.from_bytes(argument, "little")
            if freed := self.memory.freed.get(pointer):
                line = self.findings.line_of(freed)
                strays.append(f"{parameter['name']} was freed on {line}.")
            elif pointer and not self.memory.is_cudas(pointer):
                strays.append(f"{parameter['name']} points to the host's memory.")
        return strays

    def _is_small(self, kernel: Kernel, geometry: Geometry) -> bool:
        if geometry in kernel.is_too_large:
            return False
        threads = math.prod(geometry.grid) * math.prod(geometry.block)
        if kernel.xray_spent[self.findings.place] >= _KERNEL_BUDGET:
            self.findings.note(
                f"To save time, the launches of {kernel.source.name} on this line are"
                " not X-rayed from now on."
            )
            return False
        if threads > MAX_THREADS:
            why = f"it has {threads:,} threads, and the limit is {MAX_THREADS:,}"
            self._too_large(kernel, geometry, why)
        return threads <= MAX_THREADS

    def _too_large(self, kernel: Kernel, geometry: Geometry, why: str) -> None:
        if self.xray and not kernel.is_too_large:
            self.findings.note(
                f"This launch of {kernel.source.name} was not X-rayed: {why}. To check"
                " it, run the program once with a small size."
            )
        kernel.is_too_large.add(geometry)

    def _watched(
        self,
        kernel: Kernel,
        geometry: Geometry,
        arguments: list[bytes],
        reached: dict[Allocation, Reached],
        strays: list[str],
    ) -> Outcome | None:
        """X-rays a launch. Returns None if it has yet to run for real."""
        if _bytes_in(reached) <= MAX_XRAY_BYTES:
            watching.follow_pointers(reached, self.memory)
        if _bytes_in(reached) > MAX_XRAY_BYTES:
            why = f"its arrays take over {MAX_XRAY_BYTES >> 20} MiB"
            self._too_large(kernel, geometry, why)
            return None
        with devices.use("cpu"), Call() as call:
            try:
                launch = ProgramLaunch(
                    call=call,
                    program=self._built(kernel, is_watched=True),
                    geometry=geometry,
                    layout=watching.NO_LAYOUT,
                    arguments=list(arguments),
                    file=kernel.source.file,
                    reached=list(reached.values()),
                    findings=self.findings,
                    strays=strays,
                )
                watched = launch.watch(BLOCK_BUDGET, _LAUNCH_BUDGET)
                report = report_of(launch, watched, BLOCK_BUDGET)
            except KernelError as error:
                why = str(error).partition(": ")[2].rstrip(".")
                self._too_large(kernel, geometry, why)
                return None
        blocks = math.prod(geometry.grid)
        kernel.xray_spent[self.findings.place] += (
            _LAUNCH_COST + int(watched.summary["longest_block"]) * blocks
        )
        return self._judged(kernel, watched, report)

    def _judged(
        self, kernel: Kernel, watched: Watched, report: Report
    ) -> Outcome | None:
        """Says what the X-ray found, and decides whether its run was the real one."""
        source = kernel.source
        geometry = watched.geometry
        for each in report.findings + report.warnings:
            message = f"In {source.name}: {each.message}"
            place = Place(source.file, each.line)
            # The plain run shows whether a loop is endless, or only long.
            if each in report.warnings or each.kind == "endless":
                self.findings.note(message, place, "warning")
            else:
                self.findings.add(each.kind, message, place)
        kinds = {finding.kind for finding in report.findings}
        if "endless" in kinds:
            kernel.is_too_large.add(geometry)
        if any(
            each.kind == "out-of-bounds" and not each.element
            for each in report.findings
        ):
            return Outcome(Code.ILLEGAL_ADDRESS, watched.outcome["printed"])
        if "misaligned" in kinds:
            return Outcome(Code.MISALIGNED, watched.outcome["printed"])
        if why := watched.why_too_large():
            self._too_large(kernel, geometry, why)
            return None
        # That is what the X-ray prints for a %s that is one of the kernel's arrays.
        if kinds & _CHANGES_THE_RESULT or "(array)" in watched.outcome["printed"]:
            return None
        assert isinstance(watched.memory, ProgramMemory)
        outcome = self._outcome(kernel, watched.outcome, geometry, is_watched=True)
        outcome.changes += watched.memory.keep()
        return outcome

    def _plain(
        self,
        kernel: Kernel,
        geometry: Geometry,
        arguments: list[bytes],
        reached: dict[Allocation, Reached],
    ) -> Outcome:
        # The host must wait before it reads those of these that change.
        sums = {
            allocation: _checksum(allocation)
            for allocation, each in reached.items()
            if allocation.kind != Kind.DEVICE and not each.is_const
        }
        result = self._built(kernel, is_watched=False).run(geometry, arguments)
        outcome = self._outcome(kernel, result, geometry, is_watched=False)
        # Nothing saw what it wrote, so it may have written whatever it could.
        for allocation in self.memory.live.values():
            if not allocation.name:
                allocation.unwritten = None
        for allocation, before in sums.items():
            if _checksum(allocation) != before:
                start = reached[allocation].start
                outcome.changes.append((allocation, start, allocation.end))
        return outcome

    def _outcome(
        self,
        kernel: Kernel,
        result: dict[str, Any],
        geometry: Geometry,
        is_watched: bool,
    ) -> Outcome:
        """Takes in the worker's result."""
        outcome = Outcome(printed=result["printed"])
        kernel.variables.write(result["values"])
        for name in result["values"].keys() & kernel.homes.keys():
            home = kernel.homes[name]
            home.bytes[:] = np.frombuffer(result["values"][name], np.uint8)
            home.unwritten = None
            outcome.changes.append((home, home.address, home.end))
        try:
            kernel.builds[is_watched].raise_if_stopped(result, geometry)
        except KernelError as error:
            why, *_, text = result["stop"]
            is_assert = why == FAILED and text.startswith(b"assert(")
            outcome.error = Code.ASSERT if is_assert else Code.LAUNCH_FAILURE
            place = Place(kernel.source.file, error.line) if error.line else None
            problem = str(error).split("\n")[0].split(": ", 1)[-1]
            self.findings.add("failure", f"In {kernel.source.name}: {problem}", place)
        return outcome


def _bytes_in(reached: dict[Allocation, Reached]) -> int:
    return sum(allocation.size for allocation in reached)


def _checksum(allocation: Allocation) -> tuple[int, bytes]:
    """A sum, since that is as fast as memory can be read."""
    words, rest = np.split(allocation.bytes, [allocation.size // 8 * 8])
    return int(words.view(np.uint64).sum()), rest.tobytes()
