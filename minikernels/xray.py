"""The X-ray and the parts of its reports, from `anycuda.xray`."""

from anycuda.xray import (
    COUNTERS,
    Access,
    Counters,
    Estimate,
    Finding,
    FirstNaN,
    Report,
    Request,
    Snapshot,
    TooLarge,
    Traffic,
    examine,
    xray,
)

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
