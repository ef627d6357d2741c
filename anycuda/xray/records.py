"""The parts of a report: counters, findings, warp requests and values."""

from dataclasses import dataclass

import numpy as np

from ..drawing import counted

COUNTERS = (
    "global_load_requests",
    "global_load_sectors",
    "global_store_requests",
    "global_store_sectors",
    "shared_load_requests",
    "shared_load_wavefronts",
    "shared_store_requests",
    "shared_store_wavefronts",
    "barriers",
)
# What the cost of a request is counted in, for each kind of memory.
UNITS = {"global": "sector", "shared": "wavefront"}


class Counters(dict[str, int]):
    """A dict of the nine counters, which can also be read as attributes."""

    def __init__(self) -> None:
        super().__init__(dict.fromkeys(COUNTERS, 0))

    def __getattr__(self, name: str) -> int:
        if name not in self:
            raise AttributeError(
                f"there is no counter named {name!r}; there are {', '.join(COUNTERS)}"
            )
        return self[name]

    def phrases(self) -> list[str]:
        """The counters that are not zero, in words."""
        phrases = []
        for space, unit in UNITS.items():
            for action in ("load", "store"):
                if count := self[f"{space}_{action}_requests"]:
                    requests = counted(count, "request")
                    cost = counted(self[f"{space}_{action}_{unit}s"], unit)
                    phrases.append(f"{space} {action}s: {requests}, {cost}")
        if self.barriers:
            phrases.append(counted(self.barriers, "barrier"))
        return phrases


@dataclass(frozen=True)
class Access:
    """One side of a finding.

    `after_barrier` is the line of the last barrier that the thread had passed, or 0.
    """

    thread: str
    block: str
    line: int
    action: str
    after_barrier: int


@dataclass(frozen=True)
class Finding:
    """A fault in a kernel, or a warning, at one line of its source.

    `message` says what happened and how to fix it, and `count` how often it happened.
    """

    kind: str
    line: int
    message: str
    element: str | None = None
    accesses: tuple[Access, ...] = ()
    count: int = 1

    def __str__(self) -> str:
        return f"line {self.line}, {self.kind}: {self.message}"


@dataclass(frozen=True)
class Request:
    """One warp's load or store.

    `lanes` gives each active lane's byte address and element; `cost` is in sectors for
    global memory and in wavefronts for shared. Addresses are good only for comparing
    with each other.
    """

    line: int
    space: str
    action: str
    block: str
    warp: int
    width: int
    cost: int
    lanes: dict[int, tuple[int, str]]
    is_matrix: bool = False  # It is an ldmatrix.


@dataclass(frozen=True)
class Traffic:
    """What a launch did with one array in global memory.

    A byte counts once, however often it is touched, and a sector counts in every
    request. `contention` is the most atomics that fell on one address.
    """

    bytes_read: int
    bytes_written: int
    load_sectors: int
    store_sectors: int
    atomics: int
    contention: int


@dataclass(frozen=True)
class FirstNaN:
    """Where a NaN was first made from values that were not NaN."""

    line: int
    message: str
    thread: str
    block: str

    def __str__(self) -> str:
        return f"line {self.line}, first NaN: {self.message}"


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One block's shared memory, by the arrays' names, at the barrier on `line`."""

    line: int
    arrays: dict[str, np.ndarray]
