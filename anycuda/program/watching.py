"""X-rays a program's launch, whose arrays are allocations at real addresses."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..source.structs import Layout
from ..xray.watcher.memory import FIRST_ARRAY_ARGUMENT, LaunchMemory, NamedArray, Region
from ..xray.watcher.tables import Space
from ..xray.watcher.watch import Launch
from .findings import Findings
from .memory import Allocation, Memory

NO_LAYOUT = Layout((), (), ())
_NEAR = 1 << 16
_STRAY_ADVICE = (
    "A kernel can use only live memory from cudaMalloc or cudaMallocManaged, and none"
    " from malloc, new or a host array. Allocate it there, and copy the data with"
    " cudaMemcpy."
)
# The variable in `cudaMalloc((void**)&a.data, ...)`.
_ALLOCATED = re.compile(
    r"Alloc\w*\s*(?:<.*?>)?\([^,&]*&[\s(]*((?:[\w.\[\]]|->)+)", re.I
)


@dataclass
class Reached:
    """An allocation that a kernel has a pointer to.

    `start` is the lowest such pointer, and `parameter` holds one, if any does.
    """

    allocation: Allocation
    start: int
    is_const: bool
    parameter: dict[str, Any] | None = None


def reached_by(
    memory: Memory,
    parameters: list[dict[str, Any]],
    arguments: list[bytes],
    variables: list[Allocation],
) -> dict[Allocation, Reached]:
    """The allocations that the arguments and the variables point to."""
    reached: dict[Allocation, Reached] = {}
    for parameter, argument in zip(parameters, arguments, strict=True):
        if "element" not in parameter:
            for pointer in _pointers_in(np.frombuffer(argument, np.uint8), memory):
                _add(reached, memory, pointer, None)
        elif memory.is_cudas(pointer := int.from_bytes(argument, "little")):
            _add(reached, memory, pointer, parameter)
    for variable in variables:
        for pointer in _pointers_in(variable.bytes, memory):
            _add(reached, memory, pointer, None)
    return reached


def follow_pointers(reached: dict[Allocation, Reached], memory: Memory) -> None:
    """Adds the allocations that those in `reached` point to, and so on."""
    unread = list(reached)
    while unread:
        known = len(reached)
        for pointer in _pointers_in(unread.pop().bytes, memory):
            _add(reached, memory, pointer, None)
        unread += list(reached)[known:]


def _pointers_in(data: np.ndarray, memory: Memory) -> list[int]:
    """Every word that is in or near an allocation. One too many does no harm."""
    words = data[: len(data) // 8 * 8].view(np.int64)
    words = words[(words >= memory.device.start) & (words < memory.shared.stop)]
    if not len(words) or not memory.live:
        return []
    starts, ends = np.array(
        sorted((at, each.end) for at, each in memory.live.items())
    ).T
    last = np.searchsorted(starts - _NEAR, words, side="right") - 1
    return list(set(words[(last >= 0) & (words <= ends[last] + _NEAR)].tolist()))


def _add(
    reached: dict[Allocation, Reached],
    memory: Memory,
    pointer: int,
    parameter: dict[str, Any] | None,
) -> None:
    for allocation in memory.around(pointer):
        each = reached.setdefault(allocation, Reached(allocation, pointer, True))
        each.is_const &= bool(parameter and parameter["is_const"])
        if parameter and (not each.parameter or pointer < each.start):
            each.parameter = parameter
        each.start = min(each.start, pointer)


@dataclass
class ProgramLaunch(Launch):
    """A launch whose `arguments` are bytes, with the program's pointers in them."""

    file: str
    reached: list[Reached]
    findings: Findings
    strays: list[str]  # A sentence on each parameter that points to no allocation.

    def new_memory(self) -> "ProgramMemory":
        return ProgramMemory(self)


class ProgramMemory(LaunchMemory):
    """Copies of the allocations that a launch can reach, with a region for each."""

    def __init__(self, launch: ProgramLaunch) -> None:
        shared_mem = launch.geometry.shared_mem
        super().__init__(launch.call, launch.program, NO_LAYOUT, [], shared_mem)
        self._launch = launch
        self.stray_advice = " ".join([*launch.strays, _STRAY_ADVICE])
        self.has_null_pointer = bytes(8) in self.arguments()
        self.allocations: dict[int, Allocation] = {}  # By region.
        self._flags: dict[Allocation, np.ndarray] = {}
        self._copy_of: dict[Allocation, np.ndarray] = {}
        for reached in sorted(launch.reached, key=lambda each: each.allocation.address):
            self._add_allocation(reached)

    def _add_allocation(self, reached: Reached) -> None:
        allocation = reached.allocation
        copy = self._call.copy(allocation.bytes)
        self._copies.append(copy)
        region = Region(
            Space.GLOBAL,
            allocation.size,
            phase=0,
            argument=self._argument(copy),
            address=allocation.address,
        )
        self._copy_of[allocation] = copy
        if not reached.is_const:
            region = region._replace(shadow=self._shadow(allocation.size))
        if allocation.unwritten is not None:
            self._flags[allocation] = self._call.copy(allocation.unwritten)
            region = region._replace(unwritten=self._argument(self._flags[allocation]))
        self.allocations[self._add(self._named(reached), region)] = allocation

    def _argument(self, array: np.ndarray) -> int:
        """Hands the watcher an array, and returns its number there."""
        self.addresses.append(self._call.backend.address(array) or 0)
        return FIRST_ARRAY_ARGUMENT + len(self.addresses) - 1

    def _named(self, reached: Reached) -> NamedArray:
        """An allocation by the kernel's name for it, or else by the host's."""
        allocation = reached.allocation
        line = self._launch.findings.files.line(allocation.place)
        name = allocation.name or [*_ALLOCATED.findall(line), "memory"][0]
        if not reached.parameter:
            return NamedArray(f"((char*){name})", (allocation.size,), 1)
        if reached.start == allocation.address:
            name = reached.parameter["name"] or name
        element = reached.parameter["element"]
        return NamedArray(name, (allocation.size // element,), element)

    def arguments(self) -> list[bytes]:
        return list(self._launch.arguments)

    def bounds_advice(self, region: int) -> str:
        if region not in self.allocations:
            return super().bounds_advice(region)
        # A freed pointer is taken for a far index into the nearest live array.
        if self._launch.strays:
            return self.stray_advice
        allocation = self.allocations[region]
        advice = f"It is {self._launch.findings.origin(allocation, self._launch.file)}."
        if allocation.name:
            return f"{advice} {super().bounds_advice(region)}"
        return (
            f"{advice} That call counts bytes, as in n * sizeof(float). If its size is"
            " right, check the index before using it."
        )

    def keep(self) -> list[tuple[Allocation, int, int]]:
        """Makes this run the real one. Returns the addresses that it changed."""
        for allocation, flags in self._flags.items():
            allocation.unwritten = np.array(flags) if flags.any() else None
        changes = []
        for allocation, copy in self._copy_of.items():
            differs = allocation.bytes != copy
            if differs.any():
                start = allocation.address + int(differs.argmax())
                end = allocation.end - int(differs[::-1].argmax())
                changes.append((allocation, start, end))
                allocation.bytes[:] = copy
        return changes
