"""What the sampling functions accept, and the errors for what they do not.

A `check_` function only raises. A `checked_` one also returns the argument, in the
form that the launchers take.
"""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..runtime import Array, array_of, asnumpy, library_of, whole_number
from .kernels import TYPES

MAX_VOCABULARY = 2**20
MAX_BATCH = 65_535
MAX_HISTORY = 2**20
MAX_LOGPROBS = 20

_FLOAT = np.finfo(np.float32)
_INT_MAX = 2**31 - 1


class Range(NamedTuple):
    """The values that a setting may have, and how an error describes them."""

    low: float
    high: float
    words: str
    is_whole: bool = False


_FINITE = Range(float(_FLOAT.min), float(_FLOAT.max), "a finite number")
_FRACTION = Range(0, 1, "from 0 to 1")
_COUNT = Range(0, _INT_MAX, "a whole number from 0 to 2**31 - 1", is_whole=True)
_RANGES = {
    "temperature": Range(0, _FINITE.high, "0 or more, and finite"),
    "top_k": Range(0, np.inf, "a whole number, 0 or more", is_whole=True),
    "top_p": _FRACTION,
    "min_p": _FRACTION,
    "repetition_penalty": Range(
        float(_FLOAT.tiny), _FINITE.high, "above 0, and finite"
    ),
    "presence_penalty": _FINITE,
    "frequency_penalty": _FINITE,
    "min_length": _COUNT,
    "step": _COUNT,
}


def _real_array(name: str, value: object) -> Array:
    array = array_of(name, value)
    if array.dtype.kind not in "iuf" and array.dtype not in TYPES:
        given = array.dtype if library_of(value) else repr(value)[:60]
        raise TypeError(f"{name} must hold real numbers, not {given}")
    return array


def checked_setting(name: str, value: ArrayLike, like: str | None = None) -> np.ndarray:
    """A setting's values as a NumPy array, if they are all in its range.

    `like` names the setting whose range applies, if that is not `name`.
    """
    low, high, words, is_whole = _RANGES[like or name]
    # Too large for NumPy's integers, but Python can compare it.
    if type(value) is int and abs(value) >= 2**63:
        if not low <= value <= high:
            raise ValueError(f"{name} must be {words}, not {value}")
        value = _INT_MAX if is_whole else float(value)
    given = asnumpy(_real_array(name, value))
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


def checked_per_row(
    name: str, value: ArrayLike, rows: int, like: str | None = None
) -> np.ndarray:
    values = checked_setting(name, value, like)
    check_one_or_per_row(name, values, rows)
    return np.broadcast_to(values, rows)


def check_one_or_per_row(name: str, values: Array, rows: int) -> None:
    if values.shape not in ((), (1,), (rows,)):
        raise ValueError(
            f"{name} must be one number, or one for each of the {rows} rows, not of"
            f" shape {values.shape}"
        )


def checked_logits(logits: object) -> Array:
    array = _real_array("logits", logits)
    if array.ndim != 2:
        advice = "; for one row, pass logits[None]" if array.ndim == 1 else ""
        raise ValueError(
            f"logits must have the shape [batch, vocabulary], not {array.shape}{advice}"
        )
    if array.shape[0] > MAX_BATCH or not 1 <= array.shape[1] <= MAX_VOCABULARY:
        limits = f"at most {MAX_BATCH:,} rows, of 1 to {MAX_VOCABULARY:,} tokens"
        raise ValueError(f"logits may have {limits}, not the shape {array.shape}")
    return array


def checked_vocab_size(vocab_size: int | None, width: int) -> int:
    if vocab_size is None:
        return width
    return whole_number("vocab_size", vocab_size, 1, width)


def checked_bias(bias: object, rows: int) -> Array | None:
    """One row of bias, or one for each row of the logits. -inf bans a token."""
    if bias is None:
        return None
    array = _real_array("bias", bias)
    if array.ndim not in (1, 2) or (array.ndim == 2 and len(array) not in (1, rows)):
        raise ValueError(
            f"bias must have the shape [vocabulary] or [{rows}, vocabulary], not"
            f" {array.shape}"
        )
    if not (array.astype(np.float32) < np.inf).all():
        raise ValueError("bias must not hold NaN or +inf")
    return array[None] if array.ndim == 1 else array


def check_bias_width(bias: Array | None, vocab_size: int, width: int) -> None:
    if bias is not None and bias.shape[1] not in (vocab_size, width):
        raise ValueError(
            f"bias must have a value for each of the {vocab_size:,} tokens, not"
            f" {bias.shape[1]:,} values"
        )


def _check_length(name: str, length: int) -> None:
    if length > MAX_HISTORY:
        raise ValueError(
            f"{name} may have at most {MAX_HISTORY:,} tokens a row, not {length:,}"
        )


def _padded(name: str, rows: Sequence[object]) -> np.ndarray:
    """Lists of token ids as one matrix, padded with -1."""
    lists = [asnumpy(_real_array(name, row)) for row in rows]
    if any(row.ndim != 1 for row in lists):
        raise ValueError(
            f"{name} must have a list of token ids for each row,"
            " as [[5, 7]] has for one"
        )
    if any(row.size and row.dtype.kind not in "iu" for row in lists):
        raise TypeError(f"{name} must hold token ids, which are whole numbers")
    longest = max(map(len, lists), default=0)
    _check_length(name, longest)
    table = np.full((len(lists), longest), -1, np.int64)
    for line, row in zip(table, lists, strict=True):
        line[: len(row)] = row
    return table


def checked_history(history: object, rows: int) -> Array | None:
    """The history as a matrix padded with -1, or None if it is empty.

    The ids are not checked, since reading them would wait for the GPU.
    """
    if history is None:
        return None
    # How NumPy and pandas hold ragged lists.
    if isinstance(history, np.ndarray) and history.dtype == object:
        history = history.tolist()
    if isinstance(history, list | tuple):
        array = _padded("history", history)
    else:
        array = _real_array("history", history)
    if array.ndim != 2 or len(array) != rows:
        raise ValueError(
            f"history must have the shape [{rows}, length], not {array.shape}"
        )
    _check_length("history", array.shape[1])
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(
            f"history must hold token ids, which are whole numbers, not {array.dtype}"
        )
    return array if array.size else None


def check_token_ids(name: str, ids: Array | None, vocab_size: int) -> None:
    if ids is None or ids.size == 0:
        return
    for token in (int(ids.min()), int(ids.max())):
        if not -1 <= token < vocab_size:
            raise ValueError(
                f"{name} holds {token}, but token ids run from 0 to {vocab_size - 1:,}"
                " (and -1 pads)"
            )


def checked_end_ids(value: object) -> tuple[int, ...]:
    """One row's end tokens as a tuple, without any padding."""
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
    rows = [sorted(set(ids)) for ids in end_ids]
    longest = max(map(len, rows), default=0)
    _check_length("end_ids", longest)
    padded = [row + [-1] * (longest - len(row)) for row in rows]
    return np.array(padded, np.int32).reshape(len(rows), longest)


def checked_logit_bias(value: object) -> dict[int, float] | None:
    """A copy of one row's logit bias, or None if it is empty."""
    if value is None:
        return None
    if not isinstance(value, Mapping):
        raise TypeError(
            f"logit_bias must be a dict from token ids to numbers, not {value!r:.60}"
        )
    biases = {}
    for key, bias in value.items():
        token = whole_number("a token id in logit_bias", key, 0, MAX_VOCABULARY - 1)
        if not isinstance(bias, Real) or isinstance(bias, bool):
            raise TypeError(f"logit_bias[{token}] must be a number, not {bias!r:.60}")
        number = bias if isinstance(bias, int) else float(bias)
        if not (abs(number) <= _FINITE.high or number == -np.inf):
            raise ValueError(
                f"logit_bias[{token}] must be a finite number or -inf, not {bias!r:.60}"
            )
        biases[token] = float(number)
    return biases or None


def bias_table(
    biases: Sequence[Mapping[int, float] | None],
) -> tuple[np.ndarray, np.ndarray]:
    """The rows' logit biases for the kernel: the tokens, padded with -1, and values."""
    longest = max(map(len, filter(None, biases)), default=0)
    tokens = np.full((len(biases), longest), -1, np.int32)
    values = np.zeros(tokens.shape, np.float32)
    if longest:
        for row, bias in enumerate(biases):
            if bias:
                tokens[row, : len(bias)] = list(bias)
                values[row, : len(bias)] = list(bias.values())
    return tokens, values
