"""python -m anycuda.program FILE.cu, which is also how a notebook's cell is run."""

import signal
import sys

from . import command


def _interrupt(*_: object) -> None:
    # A notebook's stop comes twice: from Jupyter, and from the cell.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt


if __name__ == "__main__":
    signal.signal(signal.SIGINT, _interrupt)
    sys.exit(command.main(sys.argv[1:], "run"))
