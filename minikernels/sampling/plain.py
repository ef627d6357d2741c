"""The launcher of plain.cu: one block a row, and one launch from logits to token."""

import numpy as np
from numpy.typing import ArrayLike

from ..runtime import Array, ceil_div
from . import kernels
from .launchers import THREADS
from .params import Columns, Params
from .sampler import run_checked
from .workspace import Inputs, Workspace

MAX_VOCABULARY = 2**18  # A bit for each token must fit in shared memory.


def sample(
    logits: Array, params: Params, *, history: Array | None = None, step: ArrayLike = 0
) -> Array:
    """Draws each row's next token, as `sampling.sample` does, in one launch.

    It has temperature, the repetition penalty, top-k and top-p. Every row must be
    greedy, or have a `top_k` from 1 to 256.
    """
    return run_checked(forward, logits, params, history, step)


def forward(workspace: Workspace, inputs: Inputs, out: Array) -> None:
    """Fills `out` with a token for each row."""
    _check_supported(workspace.host, inputs.vocab_size)
    rows, width = inputs.logits.shape
    if rows == 0:
        return
    args = (
        workspace.input("logits", inputs.logits, np.float32),
        inputs.history,
        workspace.device["temperature"],
        workspace.device["repetition_penalty"],
        workspace.device["top_k"],
        workspace.device["top_p"],
        workspace.device["seed"],
        workspace.generated_by_row(inputs),
        out,
        0 if inputs.history is None else inputs.history.shape[1],
        inputs.vocab_size,
        width,
    )
    seen_bytes = 4 * ceil_div(inputs.vocab_size, 32)
    kernels.get("plain_sampler")(rows, THREADS, args, shared_mem=seen_bytes)


def _check_supported(settings: Columns, vocab_size: int) -> None:
    for k in settings["top_k"].tolist():
        if not 1 <= k <= THREADS:
            raise ValueError(
                f"top_k must be from 1 to {THREADS} in the plain sampler, not {k}"
            )
    for name in ("min_p", "presence_penalty", "frequency_penalty", "min_length"):
        if settings[name].any():
            raise ValueError(f"{name} must be 0: the plain sampler has no such stage")
    if vocab_size > MAX_VOCABULARY:
        raise ValueError(
            f"logits may have at most {MAX_VOCABULARY:,} tokens a row in the plain"
            f" sampler, not {vocab_size:,}"
        )
