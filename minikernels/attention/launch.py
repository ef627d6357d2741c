"""Attention for many queries (prefill), and for one new query a sequence (decode)."""

import numpy as np

from ..runtime import Array, Call
from . import checks, kernels
from .kernels import AttentionVariant
from .problem import AttentionProblem, run_attention
from .tuned import pick


def prefill(
    q: Array,
    k: Array,
    v: Array,
    *,
    causal: bool = True,
    scale: float | None = None,
    kernel: str = "auto",
    block_table: Array | None = None,
    seq_lens: Array | None = None,
) -> Array:
    """softmax(scale * q k^T) v for each head, in the shape and type of q.

    q is [batch, heads, q_len, head_dim], and k and v are [batch, kv_heads, kv_len,
    head_dim]. With `block_table` and `seq_lens`, they are paged caches, as in `decode`.

    A causal mask is aligned at the end: the last query sees every key. A query that
    sees none gives zeros. `scale` is 1 / sqrt(head_dim) unless it is given.
    """
    checks.check_kernel(kernel, kernels.KERNELS)
    with Call(q=q, k=k, v=v, block_table=block_table, seq_lens=seq_lens) as call:
        q, k, v = checks.checked_arrays("batch, heads, q_len, head_dim", q=q, k=k, v=v)
        pages = None
        if block_table is not None or seq_lens is not None:
            pages = checks.checked_pages(call, block_table, seq_lens, len(q), k)
        elif len(k) != len(q):
            raise ValueError(f"q has a batch of {len(q)}, and k and v of {len(k)}")
        problem = _problem_of(call, q, k, v, pages, causal, scale)
        if kernel == "auto":
            kernel = pick.best_rung(problem.variant, call.device)
        _check_and_run(kernel, call, problem)
        return call.result(problem.out)


def decode(
    q: Array,
    k_cache: Array,
    v_cache: Array,
    block_table: Array,
    seq_lens: Array,
    *,
    scale: float | None = None,
    kernel: str = "auto",
) -> Array:
    """Attention for q, [batch, heads, head_dim], over all of each sequence's keys.

    The caches are [pages, kv_heads, page_size, head_dim]. Sequence i has `seq_lens[i]`
    tokens, in the pages that row i of `block_table` lists.
    """
    checks.check_kernel(kernel, kernels.DECODE_KERNELS)
    caches = {"k_cache": k_cache, "v_cache": v_cache}
    with Call(q=q, **caches, block_table=block_table, seq_lens=seq_lens) as call:
        q, k, v = checks.checked_arrays("batch, heads, head_dim", q=q, **caches)
        pages = checks.checked_pages(call, block_table, seq_lens, len(q), k)
        problem = _problem_of(call, q[:, :, None], k, v, pages, False, scale)
        if kernel == "auto":
            kernel = pick.best_decode(problem.variant, call.device)
        _check_and_run(kernel, call, problem)
        return call.result(problem.out.reshape(q.shape))


def _problem_of(
    call: Call,
    q: Array,
    k: Array,
    v: Array,
    pages: tuple[Array, Array] | None,
    causal: bool,
    scale: float | None,
) -> AttentionProblem:
    """Puts the arrays on the device, and makes one for the result."""
    head_dim = q.shape[-1]
    scale = checks.checked_scale(scale, head_dim)
    page_size = k.shape[2] if pages else 0
    variant = AttentionVariant(np.dtype(q.dtype.name), head_dim, page_size)
    q, k, v = (_aligned(call, array, variant.dtype) for array in (q, k, v))
    out = call.empty(q.shape, variant.dtype)
    block_table, seq_lens = pages or (None, None)
    return AttentionProblem(
        variant, q, k, v, out, scale, bool(causal), block_table, seq_lens
    )


def _check_and_run(kernel: str, call: Call, problem: AttentionProblem) -> None:
    if reason := kernels.unsupported_reason(kernel, problem.variant, call.device):
        raise ValueError(f"kernel {kernel!r} {reason}: use 'auto'")
    if problem.q.size:
        run_attention(kernel, call, problem)


def _aligned(call: Call, array: Array, dtype: np.dtype) -> Array:
    """The array, or a copy: contiguous, on the device, and aligned for loads of 8."""
    array = call.input(array, dtype)
    address = call.backend.address(array) or 0
    return call.copy(array) if address % (8 * dtype.itemsize) else array
