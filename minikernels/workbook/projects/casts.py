"""Lets a function that takes one type of floats do an operation in another."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...lm import OPERATIONS
from ...runtime import (
    Array,
    Call,
    Kernel,
    KernelFolder,
    asnumpy,
    ceil_div,
    empty_beside,
)
from ..judging.case import Function

KERNELS = KernelFolder(Path(__file__).parent)
_BLOCK = 256


def with_casts(
    function: Function, operation: str, model_dtype: np.dtype, dtype: np.dtype
) -> Function:
    """Casts the arguments that have the model's type to `dtype`, and the result back.

    No cast is kept for the next call: a second copy of the weights might not fit.
    """

    def cast_and_call(*args: Any) -> Array:
        shape, result_dtype = OPERATIONS[operation].result(*args)
        given = list(args)
        for index, rows in _rows_in_use(operation, args).items():
            given[index] = _cast_rows(args[index], rows, dtype)
        for index, each in enumerate(given):
            if _has_type(each, model_dtype):
                given[index] = _cast(each, dtype)
        result = function(*given)
        if not _has_type(result, dtype) or result.shape != shape:
            return result  # The model will say what is wrong with it.
        if dtype == np.float16 and not np.isfinite(asnumpy(result)).all():
            raise OverflowError(
                "its result holds NaN or infinity. It works in float16, whose largest"
                f" number is 65,504, and the numbers of a model in {model_dtype} can be"
                " larger. For such a model, load it in float32"
            )
        return _cast(result, result_dtype)

    return cast_and_call


def is_cast(kernel: Kernel) -> bool:
    return kernel.name.startswith(("cast<", "cast_rows<"))


def _has_type(value: object, dtype: np.dtype) -> bool:
    return hasattr(value, "dtype") and value.dtype == dtype


def _cast(x: Array, dtype: DTypeLike) -> Array:
    if x.dtype == dtype:
        return x
    with Call(x=x) as call:
        y = call.empty(x.shape, dtype)
        kernel = KERNELS.get("cast", x.dtype, y.dtype)
        kernel(ceil_div(x.size, _BLOCK), _BLOCK, (call.input(x), y, x.size))
        return call.result(y)


def _cast_rows(x: Array, rows: np.ndarray, dtype: np.dtype) -> Array:
    with Call(x=x) as call:
        y = call.empty(x.shape, dtype)
        width = x.shape[-1]
        args = (call.input(x), y, call.copy(rows, np.int64), width)
        KERNELS.get("cast_rows", x.dtype, dtype)(len(rows), min(width, _BLOCK), args)
        return call.result(y)


def _rows_in_use(operation: str, args: tuple[Any, ...]) -> dict[int, np.ndarray]:
    """For each large argument of which a call reads little, the rows that it reads."""
    if operation == "embed":
        return {1: np.unique(asnumpy(args[0]))}
    if operation == "attention":
        _, k_cache, _, block_table, seq_lens = args
        rows = _cache_rows(k_cache.shape, asnumpy(block_table), asnumpy(seq_lens))
        return {1: rows, 2: rows}
    return {}


def _cache_rows(
    shape: tuple[int, ...], block_table: np.ndarray, seq_lens: np.ndarray
) -> np.ndarray:
    """The rows of a KV cache that any token sees."""
    pages, kv_heads, page_size, _ = shape
    from_page_on = seq_lens[:, None] - page_size * np.arange(block_table.shape[1])
    is_seen = from_page_on > 0
    filled = np.zeros(pages, int)
    np.maximum.at(filled, block_table[is_seen], from_page_on[is_seen])
    in_use = np.arange(page_size) < filled[:, None, None]
    return np.flatnonzero(in_use.repeat(kv_heads, axis=1))


def plus_bias(x: Array, bias: Array | None) -> Array:
    """`x` with the bias added to each row, if there is one."""
    if bias is None:
        return x
    y = empty_beside(x, x.shape, x.dtype)
    kernel = KERNELS.get("add_bias", x.dtype)
    kernel(ceil_div(x.size, _BLOCK), _BLOCK, (x, bias, y, x.size, len(bias)))
    return y
