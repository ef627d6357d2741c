"""A launcher for each stage, which works in place on checked device arrays."""

import numpy as np

from ..runtime import Array, ceil_div
from . import kernels

THREADS = 256  # row.cuh is written for this block size.
_LOGITS_PER_THREAD = 8


def bias_stride(bias: Array | None) -> int:
    """The distance from one row's bias to the next: 0 if all rows share one."""
    return 0 if bias is None or len(bias) == 1 else bias.shape[1]


def temperature(
    logits: Array, temperatures: float | Array, bias: Array | None, vocab_size: int
) -> None:
    """Adds the bias, and divides by one temperature or by one for each row."""
    rows, width = logits.shape
    name = "temperature" if isinstance(temperatures, float) else "batch_temperature"
    element = logits.dtype
    if logits.dtype == np.float16 and vocab_size % 2 == 0 and width % 2 == 0:
        element = "half2"  # The kernel then counts in pairs.
        vocab_size //= 2
        width //= 2
    grid = (ceil_div(width, THREADS * _LOGITS_PER_THREAD), rows)
    args = (logits, temperatures, bias, bias_stride(bias), vocab_size, width)
    kernels.get(name, element)(grid, THREADS, args)


def repetition(
    logits: Array,
    kind: str,
    penalties: Array,
    history: Array,
    scratch: Array,
    vocab_size: int,
) -> None:
    """Penalises each token of the history once, by the rule that `kind` names."""
    rows, width = logits.shape
    args = (logits, penalties, history, scratch, history.shape[1], vocab_size, width)
    kernels.get("repetition", logits.dtype, kind.upper())(rows, THREADS, args)


def frequency(
    logits: Array, penalties: Array, history: Array, counts: Array, vocab_size: int
) -> None:
    rows, width = logits.shape
    args = (logits, penalties, history, counts, history.shape[1], vocab_size, width)
    kernels.get("frequency")(rows, THREADS, args)


def min_length(
    logits: Array, generated: Array, min_lengths: Array, end_ids: Array, vocab_size: int
) -> None:
    rows, width = logits.shape
    ends = end_ids.shape[1]
    args = (logits, generated, min_lengths, end_ids, ends, rows, vocab_size, width)
    kernels.get("min_length", logits.dtype)(ceil_div(rows, THREADS), THREADS, args)


def block_per_row(name: str, logits: Array, *arrays: Array, vocab_size: int) -> None:
    """Launches a kernel of filters.cu or draw.cu, with a block for each row."""
    rows, width = logits.shape
    kernels.get(name)(rows, THREADS, (logits, *arrays, vocab_size, width))


def logit_bias(logits: Array, rows: Array, tokens: Array, biases: Array) -> None:
    """Adds `biases[i]` to `logits[rows[i], tokens[i]]`. The logits are float32."""
    args = (logits, rows, tokens, biases, tokens.size, logits.shape[1])
    kernels.get("logit_bias")(ceil_div(tokens.size, THREADS), THREADS, args)


def bitmask(logits: Array, masks: Array, rows: Array) -> None:
    """Applies `masks[i]`, which is int32, to row `rows[i]`."""
    width = logits.shape[1]
    grid = (ceil_div(width, THREADS * _LOGITS_PER_THREAD), len(masks))
    args = (logits, masks.view(np.uint32), rows, masks.shape[1], width)
    kernels.get("apply_bitmask", logits.dtype)(grid, THREADS, args)


def top_logprobs(logits: Array, drawn: Array, ids: Array, logprobs: Array) -> None:
    """Fills `ids` and `logprobs`, for the drawn token and then for the best ones."""
    rows, width = logits.shape
    warps = min(ceil_div(width, 1024), 32)
    args = (logits, drawn, ids, logprobs, ids.shape[1] - 1, width)
    kernels.get("top_logprobs")(rows, 32 * warps, args)
