"""The `minikernels` command."""

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from . import bench
from .lm import command as generate
from .workbook import doctor, grading, handout


def _lab(options: argparse.Namespace, rest: Sequence[str]) -> int:
    # Only the first word can be the folder: a later one may be the value of one of Jupyter's options.
    has_folder = bool(rest) and not rest[0].startswith("-")
    folder = Path(rest[0] if has_folder else "minikernels-book").expanduser().resolve()
    for note in handout.copy_book(folder, solutions=not options.no_solutions):
        print(note, flush=True)
    if options.copy_only:
        return 0
    command = [sys.executable, "-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{handout.FIRST_PAGE}"]
    command += [f"--ServerApp.root_dir={folder}", *rest[has_folder:]]  # The reader's own settings may name another.
    os.chdir(folder)
    if os.name == "nt":  # There, exec would hand the console back while Jupyter still runs.
        return subprocess.call(command)
    os.execv(sys.executable, command)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="minikernels", description="A workbook on the kernels of an inference engine."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    lab = commands.add_parser(
        "lab",
        help="open your own copy of the book in JupyterLab",
        usage="minikernels lab [FOLDER] [--no-solutions] [--copy-only] [Jupyter's options]",
        description="Copies the chapters that FOLDER lacks (default: ./minikernels-book), and opens it in JupyterLab.",
        allow_abbrev=False,
    )
    lab.add_argument("--no-solutions", action="store_true", help="leave the exercises' solutions out")
    lab.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")

    commands.add_parser("doctor", help="launch a kernel, and say which device ran it and why").set_defaults(
        run=lambda options: doctor.main()
    )

    timing = commands.add_parser("bench", help="time the kernels beside their peers")
    timing.add_argument("suite", nargs="?", metavar="SUITE", help=f"one of {', '.join(bench.SUITES)} (default: all)")
    timing.add_argument("--json", action="store_true", help="print JSON")
    timing.set_defaults(run=lambda options: bench.main(options.suite, options.json))

    writing = commands.add_parser("generate", help="continue a text with GPT-2, on the book's own kernels")
    generate.add_arguments(writing)
    writing.set_defaults(run=generate.main)

    check = commands.add_parser(
        "check",
        help="grade the exercise cells of notebooks",
        description="Grades the %%exercise cells of notebooks. This runs the code in those cells, with your rights.",
    )
    check.add_argument("notebooks", nargs="+", type=Path, metavar="NOTEBOOK", help="a notebook, or a folder of them")
    check.add_argument("--json", action="store_true", help="print JSON, with every verdict's message")
    check.add_argument("--exercises", type=Path, metavar="FILE", help="a Python file with exercises of your own")
    check.add_argument("--timeout", type=float, default=30, metavar="SECONDS", help="for one answer (default: 30)")
    check.set_defaults(run=lambda given: grading.main(given.notebooks, given.json, given.exercises, given.timeout))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, rest = parser.parse_known_args(arguments)
    if rest and options.command != "lab":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        return _lab(options, rest) if options.command == "lab" else options.run(options)
    except (MemoryError, OSError, RuntimeError, ValueError) as error:
        print(f"minikernels {options.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
