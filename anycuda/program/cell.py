"""Runs a program whose text is a notebook's cell, and shows its output there."""

import codecs
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, TextIO

from .. import cache
from ..source.unit import include_folders

CELL_FILE = "cell.cu"
# A program that prints in an endless loop would flood the notebook.
MOST_SHOWN = 200_000

Piece = tuple[TextIO, str]  # Some output, and where it goes.


def run(text: str, words: Sequence[str]) -> int:
    """Returns the exit status. `words` are the options of the command line.

    Headers are looked for in the current folder. The run has a process of its own,
    since a notebook shows only what goes through `sys.stdout` and `sys.stderr`.
    """

    def write(folder: Path) -> None:
        (folder / CELL_FILE).write_bytes(text.encode())

    # In the cache its path stays the same, so a second run builds nothing.
    file = cache.entry(("cell", text), (CELL_FILE,), write) / CELL_FILE
    end = words.index("--") if "--" in words else len(words)
    folders = [f"-I{folder}" for folder in (".", *include_folders)]
    path = os.pathsep.join(filter(None, sys.path))  # It finds what this process found.
    # -P: a reader's random.py must not take the place of Python's.
    command = [sys.executable, "-P", "-X", "utf8", "-m", "anycuda.program", str(file)]
    with subprocess.Popen(
        [*command, *words[:end], *folders, *words[end:]],
        env=os.environ | {"PYTHONPATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        relay = _Relay(process)
        try:
            relay.show()
        except KeyboardInterrupt:
            _stop(process)
            relay.show()
            raise
    return process.returncode


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Lets it show what its kernel printed, where a process can be interrupted."""
    if sys.platform != "win32":
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
    process.kill()


class _Relay:
    """Passes a process's output on. Threads read it, so that a wait can be stopped."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._pieces: queue.SimpleQueue[Piece] = queue.SimpleQueue()
        pipes = (process.stdout, sys.stdout), (process.stderr, sys.stderr)
        self._readers = [
            threading.Thread(target=self._read, args=each, daemon=True)
            for each in pipes
        ]
        for reader in self._readers:
            reader.start()

    def _read(self, pipe: IO[bytes], file: TextIO) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        room = MOST_SHOWN
        while data := pipe.read1():  # type: ignore[attr-defined]
            text = decoder.decode(data).replace("\r\n", "\n")
            if 0 <= room < len(text):
                note = f"[after {MOST_SHOWN:,} characters, the rest is not shown]"
                self._pieces.put((file, f"{text[:room]}\n{note}\n"))
            elif room > 0:
                self._pieces.put((file, text))
            room -= len(text)

    def show(self) -> None:
        """Shows the output as it comes, until the process has closed both pipes."""
        while (
            any(each.is_alive() for each in self._readers) or not self._pieces.empty()
        ):
            with suppress(queue.Empty):
                file, text = self._pieces.get(timeout=0.05)
                file.write(text)
