"""Streams and events.

Work is done as soon as it is asked for. What is tracked here is what a GPU might not
have finished yet, since the host has not waited for it.
"""

import itertools
import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .files import Place
from .findings import CallFailed, Code
from .memory import BOARD_BYTES

DEFAULT = 0
# In the place of a stream, for a call that waits.
WAITING = 2**64 - 1
_ALSO_DEFAULT = (1, 2, WAITING)  # The first two are cudaStreamLegacy and PerThread.
_MOST_BUSY = (BOARD_BYTES - 16) // 24

# For each stream, how many pieces of its work come before some moment.
Clock = dict[int, int]


class Work(NamedTuple):
    """A launch or a copy: the `number`th in its stream."""

    stream: int
    number: int
    what: str
    place: Place


class Busy(NamedTuple):
    """Memory that some work reads or writes."""

    start: int
    end: int
    is_written: bool
    stream: int


@dataclass
class Event:
    has_time: bool
    clock: Clock | None = None  # None until it is recorded.
    time: float = 0


def _merge(clock: Clock, other: Clock) -> None:
    for stream, number in other.items():
        clock[stream] = max(number, clock.get(stream, 0))


class Streams:
    """`board` is the `Board` of runtime.cpp, where host code looks for busy memory."""

    def __init__(self, board: np.ndarray) -> None:
        self._board = board
        self._handles = itertools.count(0x1000, 0x10)
        self._clocks: dict[int, Clock] = {DEFAULT: {}}  # At the end of each stream.
        self._live = {DEFAULT}
        self._blocking: set[int] = set()
        self._events: dict[int, Event] = {}
        self._busy: dict[Busy, Work] = {}
        self._printed: list[tuple[Work, str]] = []

    @property
    def crash_place(self) -> int:
        return struct.unpack_from("<Q", self._board.data)[0]

    def new_stream(self, is_blocking: bool) -> int:
        stream = next(self._handles)
        self._clocks[stream] = {}
        self._live.add(stream)
        if is_blocking:
            self._blocking.add(stream)
        return stream

    def stream(self, handle: int) -> int:
        if handle in _ALSO_DEFAULT:
            return DEFAULT
        if handle not in self._live:
            raise CallFailed(Code.INVALID_HANDLE)
        return handle

    def destroy_stream(self, handle: int) -> None:
        if self.stream(handle) == DEFAULT:
            raise CallFailed(Code.INVALID_HANDLE)
        self._live.remove(handle)

    def new_event(self, has_time: bool) -> int:
        handle = next(self._handles)
        self._events[handle] = Event(has_time)
        return handle

    def event(self, handle: int) -> Event:
        if handle not in self._events:
            raise CallFailed(Code.INVALID_HANDLE)
        return self._events[handle]

    def destroy_event(self, handle: int) -> None:
        self.event(handle)
        del self._events[handle]

    def end_of(self, handle: int) -> Clock:
        """The work that a stream's next piece comes after.

        The default stream and the blocking ones wait for each other.
        """
        stream = self.stream(handle)
        if stream == DEFAULT:
            for other in self._blocking:
                _merge(self._clocks[DEFAULT], self._clocks[other])
        elif stream in self._blocking:
            _merge(self._clocks[stream], self._clocks[DEFAULT])
        return self._clocks[stream]

    def follow(self, handle: int, event: Event) -> None:
        _merge(self.end_of(handle), event.clock or {})

    def add_work(self, handle: int, what: str, place: Place) -> Work:
        stream = self.stream(handle)
        clock = self.end_of(stream)
        clock[stream] = clock.get(stream, 0) + 1
        return Work(stream, clock[stream], what, place)

    def keep_busy(self, work: Work, start: int, end: int, is_written: bool) -> None:
        busy = Busy(start, end, is_written, work.stream)
        is_new = busy not in self._busy
        self._busy[busy] = work
        if is_new and len(self._busy) <= _MOST_BUSY:
            self._post(len(self._busy) - 1, busy)

    def keep_printed(self, work: Work, text: str) -> None:
        if text:
            self._printed.append((work, text))

    def finish(self, clock: Clock | None = None) -> list[tuple[Work, str]]:
        """Notes that the host has waited until a moment, or for everything.

        Returns what the kernels before that moment printed.
        """

        def is_done(work: Work) -> bool:
            return clock is None or work.number <= clock.get(work.stream, 0)

        self._keep(
            {busy: work for busy, work in self._busy.items() if not is_done(work)}
        )
        printed = [each for each in self._printed if is_done(each[0])]
        self._printed = [each for each in self._printed if not is_done(each[0])]
        return printed

    def take_clash(
        self, start: int, end: int, writes: bool
    ) -> tuple[Work, bool] | None:
        """The work that an access comes too early for, and whether that work writes.

        It is forgotten, so that the rest of the host's loop runs at full speed.
        """
        for busy, work in reversed(self._busy.items()):
            if start < busy.end and end > busy.start and (writes or busy.is_written):
                self._keep(
                    {key: each for key, each in self._busy.items() if key != busy}
                )
                return work, busy.is_written
        return None

    def _keep(self, still_busy: dict[Busy, Work]) -> None:
        if len(still_busy) == len(self._busy):
            return
        self._busy = still_busy
        struct.pack_into("<Q", self._board.data, 8, 0)
        for index, busy in enumerate(itertools.islice(still_busy, _MOST_BUSY)):
            self._post(index, busy)

    def _post(self, index: int, busy: Busy) -> None:
        """Makes this the last entry on the board."""
        struct.pack_into("<3Q", self._board.data, 16 + 24 * index, *busy[:3])
        struct.pack_into("<Q", self._board.data, 8, index + 1)
