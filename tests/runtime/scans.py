"""Launches the single-pass scans of kernels/scans.cu."""

from functools import cache
from pathlib import Path

import numpy as np

import minikernels as mk

SOURCE = (Path(__file__).parent / "kernels" / "scans.cu").read_text(encoding="utf-8")
RIGHT = [
    "Packed32",
    "Packed64",
    "PackedAtomics",
    "PackedAtomicLoads",
    "PackedAtomicStores",
    "PackedByWarp",
    "PackedChain",
    "TwoWords<unsigned>",
    "TwoWords<volatile unsigned>",
]


@cache
def kernel(way):
    return mk.Kernel(SOURCE, f"scan<{way}>")


def is_right(way, blocks, threads, by_ticket=False):
    x = np.random.default_rng(0).integers(1, 100, blocks * threads, np.uint32)
    y = np.zeros_like(x)
    words = np.zeros(blocks + 1, np.uint64)
    tickets = np.zeros(1, np.uint32) if by_ticket else None
    kernel(way)(blocks, threads, (x, y, words, tickets))
    return np.array_equal(y, x.cumsum())
