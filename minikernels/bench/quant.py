"""Quantised matmuls beside cuBLAS with cold weights, and a quantised decode step."""

import itertools
import sys
from collections.abc import Iterator
from dataclasses import replace

import cupy
import numpy as np

from anycuda.arrays import as_tensor
from anycuda.memory import clear_cache, memory_usage

from .. import gemm, quant
from ..lm import LanguageModel
from ..lm.models.weights import GROUP_SIZE, Linear
from ..runtime import asnumpy
from ..sampling import SamplingParams
from ._cases import Case, Work, cold_copies, random_normal
from ._models import SHAPES, DecodeStep, narrow_type, random_model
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
    clear_cache()
    if memory_usage().free > 5 * SHAPES[_MODEL].layer_weights:
        yield _decode_step()
    else:
        print(f"quant: {_MODEL} does not fit here twice", file=sys.stderr)


def _copy_of(w: quant.Quantized) -> quant.Quantized:
    ranges = w.ranges.view(np.uint16).copy().view(w.dtype)
    return replace(w, packed=w.packed.copy(), ranges=ranges)


def _matmul(w: quant.Quantized, m: int) -> Case:
    x = random_normal((m, _INPUTS), narrow_type())
    unpacked = w.dequantize()
    copies = [_copy_of(w) for _ in range(8)]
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


def _decode_step() -> Case:
    greedy = SamplingParams(temperature=0)
    full = DecodeStep(random_model(_MODEL, narrow_type()), 1, 201, greedy)
    small = DecodeStep(_quantised(random_model(_MODEL, narrow_type())), 1, 201, greedy)
    size = sum(matrix.nbytes for matrix in small.network.matrices)
    return Case(
        f"{_MODEL} token, 4 bits", small, {"16 bits": full}, small.check, bytes=size
    )


def _quantised(model: LanguageModel) -> LanguageModel:
    """As `bits=4` would load it. All layers are alike, so only the first is rounded."""
    network = model.network
    first = {
        name: quant.quantize(part.weight, 4, GROUP_SIZE)
        for name, part in vars(network.layers[0]).items()
        if isinstance(part, Linear)
    }
    network.bits = 4
    network.layers = [
        replace(layer, **{name: Linear(_copy_of(w), None) for name, w in first.items()})
        for layer in network.layers
    ]
    return model
