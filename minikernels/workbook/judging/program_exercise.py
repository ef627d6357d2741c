"""The exercises whose answer is host code, which runs as part of a whole program."""

import contextlib
import io
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from anycuda import cache
from anycuda.cpu.compiler import host
from anycuda.program.build import build
from anycuda.program.files import Files

from ...runtime import KernelError
from .exercise import Exercise, Verdict
from .explaining import Wrong, excerpt

_SECONDS = 30
_MOST_BYTES = 100_000
# How a judge's main() starts its verdict.
_RIGHT = "verdict: right on "
_WRONG = "verdict: "


def run_captured(
    file: Path, folders: Sequence[Path] = (), arguments: Sequence[object] = ()
) -> tuple[int | None, str]:
    """Runs a program under the X-ray, and returns its status and all that was printed.

    The status is None if it had to be stopped. Its build may take any time.
    """
    with contextlib.redirect_stderr(io.StringIO()):
        build(Files.of([file], folders, ()), host())
    # -P: a reader's random.py must not take the place of Python's.
    command = [sys.executable, "-P", "-X", "utf8", "-m", "anycuda.program", str(file)]
    command += [*(f"-I{folder}" for folder in folders), "--", *map(str, arguments)]
    with subprocess.Popen(
        command,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        assert process.stdout
        timer = threading.Timer(_SECONDS, process.kill)
        timer.start()
        try:
            printed = process.stdout.read(_MOST_BYTES)
            has_ended = len(printed) < _MOST_BYTES and timer.is_alive()
            status = process.wait() if has_ended else None
        finally:
            timer.cancel()
            process.kill()
    return status, printed.decode(errors="replace").replace("\r\n", "\n")


@dataclass(kw_only=True)
class ProgramExercise(Exercise):
    """An exercise whose answer is a function of the host's.

    `program` is the judge. It has the kernels, then `#include "answer.cu"`, and then a
    `main` that tries the answer. That prints `verdict: right on WHAT`, or `verdict: `
    and what is wrong. The run must also have no finding and free its memory, unless the
    judge `causes_faults` itself.
    """

    program: str = field(repr=False)
    causes_faults: bool = False

    def judge(self, source: str) -> Verdict:
        texts = {"judge.cu": self.program, "answer.cu": source}

        def write(folder: Path) -> None:
            for name, text in texts.items():
                (folder / name).write_bytes(text.encode())

        # In the cache their paths stay the same, so a second check builds nothing.
        folder = cache.entry(("exercise", texts), tuple(texts), write)
        try:
            status, printed = run_captured(folder / "judge.cu")
        except KernelError as error:
            raise Wrong(str(error)) from None
        if status is None:
            raise Wrong("It does not end. Is there an endless loop?")

        lines = printed.splitlines()
        said = [line for line in lines if line.startswith(_WRONG)]
        others = excerpt("\n".join(line for line in lines if line not in said))
        if said and not said[-1].startswith(_RIGHT):
            problem = said[-1].removeprefix(_WRONG)
            if others and not self.causes_faults:
                problem += f"\nThe run said:\n{others}"
            raise Wrong(problem)
        if not said:
            raise Wrong(f"The program stopped early, with status {status}.\n{others}")
        if not self.causes_faults and (status or "never freed" in printed):
            raise Wrong(f"The results are right, but the run said:\n{others}")
        return Verdict(True, f"Right on {said[-1].removeprefix(_RIGHT)}.")
