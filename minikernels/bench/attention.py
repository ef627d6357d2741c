"""Causal prefill and paged decode, beside FlashAttention-2 and cuDNN in PyTorch."""

import importlib
import itertools
from collections.abc import Callable, Iterator

import cupy
import numpy as np

from anycuda.arrays import as_tensor

from ..attention import KERNELS, decode, kernels, prefill, reference
from ..runtime import Array, asnumpy, device
from ._cases import Case, Work, cold_copies, random_normal
from ._peers import on_our_stream, pytorch, versions

__all__ = ["cases", "versions"]

_HEADS = 32
_KV_HEADS = 8
_PAGE_SIZE = 16
# Each shape is a batch, a length and a head_dim.
_LADDER = (2, 1024, 64)
_PREFILLS = (
    (16, 1024, 64),
    (4, 4096, 64),
    (4, 4096, 128),
    (1, 16384, 128),
    (2, 4096, 256),
)
_DECODES = ((1, 32768, 128), (64, 2048, 128), (64, 2048, 256))
_BACKENDS = {"cuDNN": "CUDNN_ATTENTION", "FlashAttention-2": "FLASH_ATTENTION"}
_CHECKED_QUERIES = 200


def cases() -> Iterator[Case]:
    cupy.random.seed(0)
    dtype = "bfloat16" if device().arch >= 80 else "float16"
    variant = kernels.AttentionVariant(np.dtype(dtype), 64)
    for rung in KERNELS:
        if not kernels.unsupported_reason(rung, variant, device()):
            yield _prefill(rung, dtype, *_LADDER)
    for shape in _PREFILLS:
        yield _prefill("auto", dtype, *shape)
    if device().arch == 90:  # Elsewhere, this rung is `auto`.
        for shape in _PREFILLS:
            yield _prefill("pipelined", dtype, *shape)
    for shape in _DECODES:
        yield _decode(dtype, *shape)


def _peers(tensors: Callable[[], tuple[Array, ...]], causal: bool) -> dict[str, Work]:
    torch = pytorch()
    if not torch or device().arch < 80:
        return {}
    backends = importlib.import_module("torch.nn.attention")
    attend = torch.nn.functional.scaled_dot_product_attention

    def with_backend(name: str) -> Work:
        def work() -> None:
            with backends.sdpa_kernel(getattr(backends.SDPBackend, name)):
                attend(*tensors(), is_causal=causal, enable_gqa=True)

        return on_our_stream(work)

    return {peer: with_backend(name) for peer, name in _BACKENDS.items()}


def _tensors(*arrays: Array) -> tuple[Array, ...]:
    return tuple(map(as_tensor, arrays)) if pytorch() else ()


def _check(found: Array, q: Array, k: Array, v: Array) -> None:
    """Checks the last queries of the last head, which see the most keys."""
    q, found = (asnumpy(each[-1:, -1:, -_CHECKED_QUERIES:]) for each in (q, found))
    expected = reference.prefill(q, asnumpy(k[-1:, -1:]), asnumpy(v[-1:, -1:]))
    tolerance = 0.02 * abs(expected).max()
    np.testing.assert_allclose(found.astype(float), expected, rtol=0, atol=tolerance)


def _prefill(kernel: str, dtype: str, batch: int, length: int, head_dim: int) -> Case:
    q, k, v = (
        random_normal((batch, heads, length, head_dim), dtype)
        for heads in (_HEADS, _KV_HEADS, _KV_HEADS)
    )
    tensors = _tensors(q, k, v)
    return Case(
        f"{kernel} {dtype} {batch}×{length}, head {head_dim}",
        ours=lambda: prefill(q, k, v, kernel=kernel),
        peers=_peers(lambda: tensors, causal=True),
        check=lambda: _check(prefill(q, k, v, kernel=kernel), q, k, v),
        flops=2 * batch * _HEADS * length**2 * head_dim,
    )


def _decode(dtype: str, batch: int, length: int, head_dim: int) -> Case:
    """A decode step. Our pages are in a random order; the peers get a dense cache."""
    q = random_normal((batch, _HEADS, 1, head_dim), dtype)
    dense = random_normal((2, batch, _KV_HEADS, length, head_dim), dtype)
    table = cupy.random.permutation(batch * length // _PAGE_SIZE).astype(np.int32)
    in_order = dense.view(np.uint16).reshape(
        2, batch, _KV_HEADS, -1, _PAGE_SIZE, head_dim
    )
    in_order = in_order.swapaxes(2, 3).reshape(2, -1, _KV_HEADS, _PAGE_SIZE, head_dim)
    paged = cupy.empty(in_order.shape, np.uint16)
    paged[:, table] = in_order
    pages = table.reshape(batch, -1), cupy.full(batch, length, np.int32)

    copies = cold_copies(paged.view(np.dtype(dtype)))
    our_caches = itertools.cycle(copies)
    their_caches = itertools.cycle([_tensors(q, *each) for each in cold_copies(dense)])

    def ours() -> Array:
        k_cache, v_cache = next(our_caches)
        return decode(q[:, :, 0], k_cache, v_cache, *pages)

    return Case(
        f"decode {dtype} {batch}×{length}, head {head_dim}",
        ours=ours,
        peers=_peers(lambda: next(their_caches), causal=False),
        check=lambda: _check(ours()[:, :, None], q, *dense),
        bytes=dense.nbytes,
        rotation=len(copies),
    )
