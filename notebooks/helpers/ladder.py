"""The evidence that chapters 06 to 08 give: the X-ray's counts, and recorded times."""

import numpy as np

from minikernels import bench, gemm
from minikernels.gemm.kernels import TENSOR
from minikernels.workbook import Table
from minikernels.xray import Report, xray

_SIDE = 128


def dtype_of(rung: str) -> str:
    """The type that a rung is measured in."""
    return "float16" if rung in TENSOR else "float32"


def case_of(rung: str) -> str:
    """The name of a rung's row in the gemm suite."""
    return f"{rung} {dtype_of(rung)} 4096×4096×4096"


def examine(rung: str) -> Report:
    """The X-ray of a rung as it multiplies two matrices of 128 × 128."""
    square = np.ones((_SIDE, _SIDE), dtype_of(rung))
    with xray() as reports:
        gemm.matmul(square, square, kernel=rung)
    return reports[0]


def counts(below: str, rung: str, *counters: str) -> Table:
    """Some of the X-ray's counters for two rungs."""
    old_counters = examine(below).counters
    new_counters = examine(rung).counters
    rows = []
    for name in counters:
        old = old_counters[name]
        new = new_counters[name]
        change = f"{old / new:.3g}×" if old and new else "–"
        rows.append([name.replace("_", " "), f"{old:,}", f"{new:,}", change])
    return Table([f"{_SIDE}×{_SIDE}×{_SIDE}", below, rung, "fewer by"], rows)


def speeds(*cases: str) -> Table:
    """Recorded rows of the gemm suite.

    A case is a row's name, or a rung's, which stands for its row at 4096.
    """
    result = bench.recorded("gemm")
    rows = []
    for case in cases:
        row = result[case_of(case) if case in gemm.KERNELS else case]
        ms = row.ours.device_ms
        tflops = (row.flops or 0) / ms / 1e9
        rows.append([row.name, f"{1e3 * ms:,.1f}", f"{tflops:.1f}", f"{row.ratio:.0%}"])
    heads = [f"recorded on an {result.card}", "microseconds", "TFLOP/s", "of cuBLAS"]
    return Table(heads, rows)
