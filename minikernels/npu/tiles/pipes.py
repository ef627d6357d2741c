"""Three pipes that run side by side.

Each keeps its own instructions in order; only a wait orders two pipes.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from ...runtime import Array, Call, ceil_div
from .buffer import Tile, TileError

EVENTS = 8
_MAX_HAZARDS = 20

_READ_AFTER_WRITE = "read {place} before {earlier} has written it"
_WRITE_AFTER_READ = "overwrite {place} before {earlier} has read it"
_WRITE_AFTER_WRITE = "write {place} before {earlier} has written it"


class PipeType(IntEnum):
    MTE2 = 0  # Loads.
    V = 1
    MTE3 = 2  # Stores.


ROLES = {PipeType.MTE2: "load", PipeType.V: "vector", PipeType.MTE3: "store"}
# The cycles to start an instruction, and the bytes that it then handles in each. These
# are round numbers chosen to show the trade-offs, not measurements of a chip.
COSTS = {PipeType.MTE2: (100, 64), PipeType.V: (20, 256), PipeType.MTE3: (100, 64)}


class HazardError(TileError):
    """Two pipes use the same memory, one writes it, and nothing orders them."""


@dataclass(frozen=True, eq=False)
class Region:
    """The part of a tensor that one load or store touches."""

    name: str
    array: np.ndarray
    whole: np.ndarray


Place = Tile | Region
# A pipe, a tile or a tensor's name, and whether the pipe writes it.
_Use = tuple[PipeType, Tile | str, bool]


@dataclass(eq=False)
class Instruction:
    """One instruction of a traced program.

    `start` and `end` are in modelled cycles. `action` does the work, given the unified
    buffer.
    """

    name: str
    pipe: PipeType
    line: int
    reads: Sequence[Place] = field(repr=False)
    writes: Sequence[Place] = field(repr=False)
    action: Callable[[Call, Array], None] = field(repr=False)
    start: int = 0
    end: int = 0

    def __str__(self) -> str:
        return f"{self.name} on line {self.line}"


@dataclass(frozen=True)
class Hazard:
    """Two instructions on one memory, where `later` does not wait for `earlier`."""

    place: str
    earlier: Instruction
    later: Instruction
    problem: str

    def __str__(self) -> str:
        source = self.earlier.pipe.name
        waiter = self.later.pipe.name
        said = self.problem.format(place=self.place, earlier=self.earlier)
        return f"{self.later} may {said}: {waiter} does not wait for {source}"


@dataclass(frozen=True)
class VectorClock:
    """A time, and how many instructions each pipe is sure to have finished by then."""

    cycle: int = 0
    finished: tuple[int, ...] = (0, 0, 0)

    def after(self, other: "VectorClock") -> "VectorClock":
        finished = tuple(map(max, self.finished, other.finished))
        return VectorClock(max(self.cycle, other.cycle), finished)


class Schedule:
    """Takes instructions in the program's order, times each, and notes the hazards.

    A hazard depends on the waits alone, never on the times, so a program cannot pass by
    luck.
    """

    def __init__(self, auto_mutex: bool) -> None:
        self.auto_mutex = auto_mutex
        self.instructions: list[Instruction] = []
        self.hazards: list[Hazard] = []
        self._queues: list[list[Instruction]] = [[] for _ in PipeType]
        # Where in its pipe's queue each such use is.
        self._uses: dict[_Use, list[int]] = defaultdict(list)
        self._tensors: dict[str, np.ndarray] = {}
        self._ready = [VectorClock() for _ in PipeType]
        self._released: dict[int, VectorClock] = {}
        self._signals: dict[tuple[PipeType, PipeType, int], VectorClock] = {}

    def add(self, instruction: Instruction, nbytes: int) -> None:
        pipe = instruction.pipe
        mutexes = self._mutexes(instruction)
        start = self._ready[pipe]
        for mutex in mutexes & self._released.keys():
            start = start.after(self._released[mutex])
        if len(self.hazards) < _MAX_HAZARDS:
            self.hazards += self._hazards(instruction, start)

        latency, bytes_per_cycle = COSTS[pipe]
        instruction.start = start.cycle
        instruction.end = start.cycle + latency + ceil_div(nbytes, bytes_per_cycle)
        self._enqueue(instruction)

        finished = list(start.finished)
        finished[pipe] += 1
        self._ready[pipe] = VectorClock(instruction.end, tuple(finished))
        for mutex in mutexes:
            self._released[mutex] = self._ready[pipe]

    def _mutexes(self, instruction: Instruction) -> set[int]:
        if not self.auto_mutex:
            return set()
        places = *instruction.reads, *instruction.writes
        return {place.mutex for place in places if isinstance(place, Tile)}

    def _enqueue(self, instruction: Instruction) -> None:
        queue = self._queues[instruction.pipe]
        for place, writes in _accesses(instruction):
            if isinstance(place, Region):
                self._tensors[place.name] = place.whole
            memory = place.name if isinstance(place, Region) else place
            self._uses[instruction.pipe, memory, writes].append(len(queue))
        queue.append(instruction)
        self.instructions.append(instruction)

    def _hazards(self, later: Instruction, start: VectorClock) -> list[Hazard]:
        """The hazards of `later`: at most one with each pipe that may still be busy."""
        found = []
        for pipe in PipeType:
            finished = start.finished[pipe]
            if finished < len(self._queues[pipe]):
                hazard = _first_hazard(self._suspects(later, pipe, finished), later)
                if hazard:
                    found.append(hazard)
        # The nearest first, since a wait for that one often cures the other too.
        return sorted(found, key=lambda each: -self.instructions.index(each.earlier))

    def _suspects(
        self, later: Instruction, pipe: PipeType, finished: int
    ) -> Iterator[Instruction]:
        """A pipe's unfinished instructions that could collide, the nearest first.

        A pipe that nothing waits for may have thousands, so only those on the same tile
        or tensor as `later` are looked at.
        """
        uses = []
        for place, writes in _accesses(later):
            for memory in self._sharing(place):
                uses.append(self._uses[pipe, memory, True])
                if writes:  # Two reads never collide.
                    uses.append(self._uses[pipe, memory, False])
        for position in heapq.merge(*map(reversed, uses), reverse=True):
            if position < finished:
                return
            yield self._queues[pipe][position]

    def _sharing(self, place: Place) -> Sequence[Tile | str]:
        if isinstance(place, Tile):
            return [place]
        return [
            name
            for name, whole in self._tensors.items()
            if np.may_share_memory(whole, place.array)
        ]

    def signal(self, source: PipeType, waiter: PipeType, event: int) -> None:
        if (source, waiter, event) in self._signals:
            raise TileError(
                f"event {event} from {source.name} to {waiter.name} is sent twice"
                " with no wait between"
            )
        self._signals[source, waiter, event] = self._ready[source]

    def wait(self, source: PipeType, waiter: PipeType, event: int) -> None:
        if (source, waiter, event) not in self._signals:
            raise TileError(
                f"{waiter.name} waits for event {event} from {source.name},"
                " which no sync_src has sent"
            )
        sent = self._signals.pop((source, waiter, event))
        self._ready[waiter] = self._ready[waiter].after(sent)


def _accesses(instruction: Instruction) -> list[tuple[Place, bool]]:
    """Each place that an instruction uses, and whether it writes there."""
    reads = [(place, False) for place in instruction.reads]
    writes = [(place, True) for place in instruction.writes]
    return reads + writes


def _first_hazard(suspects: Iterable[Instruction], later: Instruction) -> Hazard | None:
    for earlier in suspects:
        for ours, theirs, problem in (
            (later.reads, earlier.writes, _READ_AFTER_WRITE),
            (later.writes, earlier.reads, _WRITE_AFTER_READ),
            (later.writes, earlier.writes, _WRITE_AFTER_WRITE),
        ):
            for place in ours:
                if any(_collide(place, other) for other in theirs):
                    return Hazard(place.name, earlier, later, problem)
    return None


def _collide(a: Place, b: Place) -> bool:
    if isinstance(a, Region) and isinstance(b, Region):
        return np.shares_memory(a.array, b.array)
    return a is b
