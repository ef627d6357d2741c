"""The launcher of the tuned sampler, which runs two kernels or three."""

import struct

import numpy as np

from ...runtime import Array, ceil_div, device
from .. import kernels
from ..launchers import bias_stride
from ..params import Columns
from ..workspace import Inputs, Workspace

# As in adjusted_row.cuh, tile.cuh and candidates.cuh.
GROUP = 32
SEGMENT = 2048
BINS = 512
BINS_PER_UNIT = 18
TILE_THREADS = 256
SELECT_THREADS = 512

CHUNKS = (1024, 8192)  # How many tokens a block of the first two kernels can take.

# The fields of `struct Settings` in adjusted_row.cuh, in its order.
_SETTINGS = (
    "seed",
    "top_p",
    "factor",
    "min_p",
    "repetition_penalty",
    "presence_penalty",
    "frequency_penalty",
    "top_k",
    "min_length",
)


def packed_settings(columns: Columns) -> np.ndarray:
    """A `struct Settings` for each row, as 64-bit words."""
    temperature = columns["temperature"]
    # What `factor_for` in temperature.cu gives.
    factor = np.where(
        (temperature == 0) | (temperature == 1), 1, 1 / (temperature + 1e-6)
    )
    columns = columns | {"factor": factor.astype(np.float32)}
    layout = np.dtype([(name, columns[name].dtype) for name in _SETTINGS], align=True)
    records = np.zeros(len(temperature), layout)
    for name in _SETTINGS:
        records[name] = columns[name]
    return records.view(np.uint64)


def chunk_for(rows: int, vocab_size: int, sm_count: int) -> int:
    """How many tokens a block takes: many, unless that leaves an SM with no block."""
    small, large = CHUNKS
    return large if rows * (vocab_size // large) >= sm_count else small


def forward(workspace: Workspace, inputs: Inputs, out: Array) -> None:
    """Fills `out` with a token for each row."""
    rows = len(inputs.logits)
    if rows == 0:
        return
    sm_count = device().multiprocessors
    groups = ceil_div(inputs.vocab_size, GROUP)
    segments = ceil_div(inputs.vocab_size, SEGMENT)
    # With a larger k, too many of the k best hide behind a higher group maximum.
    small_k = min(groups, SELECT_THREADS) // 2
    top_k = workspace.host["top_k"]
    needs_histogram = workspace.changeable or top_k.min() == 0 or top_k.max() > small_k
    history = inputs.history if workspace.has_penalties else None
    counted = None if history is None else workspace.counted_history(inputs)

    row = _row_arguments(workspace, inputs, history, groups, small_k)
    candidates = workspace.scratch("candidates", (rows, groups * GROUP), np.uint64)
    warp_maxima = sums = None
    blocks_per_row = 1
    if needs_histogram:
        warps = ceil_div(groups, 32)
        warp_maxima = workspace.scratch("warp maxima", (rows, warps), np.float32)
        sums = workspace.scratch("sums", (rows, BINS + 2 * segments + 1), np.uint64)
        blocks_per_row = max(1, min(2 * sm_count // rows, segments // 4))

    dtype = row[0].dtype
    chunk = chunk_for(rows, inputs.vocab_size, sm_count)
    grid = (ceil_div(inputs.vocab_size, chunk), rows)
    kernel = kernels.get("group_maxima", dtype, chunk)
    kernel(grid, TILE_THREADS, (*row, history, counted, warp_maxima, sums))
    if needs_histogram:
        kernel = kernels.get("weight_histogram", dtype, chunk)
        kernel(grid, TILE_THREADS, (*row, warp_maxima, sums))
    kernel = kernels.get("select_and_draw", dtype)
    kernel((blocks_per_row, rows), SELECT_THREADS, (*row, sums, candidates, out))


def _row_arguments(
    workspace: Workspace,
    inputs: Inputs,
    history: Array | None,
    groups: int,
    small_k: int,
) -> tuple[Array, ...]:
    """The first arguments of all three kernels, from which each builds its `Row`."""
    rows, width = inputs.logits.shape
    dtype = inputs.logits.dtype if inputs.logits.dtype in kernels.TYPES else np.float32
    ends = workspace.host["end_ids"].shape[1]
    counts = None
    if history is not None and workspace.needs_counts:
        counts = workspace.scratch("counts", (rows, groups * GROUP), np.int32)
    shape = {  # `struct Shape` in adjusted_row.cuh.
        "vocab_size": inputs.vocab_size,
        "width": width,
        "bias_stride": bias_stride(workspace.bias),
        "step_stride": 1 if len(inputs.generated) > 1 else 0,
        "ends": ends,
        "length": 0 if history is None else history.shape[1],
        "small_k": small_k,
    }
    return (
        workspace.input("logits", inputs.logits, dtype),
        workspace.bias,
        workspace.device["packed"],
        inputs.generated,
        workspace.device["end_ids"] if ends else None,
        workspace.scratch("groups", (rows, groups), np.uint64),
        counts,
        struct.pack(f"{len(shape)}i", *shape.values()),
    )
