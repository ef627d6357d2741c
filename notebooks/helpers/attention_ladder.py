"""The evidence of chapters 13 and 20: the X-ray's counts, and recorded times."""

import numpy as np

from minikernels import attention, bench
from minikernels.workbook import Table
from minikernels.xray import Report, xray

_XRAY_LENGTH = 256
_HEAD_DIM = 64


def examine(rung: str) -> list[Report]:
    """The X-ray of each of a rung's launches, on one head of 256 tokens."""
    ones = np.ones((1, 1, _XRAY_LENGTH, _HEAD_DIM), np.float16)
    with xray() as reports:
        attention.prefill(ones, ones, ones, kernel=rung)
    return reports


def counts(*rungs: str) -> Table:
    """What each of these rungs loads and writes, as the X-ray counts it."""
    rows = []
    for rung in rungs:
        reports = examine(rung)
        numbers = [
            sum(report.counters[counter] for report in reports)
            for counter in ("global_load_sectors", "shared_load_wavefronts")
        ]
        arrays = [array for report in reports for array in report.arrays.values()]
        numbers.append(sum(array.bytes_written for array in arrays))
        rows.append([rung, *(f"{number:,}" for number in numbers)])
    heads = ["global load sectors", "shared load wavefronts", "bytes written"]
    return Table([f"one head, {_XRAY_LENGTH} tokens", *heads], rows)


def times(*rungs: str) -> Table:
    """The recorded times of these rungs, or else of all, and of their peers.

    They are for two sequences of 1,024 tokens with 32 heads.
    """
    result = bench.recorded("attention")
    timings = {}
    for rung in rungs or attention.KERNELS:
        row = result[f"{rung} bfloat16 2×1024, head 64"]
        timings[rung] = row.ours
    timings |= {f"{peer}, in PyTorch": timing for peer, timing in row.peers.items()}
    rows = []
    for name, timing in timings.items():
        tflops = (row.flops or 0) / timing.device_ms / 1e9
        rows.append([name, f"{1e3 * timing.device_ms:,.0f}", f"{tflops:,.0f}"])
    return Table([f"recorded on an {result.card}", "µs", "TFLOP/s"], rows)
