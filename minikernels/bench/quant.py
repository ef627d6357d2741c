"""Quantised matmuls beside cuBLAS with cold weights, and a quantised decode step."""

import itertools
import sys
from collections.abc import Iterator

import cupy
import numpy as np

from anycuda.arrays import as_tensor
from anycuda.memory import clear_cache, memory_usage

from .. import gemm, quant
from ..runtime import asnumpy
from ..sampling import SamplingParams
from ._cases import Case, Work, cold_copies, random_normal
from ._models import SHAPES, DecodeStep, copy_of, narrow_type, random_model
from ._peers import on_our_stream, pytorch, versions

__all__ = ["cases", "versions"]

_INPUTS = 4096
_OUTPUTS = 14_336
_MODEL = "Llama-3.1-8B"


def cases() -> Iterator[Case]:
    cupy.random.seed(0)
    weight = random_normal((_INPUTS, _OUTPUTS), narrow_type())
    four, eight = (quant.quantize(weight, bits, 128) for bits in (4, 8))
    for w, m in itertools.product((four, eight), (1, 16)):
        yield _matmul(w, m)
    for m in (32, 64, 128, 512, 4096):
        yield _matmul(four, m)
    yield _decode_step("SmolLM2-135M")
    clear_cache()
    if memory_usage().free > 5 * SHAPES[_MODEL].layer_weights:
        yield _decode_step(_MODEL)
    else:
        print(f"quant: {_MODEL} does not fit here twice", file=sys.stderr)


def _matmul(w: quant.Quantized, m: int) -> Case:
    x = random_normal((m, _INPUTS), narrow_type())
    unpacked = w.dequantize()
    copies = [copy_of(w) for _ in range(8)]
    ours = itertools.cycle(copies)
    dense = itertools.cycle(cold_copies(unpacked))
    peers: dict[str, Work] = {
        "cuBLAS": lambda: gemm.matmul(x, next(dense), kernel="cublas")
    }
    if pytorch():
        row = as_tensor(x)
        transposed = itertools.cycle(
            [as_tensor(unpacked).T.contiguous() for _ in range(2)]
        )
        peers["cuBLAS, in PyTorch's layout"] = on_our_stream(
            lambda: row @ next(transposed).T
        )
    if m > 16:
        peers["unpacking first"] = lambda: gemm.matmul(x, next(ours).dequantize())

    def check() -> None:
        by_cublas = gemm.matmul(x, unpacked, kernel="cublas")
        expected = asnumpy(by_cublas)[-16:].astype(float)
        found = asnumpy(quant.matmul(x, w))[-16:].astype(float)
        np.testing.assert_allclose(found, expected, atol=0.01 * abs(expected).max())

    return Case(
        f"{w.bits} bits, {m}×{_INPUTS}×{_OUTPUTS}",
        ours=lambda: quant.matmul(x, next(ours)),
        peers=peers,
        check=check,
        bytes=w.nbytes if m <= 16 else None,
        flops=2 * m * _INPUTS * _OUTPUTS,
        rotation=len(copies) if m <= 512 else 1,
    )


def _decode_step(name: str) -> Case:
    greedy = SamplingParams(temperature=0)
    full = DecodeStep(random_model(name, narrow_type()), 1, 201, greedy)
    small = DecodeStep(random_model(name, narrow_type(), bits=4), 1, 201, greedy)
    size = sum(matrix.nbytes for matrix in small.network.matrices)
    return Case(
        f"{name} token, 4 bits", small, {"16 bits": full}, small.check, bytes=size
    )
