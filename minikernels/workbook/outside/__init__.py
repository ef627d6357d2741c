"""RMSNorm as it is written outside a notebook, for chapter 19.

The chapter runs the program on the CPU device, and only shows the other files, so that
it needs no nvcc, PyTorch or Triton. Nothing in the package imports them.
"""

import json
from pathlib import Path

from .. import ladder
from ..cells.tables import Table
from ..judging.program_exercise import run_captured

_FOLDER = Path(__file__).parent
PROGRAM = _FOLDER / "program.cu"
TORCH_OPERATOR = _FOLDER / "torch_operator.py"
TRITON_KERNEL = _FOLDER / "triton_kernel.py"
NSIGHT = _FOLDER / "nsight.json"
SPEED_OF_LIGHT = _FOLDER / "speed_of_light.json"


def run_program(rows: int, threads: int = 64) -> None:
    """Does what `minikernels run program.cu -- ROWS THREADS` does in a terminal."""
    package = _FOLDER.parents[1]
    folders = [package / "lm", package / "runtime" / "include"]
    status, printed = run_captured(PROGRAM, folders, [rows, threads])
    print(printed, end="")
    print(
        "It took too long, and was stopped."
        if status is None
        else f"[exit status {status}]"
    )


def speed_of_light() -> Table:
    """Nsight Compute's recorded throughputs for the program, as shares of the peak."""
    launches = json.loads(SPEED_OF_LIGHT.read_bytes())["launches"]
    rows = []
    for launch in launches:
        shares = [f"{percent:.0f}%" for percent in launch["percent"].values()]
        rows.append([f"{launch['rows']:,}", f"{launch['microseconds']:.0f}", *shares])
    parts = launches[0]["percent"]
    return Table(["rows", "measured µs", *parts], rows)


def nsight_beside_xray() -> Table:
    """Nsight Compute's recorded counters for a GEMM, and the X-ray's for it."""
    recorded = json.loads(NSIGHT.read_bytes())
    counted = ladder.examine(recorded["rung"]).counters
    rows = []
    for name, (metric, value) in recorded["counters"].items():
        rows.append(
            [name.replace("_", " "), f"{counted[name]:,}", f"{value:,}", metric]
        )
    return Table(["counter", "X-ray", recorded["device"], "Nsight's metric"], rows)
