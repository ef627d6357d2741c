"""A reader's verifier: the function that turns drafts into tokens, in place of ours.

It is called as `verifier(p, q, drafted, starts, uniforms)`. A request has a row for
each drafted token and one more, from `starts[r]` to just before `starts[r + 1]`. The
result has a token for each row that the request keeps, and -1 for the others.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ..runtime import Array, Call, asnumpy, library_of
from .operations import OverrideError

Verifier = Callable[[Array, Array, Array, Array, Array], Array]


def checked_tokens(
    verifier: Verifier,
    p: Array,
    q: Array,
    drafted: Array,
    starts: Array,
    uniforms: Array,
) -> list[int]:
    """The verifier's result. `OverrideError` says why it cannot be right."""
    # These are copied first, since the verifier could write to its arguments.
    given = asnumpy(p > 0), asnumpy(drafted).tolist(), asnumpy(starts).tolist()
    with Call(p=p) as call:
        try:
            result = verifier(p, q, drafted, starts, uniforms)
            call.backend.synchronize()  # A GPU reports a crash only at a wait.
        except Exception as error:
            kind = type(error).__name__
            raise OverrideError(f"the verifier raised {kind}: {error}") from error
    found = asnumpy(result) if library_of(result) else None
    if found is None or found.shape != (len(p),) or found.dtype.kind != "i":
        raise OverrideError(
            f"the verifier returned {result!r:.60}, and must return an array of"
            f" {len(p):,} whole numbers"
        )
    tokens: list[int] = found.tolist()
    if problem := problem_with(tokens, *given):
        raise OverrideError(f"the verifier's {problem}")
    return tokens


def problem_with(
    tokens: list[int], is_possible: np.ndarray, drafted: list[int], starts: list[int]
) -> str | None:
    """What is wrong with a result, whatever the random numbers were, or None.

    `is_possible` is `p > 0`.
    """
    vocab_size = is_possible.shape[1]
    for start, end in pairwise(starts):
        is_kept = True
        for row in range(start, end):
            token = tokens[row]
            said = f"result[{row}] is {token}"
            if not is_kept:
                if token != -1:
                    return f"{said}, and should be -1: it comes after a rejection"
                continue
            if token == -1 and row > start:
                needs = "the bonus token" if row == end - 1 else "a token too"
                return (
                    f"{said}, but the row before kept its drafted token, so this row"
                    f" needs {needs}"
                )
            if not 0 <= token < vocab_size:
                return f"{said}, and should be a token, from 0 to {vocab_size - 1:,}"
            if not is_possible[row, token]:
                return f"{said}, but p[{row}, {token}] is 0"
            is_kept = token == drafted[row]
    return None
