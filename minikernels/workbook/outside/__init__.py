"""RMSNorm as it is written outside a notebook, for chapter 19.

The chapter only shows these files, so that it needs no nvcc, PyTorch or Triton. Nothing
in the package imports them.
"""

import json
from pathlib import Path

from .. import ladder
from ..cells.tables import Table

_FOLDER = Path(__file__).parent
PROGRAM = _FOLDER / "program.cu"
TORCH_OPERATOR = _FOLDER / "torch_operator.py"
TRITON_KERNEL = _FOLDER / "triton_kernel.py"
NSIGHT = _FOLDER / "nsight.json"
SPEED_OF_LIGHT = _FOLDER / "speed_of_light.json"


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
