"""The memory that a program gets from CUDA.

The program and the worker know an allocation by one address. Only the worker has device
memory there, so host code cannot read it by luck. Both have pinned and managed memory.
"""

import bisect
from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
import psutil

from ..cpu.arena import round_up
from ..cpu.backend import POOL
from ..cpu.compiler import Target
from ..cpu.memory import Segment
from .files import Place
from .process import Host

BOARD_BYTES = 1 << 16  # See streams.py.
TOTAL_BYTES = psutil.virtual_memory().total

# As on a GPU, memory is mapped in pages of this size. A kernel that overruns an array
# goes unnoticed inside one, and fails outside.
_PAGE = 2 << 20
_MOST_IN_A_SHARED_PAGE = 64 << 10
_LEAD = 64 << 10  # Mapped before the first allocation of a segment.


class Kind(IntEnum):
    """As in `cudaMemoryType`."""

    PINNED = 1
    DEVICE = 2
    MANAGED = 3


def address_ranges(target: Target) -> tuple[range, range]:
    """The addresses of device memory, and of the memory that is shared with the host.

    No system puts anything of its own there. Some Arm Linuxes have only 39 bits.
    """
    is_narrow = target.triple.startswith("aarch64-linux")
    start = 1 << 37 if is_narrow else 1 << 44
    middle = start + start // 2
    return range(start, middle), range(middle, 2 * start)


def _gap_after(size: int) -> int:
    """The room that is left, so that the X-ray can tell whose overrun an access is."""
    return min(16 * size, 1 << 30) + 4096


@dataclass(eq=False)
class Allocation:
    """An array from `call`, or a variable of the device's, whose `name` it then has."""

    kind: Kind
    address: int
    bytes: np.ndarray = field(repr=False)
    segment: Segment
    call: str
    place: Place
    name: str = ""
    # A flag for each byte that nothing has written, while there are any.
    unwritten: np.ndarray | None = field(default=None, repr=False)

    @property
    def size(self) -> int:
        return len(self.bytes)

    @property
    def end(self) -> int:
        return self.address + self.size

    def mark_written(self, start: int, end: int) -> None:
        if end - start == self.size:
            self.unwritten = None
        elif self.unwritten is not None:
            self.unwritten[start - self.address : end - self.address] = False


class Memory:
    def __init__(self, host: Host, target: Target, managed_bytes: int) -> None:
        self._host = host
        self.device, self.shared = address_ranges(target)
        self._cursors = {self.device: self.device.start, self.shared: self.shared.start}
        self._segments: dict[int, Segment] = {}
        self._users: Counter[int] = Counter()  # The allocations in each segment.
        # For each range, the segment that small allocations go to, and its used bytes.
        self._open: dict[range, tuple[Segment, int]] = {}
        self._starts: list[int] = []
        self.live: dict[int, Allocation] = {}
        self.freed: dict[int, Place] = {}  # Where each address was last freed.
        self.used_bytes = 0
        # It holds the board, and then the __managed__ variables.
        self.first_segment = self._new_segment(self.shared, BOARD_BYTES + managed_bytes)
        self._users[self.first_segment.number] = 1

    def close(self) -> None:
        for number in self._segments:
            del POOL.placed[number]

    def is_cudas(self, address: int) -> bool:
        return self.device.start <= address < self.shared.stop

    def before(self, address: int) -> Allocation | None:
        """The allocation that holds an address, or that it lies just past."""
        index = bisect.bisect(self._starts, address)
        if not index:
            return None
        found = self.live[self._starts[index - 1]]
        return found if address < found.end + _gap_after(found.size) - 2048 else None

    def around(self, address: int) -> list[Allocation]:
        """The allocation that holds an address, or else those on both sides of it.

        A pointer may be moved out of its array, and be indexed back into it.
        """
        if address in self.freed:
            return []
        index = bisect.bisect(self._starts, address)
        found = [
            self.live[each] for each in self._starts[max(index - 1, 0) : index + 1]
        ]
        return [each for each in found if each.address <= address < each.end] or found

    def allocate(self, size: int, kind: Kind, call: str, place: Place) -> Allocation:
        """New memory, which holds zeros, as a GPU's usually does at first."""
        if self.used_bytes + size > TOTAL_BYTES:
            raise MemoryError
        addresses = self.device if kind == Kind.DEVICE else self.shared
        if size > _MOST_IN_A_SHARED_PAGE:
            segment = self._new_segment(addresses, _LEAD + size)
            return self.add(segment, _LEAD, size, kind, call, place)

        room = round_up(size + _gap_after(size), 512)
        segment, used = self._open.get(addresses, (self.first_segment, _PAGE))
        if used + room > _PAGE:
            if addresses in self._open:
                self._release(segment)
            segment, used = self._new_segment(addresses, _PAGE), _LEAD
            self._users[segment.number] += 1
        self._open[addresses] = segment, used + room
        return self.add(segment, used, size, kind, call, place)

    def add(
        self, segment: Segment, at: int, size: int, kind: Kind, call: str, place: Place
    ) -> Allocation:
        address = segment.address + at
        data = segment.bytes[at : at + size]
        self.live[address] = Allocation(kind, address, data, segment, call, place)
        self.freed.pop(address, None)
        bisect.insort(self._starts, address)
        self._users[segment.number] += 1
        self.used_bytes += size
        return self.live[address]

    def free(self, allocation: Allocation, place: Place) -> None:
        del self.live[allocation.address]
        self._starts.remove(allocation.address)
        self.freed[allocation.address] = place
        self.used_bytes -= allocation.size
        self._release(allocation.segment)

    def _release(self, segment: Segment) -> None:
        self._users[segment.number] -= 1
        if not self._users[segment.number]:
            del self._segments[segment.number], POOL.placed[segment.number]
            if segment.address in self.shared:
                self._host.unmap(segment)

    def _new_segment(self, addresses: range, size: int) -> Segment:
        size = round_up(size, _PAGE)
        room = round_up(size + _gap_after(size), _PAGE)
        address = self._free_address(self._cursors[addresses], room)
        # An address is used again only when all have been, so that a stale pointer
        # stays a bad one.
        if address + room > addresses.stop:
            address = self._free_address(addresses.start, room)
        if address + room > addresses.stop:
            raise MemoryError
        try:
            segment = POOL.place(address, size)
        except OSError as error:
            raise MemoryError from error
        self._segments[segment.number] = segment
        self._cursors[addresses] = address + room
        if addresses == self.shared:
            self._host.map(segment)
        return segment

    def _free_address(self, address: int, room: int) -> int:
        """The first address from this one on that has `room` after it."""
        for segment in sorted(self._segments.values(), key=lambda each: each.address):
            end = segment.address + round_up(
                segment.size + _gap_after(segment.size), _PAGE
            )
            if segment.address < address + room and end > address:
                address = end
        return address
