"""The `apply_` functions, which each run one stage by itself.

Each returns new logits of the input's type, and leaves the input as it is.
`top_logprobs` is here too, since it also is one kernel by itself.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..runtime import Array, Call, array_of, asnumpy, library_of, view, whole_number
from . import checks, kernels, launchers

_NEUTRAL = {"multiplicative": 1, "additive": 0, "none": None}


def _working_copy(call: Call, logits: Array) -> Array:
    array = checks.checked_logits(logits)
    return call.copy(array, array.dtype if array.dtype in kernels.TYPES else np.float32)


def _result(call: Call, logits: Array, changed: Array) -> Array:
    """Returns the changed logits. Those given as float64 go back to float64."""
    is_float64 = library_of(logits) and view(logits).dtype == np.float64
    return call.result(call.copy(changed, np.float64) if is_float64 else changed)


def apply_temperature(
    logits: Array,
    temperature: ArrayLike,
    *,
    bias: Array | None = None,
    vocab_size: int | None = None,
) -> Array:
    """Computes `(logits + bias) / (temperature + 1e-6)`.

    A temperature of 0 or 1 does not scale. Columns from `vocab_size` on are padding,
    and get the type's lowest finite value.
    """
    with Call(logits=logits, bias=bias) as call:
        changed = _working_copy(call, logits)
        rows, width = changed.shape
        temperatures = checks.checked_per_row("temperature", temperature, rows)
        vocab_size = checks.checked_vocab_size(vocab_size, width)
        bias = checks.checked_bias(bias, rows)
        checks.check_bias_width(bias, vocab_size, width)
        is_neutral = np.isin(temperatures, (0, 1)).all()
        if rows and (bias is not None or vocab_size < width or not is_neutral):
            if np.ndim(temperature) == 0:
                one_or_each = float(temperatures[0])
            else:
                one_or_each = call.copy(temperatures, np.float32)
            if bias is not None:
                bias = call.input(bias, np.float32)
            launchers.temperature(changed, one_or_each, bias, vocab_size)
        return _result(call, logits, changed)


def apply_repetition_penalty(
    logits: Array, history: Array, penalty: ArrayLike, *, kind: str = "multiplicative"
) -> Array:
    """Penalises each token of a row's history once. `history` is padded with -1.

    "multiplicative" divides a positive logit by the penalty and multiplies a negative
    one; "additive" subtracts it.
    """
    if not isinstance(kind, str) or kind not in _NEUTRAL:
        raise ValueError(
            f"kind must be one of {', '.join(map(repr, _NEUTRAL))}, not {kind!r}"
        )
    with Call(logits=logits, history=history) as call:
        changed = _working_copy(call, logits)
        rows, width = changed.shape
        like = "repetition_penalty" if kind == "multiplicative" else "presence_penalty"
        penalties = checks.checked_per_row("penalty", penalty, rows, like=like)
        history = checks.checked_history(history, rows)
        checks.check_token_ids("history", history, width)
        is_neutral = kind == "none" or (penalties == _NEUTRAL[kind]).all()
        if history is not None and not is_neutral:
            penalties = call.copy(penalties, np.float32)
            history = call.input(history, np.int32)
            scratch = call.empty(history.shape, np.float32)
            launchers.repetition(changed, kind, penalties, history, scratch, width)
        return _result(call, logits, changed)


def apply_min_length(
    logits: Array, generated: ArrayLike, min_length: ArrayLike, end_ids: object
) -> Array:
    """Masks a row's end tokens while `generated < min_length`.

    They get the type's lowest finite value, unless they are all that the row has left.

    `end_ids` is one id or a tuple of ids for every row, or else a list or array with an
    id or some ids for each row.
    """
    with Call(logits=logits) as call:
        changed = _working_copy(call, logits)
        rows, width = changed.shape
        generated = checks.checked_per_row("generated", generated, rows, like="step")
        min_lengths = checks.checked_per_row("min_length", min_length, rows)
        table = _end_table(end_ids, rows)
        checks.check_token_ids("end_ids", table, width)
        if table.size and (generated < min_lengths).any():
            launchers.min_length(
                changed,
                call.copy(generated),
                call.copy(min_lengths),
                call.copy(table),
                width,
            )
        return _result(call, logits, changed)


def apply_bitmask(logits: Array, bitmask: Array) -> Array:
    """Gives -inf to each token whose bit is 0, and to any past the mask's end.

    `bitmask` has a row of 32-bit words for each row of the logits. Token t has bit
    t % 32 of word t // 32.
    """
    with Call(logits=logits, bitmask=bitmask) as call:
        changed = _working_copy(call, logits)
        rows = len(changed)
        masks = array_of("bitmask", bitmask)
        if masks.dtype not in (np.int32, np.uint32):
            raise TypeError(f"bitmask must be int32 or uint32, not {masks.dtype}")
        if masks.ndim != 2 or len(masks) != rows or not masks.shape[1]:
            raise ValueError(
                f"bitmask must have the shape [{rows}, words], not {masks.shape}"
            )
        if rows:
            every_row = call.copy(np.arange(rows), np.int32)
            launchers.bitmask(changed, call.input(masks, masks.dtype), every_row)
        return _result(call, logits, changed)


def top_logprobs(logits: Array, tokens: Array, n: int) -> tuple[Array, Array]:
    """Ids and their log-probabilities, each [batch, 1 + n].

    A row has its entry of `tokens` first, and then its `n` most likely tokens.
    """
    with Call(logits=logits, tokens=tokens) as call:
        scores = call.input(checks.checked_logits(logits), np.float32)
        rows, width = scores.shape
        n = whole_number("n", n, 0, min(checks.MAX_LOGPROBS, width))
        drawn = array_of("tokens", tokens)
        if drawn.shape != (rows,) or (rows and drawn.dtype.kind not in "iu"):
            raise ValueError(f"tokens must have an id for each of the {rows} rows")
        checks.check_token_ids("tokens", drawn, width)
        ids = call.empty((rows, 1 + n), np.int32)
        logprobs = call.empty(ids.shape, np.float32)
        if rows:
            launchers.top_logprobs(scores, call.input(drawn, np.int32), ids, logprobs)
        return call.result(ids), call.result(logprobs)


def _end_table(end_ids: object, rows: int) -> np.ndarray:
    entries = asnumpy(end_ids).tolist() if library_of(end_ids) else end_ids
    if isinstance(entries, list) and len(entries) == rows:
        return checks.end_table([checks.checked_end_ids(entry) for entry in entries])
    if isinstance(entries, list) and len(entries) > 1 and rows > 1:
        raise ValueError(
            f"end_ids must have an entry for each of the {rows} rows, not"
            f" {len(entries)} entries; to give every row the same ids, pass a tuple"
        )
    return checks.end_table([checks.checked_end_ids(entries)]).repeat(rows, axis=0)
