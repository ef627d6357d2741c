"""Runs a kernel's source on the CPU, for its faults, traffic and likely time."""

from .estimate import Estimate
from .records import (
    COUNTERS,
    Access,
    Counters,
    Finding,
    FirstNaN,
    Request,
    Snapshot,
    Traffic,
)
from .report import Report
from .run import examine, xray
from .watcher.watch import TooLarge

__all__ = [
    "COUNTERS",
    "Access",
    "Counters",
    "Estimate",
    "Finding",
    "FirstNaN",
    "Report",
    "Request",
    "Snapshot",
    "TooLarge",
    "Traffic",
    "examine",
    "xray",
]

# `anycuda.xray` is the function, which hides this package of the same name.
xray.TooLarge = TooLarge  # type: ignore[attr-defined]
