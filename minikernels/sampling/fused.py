"""The forward pass in two or three launches, which read the logits once or twice and never write them."""

import numpy as np

from ..runtime import Array, device
from . import kernels
from .workspace import Step, Workspace

# As in fused_row.cuh, fused_tile.cuh and fused_shortlist.cuh.
GROUP, STRETCH, BINS = 32, 2048, 512
TILE_THREADS, PICK_THREADS = 256, 512
SHARE = 1
_SHAPE = ("vocab_size", "width", "bias_stride", "step_stride", "ends", "length", "small_k")
_SHAPE_TYPE = np.dtype([(name, np.int32) for name in _SHAPE])


def chunk_for(rows: int, vocab_size: int, multiprocessors: int) -> int:
    """How many tokens a block takes: many, unless that leaves too few blocks to go round."""
    small, large = kernels.CHUNKS
    return large if rows * (vocab_size // large) >= multiprocessors else small


def forward(space: Workspace, step: Step, out: Array) -> None:
    """Fills `out` with a token for each row."""
    (rows, width), vocab_size, host = step.logits.shape, step.vocab_size, space.host
    if rows == 0:
        return
    logits = space.input("logits", step.logits, step.logits.dtype if step.logits.dtype in kernels.TYPES else np.float32)
    history = step.history if space.has_penalties else None
    groups, chunk = -(-vocab_size // GROUP), chunk_for(rows, vocab_size, device().multiprocessors)
    small_k = min(groups, PICK_THREADS) // 2  # With a larger k, too many of the k best hide behind a higher peak.

    shape = {
        "vocab_size": vocab_size,
        "width": width,
        "bias_stride": 0 if space.bias is None or len(space.bias) == 1 else space.bias.shape[1],
        "step_stride": len(step.generated) > 1,
        "ends": host["end_ids"].shape[1],
        "length": 0 if history is None else history.shape[1],
        "small_k": small_k,
    }
    needs_counts = history is not None and host["frequency_penalty"].any()
    row = (
        logits,
        space.bias,
        space.settings,
        step.generated,
        space.device["end_ids"] if shape["ends"] else None,
        space.scratch("groups", (rows, groups), np.uint64),
        space.scratch("counts", (rows, groups * GROUP), np.int32) if needs_counts else None,
        np.array(tuple(shape[name] for name in _SHAPE), _SHAPE_TYPE)[()],
    )
    needs_sums = host["top_k"].min() == 0 or host["top_k"].max() > small_k
    tops = space.scratch("tops", (rows, -(-groups // 32)), np.float32) if needs_sums else None
    sums = space.scratch("sums", (rows, BINS + 2 * -(-vocab_size // STRETCH) + 1), np.uint64) if needs_sums else None
    shortlists = space.scratch("shortlists", (rows, groups * GROUP), np.uint64)

    element = kernels.TYPES[logits.dtype]
    grid = (-(-vocab_size // chunk), rows)
    kernels.get(f"find_peaks<{element}, {chunk}>")(grid, TILE_THREADS, (*row, history, tops, sums))
    if needs_sums:
        kernels.get(f"weigh<{element}, {chunk}>")(grid, TILE_THREADS, (*row, tops, sums))
    blocks = max(1, min(SHARE * device().multiprocessors // rows, groups // 64)) if needs_sums else 1
    kernels.get(f"pick<{element}>")((blocks, rows), PICK_THREADS, (*row, sums, shortlists, out))
