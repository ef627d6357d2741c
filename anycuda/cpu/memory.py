"""The CPU device's memory.

It is nameless files that this process and the worker both map, so launches copy
nothing.
"""

import bisect
import itertools
import math
import mmap
import os
import sys
import tempfile
import threading
import uuid
import weakref
from collections import deque

import numpy as np
import psutil

from . import arena

# The worker maps a segment at another address, so a kernel's pointer travels as
# `segment << 40 | offset`.
SEGMENT_SHIFT = 40
# New memory is full of this. It is a NaN in every floating-point type up to float32,
# and the X-ray knows it.
UNWRITTEN = 0x7FB5

_SEGMENT_BYTES = 64 << 20
_SPARE_BYTES = 256 << 20
_ALIGNMENT = 256  # As cudaMalloc gives.
_MACHINE_BYTES = psutil.virtual_memory().total


def _nameless_file(size: int) -> int:
    # Unlike /dev/shm, this is not capped at 64 MB in a container.
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("anycuda")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, size)
    return descriptor


class Segment:
    """One mapped file of the pool, and the gaps in it that hold no array.

    `handle` lets the worker map it: a file descriptor, or on Windows a name. With an
    `address`, the worker maps it just there.
    """

    def __init__(self, number: int, size: int, address: int = 0) -> None:
        self.number = number
        self.address = address
        self.size = size
        self.handle: int | str
        if sys.platform == "win32":
            self.handle = f"anycuda-{uuid.uuid4().hex}"
            self.map = mmap.mmap(-1, size, tagname=self.handle)
        else:
            self.handle = _nameless_file(size)
            weakref.finalize(self, os.close, self.handle)
            self.map = mmap.mmap(self.handle, size)
        self.bytes = np.frombuffer(self.map, np.uint8)
        self.start = self.bytes.ctypes.data
        self.gaps = [(0, size)]

    def copy(self) -> "Segment":
        """A segment with the same arrays. Its gaps are not copied, to save memory."""
        copy = Segment(self.number, self.size)
        start = 0
        for gap_start, gap_end in [*self.gaps, (self.size, self.size)]:
            copy.bytes[start:gap_start] = self.bytes[start:gap_start]
            start = gap_end
        return copy

    def take_memory_of(self, copy: "Segment") -> None:
        """Maps a copy's file over this segment, so the arrays keep their addresses."""
        assert isinstance(self.handle, int) and isinstance(copy.handle, int)
        arena.map_over(self.start, self.size, copy.handle)
        os.dup2(copy.handle, self.handle, inheritable=False)

    @property
    def unused(self) -> bool:
        return self.gaps == [(0, self.size)]

    def take(self, size: int) -> int | None:
        for index, (start, end) in enumerate(self.gaps):
            if end - start > size:
                self.gaps[index] = (start + size, end)
                return start
            if end - start == size:
                del self.gaps[index]
                return start
        return None

    def give_back(self, start: int, end: int) -> None:
        first = last = bisect.bisect(self.gaps, (start, end))
        if first and self.gaps[first - 1][1] == start:
            first -= 1
            start = self.gaps[first][0]
        if last < len(self.gaps) and self.gaps[last][0] == end:
            end = self.gaps[last][1]
            last += 1
        self.gaps[first:last] = [(start, end)]


class Pool:
    """Allocates the device's arrays, and keeps freed memory for reuse."""

    def __init__(self) -> None:
        self.segments: dict[int, Segment] = {}
        # A whole program's memory. The pool only shows it to the worker.
        self.placed: dict[int, Segment] = {}
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        # The garbage collector may free an array at any moment, even under the lock, so
        # it only leaves a note.
        self._freed: deque[tuple[Segment, int, int]] = deque()
        self._child_copies: dict[int, Segment] = {}
        self._shares_with_parent = False

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        nbytes = math.prod(shape) * dtype.itemsize
        if nbytes > _MACHINE_BYTES:
            raise MemoryError(
                f"an array of shape {shape} takes {nbytes:,} bytes, more than this"
                " machine has"
            )
        size = (nbytes // _ALIGNMENT + 1) * _ALIGNMENT
        with self._lock:
            self._check_own()
            self._collect()
            segment, offset = self._take(size)
        memory = np.frombuffer(segment.map, np.uint16, size // 2, offset)
        note = (segment, offset, offset + size)
        weakref.finalize(memory, self._freed.append, note).atexit = False
        memory.fill(UNWRITTEN)
        return memory.view(np.uint8)[:nbytes].view(dtype).reshape(shape)

    def place(self, address: int, size: int) -> Segment:
        """A segment of zeros, which the worker has at `address` while it is placed."""
        segment = Segment(next(self._numbers), size, address)
        self.placed[segment.number] = segment
        return segment

    def address(self, array: np.ndarray) -> int | None:
        self._check_own()
        start = array.ctypes.data
        for segment in list(self.segments.values()):
            if 0 <= start - segment.start < segment.size:
                return segment.number << SEGMENT_SHIFT | start - segment.start
        return None

    def usage(self) -> tuple[int, int]:
        """The bytes in live arrays, and those kept for reuse."""
        with self._lock:
            self._collect()
            segments = self.segments.values()
            total = sum(each.size for each in segments)
            spare = sum(end - start for each in segments for start, end in each.gaps)
            return total - spare, spare

    def trim(self) -> None:
        """Lets go of every segment that holds no array."""
        with self._lock:
            self._collect(keep=0)

    def before_fork(self) -> None:
        """Makes the child's copy, since `fork` does not copy shared mappings."""
        self._lock.acquire()
        self._collect()
        self._child_copies = {
            number: segment.copy() for number, segment in self.segments.items()
        }

    def after_fork_in_parent(self) -> None:
        self._child_copies = {}
        self._lock.release()

    def after_fork_in_child(self) -> None:
        copies = self._child_copies
        self._child_copies = {}
        self._lock.release()
        # Python only prints an error that comes during a fork, and goes on.
        self._shares_with_parent = True
        for number, segment in self.segments.items():
            segment.take_memory_of(copies[number])
        self._shares_with_parent = False

    def _check_own(self) -> None:
        if self._shares_with_parent:
            raise MemoryError(
                "there was no room to copy the device's arrays for this forked process:"
                " use 'spawn'"
            )

    def _take(self, size: int) -> tuple[Segment, int]:
        for segment in self.segments.values():
            if (offset := segment.take(size)) is not None:
                return segment, offset
        try:
            segment = Segment(next(self._numbers), max(size, _SEGMENT_BYTES))
        except OSError as error:
            raise MemoryError(
                f"the system has no room for {size:,} more bytes ({error.strerror})"
            ) from None
        self.segments[segment.number] = segment
        return segment, segment.take(size) or 0

    def _collect(self, keep: int = _SPARE_BYTES) -> None:
        while self._freed:
            segment, start, end = self._freed.popleft()
            segment.give_back(start, end)
        spare = 0
        for segment in list(self.segments.values()):
            if segment.unused:
                spare += segment.size
                if spare > keep:
                    del self.segments[segment.number]
