"""Every rung at one size, and `auto` at many, beside cuBLAS."""

import itertools
from collections.abc import Iterator

import cupy

from anycuda.gpu.vendor import cublas_version

from ..gemm import KERNELS, matmul
from ..gemm.kernels import TENSOR, tensor_arch
from ..gemm.reference import check_matmul
from ..gemm.tuned.repack import repack
from ..runtime import device, empty
from ._cases import Case, cold_copies, random_normal

_LADDER_SIDE = 4096
_SIDES = (1024, 2048, 4096, 4097, 8192)
_WEIGHTS = ((768, 3072), (768, 50257))  # Two of GPT-2's matrices.


def versions() -> dict[str, str]:
    return {"cuBLAS": cublas_version()}


def _case(
    kernel: str, dtype: str, m: int, k: int, n: int, *, cold: bool = False
) -> Case:
    a = random_normal((m, k), dtype)
    b = random_normal((k, n), dtype)
    out = empty((m, n), dtype)
    copies = cold_copies(b) if cold else [b]
    rotation = itertools.cycle(copies)
    return Case(
        f"{kernel} {dtype} {m}×{k}×{n}",
        ours=lambda: matmul(a, next(rotation), kernel=kernel, out=out),
        peers={"cuBLAS": lambda: matmul(a, next(rotation), kernel="cublas", out=out)},
        check=lambda: check_matmul(a, b, matmul(a, b, kernel=kernel)),
        flops=2 * m * n * k,
        bytes=a.nbytes + b.nbytes + out.nbytes if cold else None,
        rotation=len(copies),
    )


def _copy() -> Case:
    """Times a copy, for the roofline: its slope is the memory's bandwidth."""
    rows = 2**17
    cols = 1024
    source = random_normal((rows, cols), "float32")
    target = empty((rows, cols))

    def check() -> None:
        some_rows = slice(None, None, rows // 64)
        copied = repack(source, target)
        cupy.testing.assert_array_equal(copied[some_rows], source[some_rows])

    return Case(
        "copy",
        ours=lambda: repack(source, target),
        peers={"CuPy": lambda: cupy.copyto(target, source)},
        check=check,
        bytes=2 * source.nbytes,
        details={
            "multiprocessors": device().multiprocessors,
            "kHz": cupy.cuda.Device().attributes["ClockRate"],
        },
    )


def cases() -> Iterator[Case]:
    cupy.random.seed(0)
    narrow_types = [
        dtype
        for dtype in ("float16", "bfloat16")
        if device().arch >= tensor_arch(dtype)
    ]
    yield _copy()
    if "float16" in narrow_types:
        for (k, n), m in itertools.product(_WEIGHTS, (1, 32)):
            yield _case("auto", "float16", m, k, n, cold=True)
    for rung in KERNELS:
        if rung == "hopper" and device().arch != 90:
            continue
        dtypes = narrow_types if rung in TENSOR else ["float32"]
        for dtype in dtypes:
            yield _case(rung, dtype, _LADDER_SIDE, _LADDER_SIDE, _LADDER_SIDE)
    for dtype, side in itertools.product(["float32", *narrow_types], _SIDES):
        if dtype != "bfloat16" or side == _LADDER_SIDE:
            yield _case("auto", dtype, side, side, side)
