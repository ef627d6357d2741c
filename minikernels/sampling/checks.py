"""What the sampling functions accept, and the errors for what they do not."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..runtime import Array, array_of, asnumpy, library_of, whole_number
from .kernels import TYPES

MAX_VOCABULARY = 2**20
MAX_BATCH = 65_535
MAX_HISTORY = 2**20

_FLOAT = np.finfo(np.float32)
_INT_MAX = 2**31 - 1
_FINITE = (float(_FLOAT.min), float(_FLOAT.max), "a finite number")
_SHARE = (0, 1, "from 0 to 1")
_COUNT = (0, _INT_MAX, "a whole number from 0 to 2**31 - 1")
_RANGES: dict[str, tuple[float, float, str]] = {
    "temperature": (0, float(_FLOAT.max), "0 or more, and finite"),
    "top_k": (0, np.inf, "a whole number, 0 or more"),
    "top_p": _SHARE,
    "min_p": _SHARE,
    "repetition_penalty": (
        float(_FLOAT.tiny),
        float(_FLOAT.max),
        "above 0, and finite",
    ),
    "presence_penalty": _FINITE,
    "frequency_penalty": _FINITE,
    "min_length": _COUNT,
    "step": _COUNT,
}


def _array(name: str, value: Any) -> Array:
    array = array_of(name, value)
    if array.dtype.kind not in "iuf" and array.dtype not in TYPES:
        given = array.dtype if library_of(value) else repr(value)[:60]
        raise TypeError(f"{name} must hold real numbers, not {given}")
    return array


def setting(name: str, value: Any, *, like: str | None = None) -> np.ndarray:
    """A setting's values on the host.

    `like` is the setting whose range applies, if that has another name.
    """
    low, high, words = _RANGES[like or name]
    is_whole = "whole" in words
    # Too large for NumPy's integers, but Python can compare it.
    if type(value) is int and abs(value) >= 2**63:
        if not low <= value <= high:
            raise ValueError(f"{name} must be {words}, not {value}")
        value = _INT_MAX if is_whole else float(value)
    given = asnumpy(_array(name, value))
    if is_whole and given.dtype.kind not in "iu" and given.size:
        raise TypeError(f"{name} must be {words}, not {given.flat[0]}")
    values = given.astype(np.float64)
    bad = ~((values >= low) & (values <= high))  # NaN is bad too.
    if bad.any():
        raise ValueError(f"{name} must be {words}, not {given[bad].flat[0]!s}")
    # float32 would round a tiny one to 0, which the kernels take to mean no scaling.
    if name == "temperature":
        values[(values > 0) & (values < _FLOAT.tiny)] = _FLOAT.tiny
    return np.minimum(values, _INT_MAX).astype(np.int32) if is_whole else values


def per_row(name: str, value: Any, rows: int, *, like: str | None = None) -> np.ndarray:
    values = setting(name, value, like=like)
    one_or_each(name, values, rows)
    return np.broadcast_to(values, rows)


def one_or_each(name: str, values: Array, rows: int) -> None:
    if values.shape not in ((), (1,), (rows,)):
        raise ValueError(
            f"{name} must be one number, or one for each of the {rows} rows, not of"
            f" shape {values.shape}"
        )


def logits_of(logits: Any) -> Array:
    array = _array("logits", logits)
    if array.ndim != 2:
        advice = "; for one row, pass logits[None]" if array.ndim == 1 else ""
        raise ValueError(
            f"logits must have the shape [batch, vocabulary], not {array.shape}{advice}"
        )
    if array.shape[0] > MAX_BATCH or not 1 <= array.shape[1] <= MAX_VOCABULARY:
        limits = f"at most {MAX_BATCH:,} rows, of 1 to {MAX_VOCABULARY:,} tokens"
        raise ValueError(f"logits may have {limits}, not the shape {array.shape}")
    return array


def vocab_size_of(vocab_size: Any, width: int) -> int:
    if vocab_size is None:
        return width
    return whole_number("vocab_size", vocab_size, 1, width)


def bias_of(bias: Any, rows: int) -> Array | None:
    """One row of bias, or one for each row of the logits. -inf bans a token."""
    if bias is None:
        return None
    array = _array("bias", bias)
    if array.ndim not in (1, 2) or (array.ndim == 2 and len(array) not in (1, rows)):
        raise ValueError(
            f"bias must have the shape [vocabulary] or [{rows}, vocabulary], not"
            f" {array.shape}"
        )
    if not (array.astype(np.float32) < np.inf).all():
        raise ValueError("bias must not hold NaN or +inf")
    return array[None] if array.ndim == 1 else array


def bias_fits(bias: Array | None, vocab_size: int, width: int) -> None:
    if bias is not None and bias.shape[1] not in (vocab_size, width):
        raise ValueError(
            f"bias must have a value for each of the {vocab_size:,} tokens, not"
            f" {bias.shape[1]:,} values"
        )


def _padded(name: str, rows: Sequence[Any]) -> np.ndarray:
    lists = [asnumpy(_array(name, row)) for row in rows]
    if any(row.ndim != 1 for row in lists):
        raise ValueError(
            f"{name} must have a list of token ids for each row,"
            " as [[5, 7]] has for one"
        )
    if any(row.size and row.dtype.kind not in "iu" for row in lists):
        raise TypeError(f"{name} must hold token ids, which are whole numbers")
    longest = max(map(len, lists), default=0)
    if longest > MAX_HISTORY:
        raise ValueError(
            f"{name} may have at most {MAX_HISTORY:,} tokens a row, not {longest:,}"
        )
    table = np.full((len(lists), longest), -1, np.int64)
    for line, row in zip(table, lists, strict=True):
        line[: len(row)] = row
    return table


def history_of(history: Any, rows: int) -> Array | None:
    """The history as a matrix, or None if it is empty.

    Lists of unequal length are padded with -1. The ids are not looked at.
    """
    if history is None:
        return None
    # How NumPy and pandas hold ragged lists.
    if isinstance(history, np.ndarray) and history.dtype == object:
        history = history.tolist()
    if isinstance(history, list | tuple):
        array = _padded("history", history)
    else:
        array = _array("history", history)
    if array.ndim != 2 or len(array) != rows:
        raise ValueError(
            f"history must have the shape [{rows}, length], not {array.shape}"
        )
    if array.shape[1] > MAX_HISTORY:
        raise ValueError(
            f"history may have at most {MAX_HISTORY:,} tokens a row, not"
            f" {array.shape[1]:,}"
        )
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(
            f"history must hold token ids, which are whole numbers, not {array.dtype}"
        )
    return array if array.size else None


def ids_fit(name: str, ids: Array | None, vocab_size: int) -> None:
    if ids is None or ids.size == 0:
        return
    for token in (int(ids.min()), int(ids.max())):
        if not -1 <= token < vocab_size:
            raise ValueError(
                f"{name} holds {token}, but token ids run from 0 to {vocab_size - 1:,}"
                " (and -1 pads)"
            )


def end_ids_of(value: Any) -> tuple[int, ...]:
    """One row's end tokens."""
    ids = asnumpy(value).tolist() if library_of(value) else value
    if not isinstance(ids, list | tuple | set | frozenset | range):
        ids = [ids]
    return tuple(
        whole_number("end_ids", each, -1, MAX_VOCABULARY - 1)
        for each in ids
        if each != -1
    )


def end_table(end_ids: Sequence[tuple[int, ...]]) -> np.ndarray:
    """The rows' end tokens for the kernels: in rising order, and padded with -1."""
    return _padded("end_ids", [sorted(set(ids)) for ids in end_ids]).astype(np.int32)
