"""The process in which a program's host code runs, and the channel to it.

native/runtime.cpp is the other side.
"""

import os
import socket
import struct
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple, Self

from ..cpu.memory import Segment

_REQUEST = struct.Struct("<32s56sQQ12Q")
_COMMAND = struct.Struct("<3Q")


class _Verb(IntEnum):
    ANSWER = 0
    READ = 1
    WRITE = 2
    PRINT = 3
    MAP = 4
    UNMAP = 5


class Request(NamedTuple):
    """A method of `Runtime` and its arguments. `call` is CUDA's name for it."""

    method: str
    call: str
    place: int
    values: list[int]


class Host:
    """A running program. It has this process's standard input and output.

    Once it has ended, the methods raise `EOFError` or `ConnectionError`.
    """

    def __init__(self, executable: Path, name: str, arguments: Sequence[str]) -> None:
        self._open = ExitStack()
        options: dict[str, Any]
        with ExitStack() as theirs:
            if sys.platform == "win32":
                import msvcrt

                reading, their_writing = os.pipe()
                their_reading, writing = os.pipe()
                ends = []
                for end in (their_reading, their_writing):
                    theirs.callback(os.close, end)
                    os.set_inheritable(end, True)
                    ends.append(msvcrt.get_osfhandle(end))
                options = {"close_fds": False}
            else:
                self._socket, other = socket.socketpair()
                self._open.enter_context(self._socket)
                ends = [theirs.enter_context(other).fileno()] * 2
                reading = os.dup(self._socket.fileno())
                writing = os.dup(self._socket.fileno())
                options = {"pass_fds": ends}
            self._reader = self._open.enter_context(os.fdopen(reading, "rb", 0))
            self._writer = self._open.enter_context(os.fdopen(writing, "wb", 0))
            channel = " ".join(map(str, [*ends, os.getpid()]))
            self._process = subprocess.Popen(
                [name, *arguments],
                executable=executable,
                env=os.environ | {"MK_CHANNEL": channel},
                **options,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self._process.kill()
        self._process.wait()
        self._open.close()

    def status(self) -> int:
        """Waits for the program to end. The status is negative after a signal."""
        return self._process.wait()

    def request(self) -> Request:
        data = bytearray(_REQUEST.size)
        self._receive(data)
        method, call, place, count, *values = _REQUEST.unpack(data)
        names = (each.rstrip(b"\0").decode() for each in (method, call))
        return Request(next(names), next(names), place, values[:count])

    def answer(self, error: int) -> None:
        self._command(_Verb.ANSWER, error)

    def read_into(self, buffer: Any, address: int) -> None:
        self._command(_Verb.READ, address, len(buffer))
        self._receive(buffer)

    def read(self, address: int, size: int) -> bytes:
        data = bytearray(size)
        self.read_into(data, address)
        return bytes(data)

    def write(self, address: int, data: Any) -> None:
        self._command(_Verb.WRITE, address, len(data))
        self._send(data)

    def print(self, text: str) -> None:
        """Adds to the program's standard output, after what it has put there."""
        data = text.encode()
        self._command(_Verb.PRINT, 0, len(data))
        self._send(data)

    def map(self, segment: Segment) -> None:
        self._command(_Verb.MAP, segment.address, segment.size)
        if sys.platform == "win32":
            self._send(str(segment.handle).encode().ljust(64, b"\0"))
        else:
            socket.send_fds(self._socket, [b"\0"], [int(segment.handle)])

    def unmap(self, segment: Segment) -> None:
        self._command(_Verb.UNMAP, segment.address, segment.size)

    def _command(self, verb: _Verb, address: int, size: int = 0) -> None:
        self._send(_COMMAND.pack(verb, address, size))

    def _send(self, data: Any) -> None:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[self._writer.write(rest[: 1 << 20]) :]
        except OSError as error:  # Windows has no error of its own for a broken pipe.
            raise EOFError from error

    def _receive(self, buffer: Any) -> None:
        rest = memoryview(buffer)
        while rest:
            received = self._reader.readinto(rest[: 1 << 20])
            if not received:
                raise EOFError
            rest = rest[received:]
