"""What a run says about a program, on stderr, and the errors that its calls get."""

import sys
from enum import IntEnum

from .files import Files, Place
from .memory import Allocation


class Code(IntEnum):
    """As in `cudaError_t`."""

    SUCCESS = 0
    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    INVALID_CONFIGURATION = 9
    INVALID_PITCH = 12
    INVALID_SYMBOL = 13
    INVALID_DIRECTION = 21
    DEVICE_UNAVAILABLE = 46
    INVALID_FUNCTION = 98
    INVALID_DEVICE = 101
    INVALID_HANDLE = 400
    ILLEGAL_ADDRESS = 700
    ASSERT = 710
    MISALIGNED = 716
    LAUNCH_FAILURE = 719
    NOT_SUPPORTED = 801


class CallFailed(Exception):
    """Ends a call of the runtime with an error."""

    def __init__(self, code: Code) -> None:
        self.code = code


class Stopped(Exception):
    """Ends the program, which has done what would crash it on a GPU."""


class Findings:
    """Says each thing once, however often a loop comes back to it.

    `call` is the call of the runtime that is being answered, and `place` its line.
    """

    def __init__(self, files: Files) -> None:
        self.files = files
        self.count = 0
        self.call = ""
        self.place = Place("", 0)
        self._said: set[object] = set()

    def add(self, kind: str, message: str, place: Place | None = None) -> None:
        """Reports a fault, which makes the run fail."""
        self.count += self._say(kind, message, place or self.place)

    def note(
        self, message: str, place: Place | None = None, kind: str = "note"
    ) -> None:
        self._say(kind, message, place or self.place)

    def once(self, message: str) -> None:
        """Says something that belongs to no line."""
        if message not in self._said:
            self._said.add(message)
            print(f"note: {message}", file=sys.stderr, flush=True)

    def _say(self, kind: str, message: str, place: Place) -> bool:
        # From one time to the next, a message differs in its numbers.
        key = place, kind, "".join(filter(str.isalpha, message))
        if key in self._said:
            return False
        self._said.add(key)
        text = (
            f"{self.files.where(place)}, {kind}: {message}\n{self.files.quote(place)}"
        )
        print(text.rstrip(), file=sys.stderr, flush=True)
        return True

    def line_of(self, place: Place, file: str = "") -> str:
        """A place in words, for a message about the call's file or this one."""
        if place.file == (file or self.place.file):
            return f"line {place.line}"
        return self.files.where(place)

    def origin(self, allocation: Allocation, file: str = "") -> str:
        """An allocation in words, as in "the 40 bytes from cudaMalloc on line 7"."""
        size = f"the {allocation.size:,} bytes"
        if allocation.name:
            return f"{size} of {allocation.name}"
        line = self.line_of(allocation.place, file)
        return f"{size} from {allocation.call} on {line}"
