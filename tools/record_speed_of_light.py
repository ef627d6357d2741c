"""Profiles chapter 19's program, with a prompt's rows and with one, for that chapter.

    python -m tools.record_speed_of_light

Needs nvcc, ncu, the right to read the GPU's counters, and an H100, since that is the
card of the chapter's estimates.
"""

import json
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import minikernels as mk
from minikernels.lm import kernels
from minikernels.workbook import outside

from .nsight import hash_of, profile

PACKAGE = Path(mk.__file__).parent
ROWS = 8192, 1
DURATION = "gpu__time_duration.sum"  # In nanoseconds.
THROUGHPUTS = {
    "DRAM": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "L2": "lts__throughput.avg.pct_of_peak_sustained_elapsed",
    "compute": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
}


def fingerprint() -> str:
    """A checksum of what is profiled: the kernel, and its launch and sizes."""
    unit = kernels.get("rms_norm<float, float>").unit
    headers = [text for _, text in unit.headers]
    program = outside.PROGRAM.read_text(encoding="utf-8")
    launch = re.findall(r"\b(?:width|threads) = .*?(\d+);|(rms_norm<<<.*)", program)
    return hash_of([repr((ROWS, launch)), unit.text, *headers])


def figures(rows: int) -> dict[str, object]:
    with TemporaryDirectory() as folder:
        program = str(Path(folder) / "program")
        includes = [f"-I{PACKAGE / each}" for each in ("lm", "runtime/include")]
        nvcc = ["nvcc", "-arch=native", *includes, "-o", program, str(outside.PROGRAM)]
        subprocess.run(nvcc, check=True)
        [launch] = profile([DURATION, *THROUGHPUTS.values()], [program, str(rows)])
    return {
        "rows": rows,
        "microseconds": float(launch[DURATION]) / 1000,
        "percent": {part: float(launch[name]) for part, name in THROUGHPUTS.items()},
    }


def main() -> None:
    record = {
        "device": mk.device().name,
        "source": fingerprint(),
        "launches": [figures(rows) for rows in ROWS],
    }
    text = json.dumps(record, indent=1) + "\n"
    outside.SPEED_OF_LIGHT.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
