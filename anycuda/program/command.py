"""The command line of a program's run."""

import argparse
import signal
import sys
from collections.abc import Sequence

from ..errors import KernelError
from .running import run


def _parser(name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=name,
        usage=(
            "%(prog)s FILE.cu [MORE.cu ...] [-I DIR] [-D NAME[=VALUE]] [--no-xray]"
            " [-- ARGUMENTS]"
        ),
        description="Builds a whole CUDA program, and runs it on the CPU device.",
    )
    parser.add_argument("files", nargs="+", metavar="FILE.cu")
    parser.add_argument(
        "-I",
        dest="folders",
        action="append",
        default=[],
        metavar="DIR",
        help="also look for headers in this folder",
    )
    parser.add_argument(
        "-D",
        dest="defines",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="define a macro",
    )
    parser.add_argument(
        "--no-xray", action="store_true", help="do not check the kernels, to go faster"
    )
    return parser


def main(words: Sequence[str], name: str) -> int:
    """Returns the exit status. The words after `--` are the program's arguments."""
    end = words.index("--") if "--" in words else len(words)
    options = _parser(name).parse_intermixed_args(words[:end])
    try:
        return run(
            options.files,
            words[end + 1 :],
            include_folders=options.folders,
            defines=options.defines,
            xray=not options.no_xray,
        )
    except (KernelError, MemoryError, OSError, ValueError) as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
