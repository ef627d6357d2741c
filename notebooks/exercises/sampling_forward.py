"""Chapter 02: the filters and the draw."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from minikernels.runtime import ceil_div
from minikernels.sampling import reference
from minikernels.workbook.exercises import (
    BLOCK,
    UNWRITTEN,
    Draw,
    Floats,
    Inputs,
    KernelExercise,
    OneOf,
    Size,
    Trial,
    edited,
)

from ._shared import LOGITS, LONG, tenths

_KEEP_MIN_P = """
__global__ void keep_min_p(float* logits, float largest, float p, int n) {
  int token = blockIdx.x * blockDim.x + threadIdx.x;
  if (token >= n) return;
  if (expf(logits[token] - largest) < p) logits[token] = -INFINITY;
}
"""
_TOO_SMALL = "expf(logits[token] - largest) < p"


def _min_p_trial(draw: Draw, n: int, block: int, p: float) -> Trial:
    logits = draw.floats("logits", n)
    if p < 1:  # Rounding could decide the fate of a token that is right at the cutoff.
        cutoff = logits.max() + np.log(p)
        logits[np.abs(logits - cutoff) < 0.01] -= 1
    arguments = {"logits": logits, "largest": float(logits.max()), "p": p, "n": n}
    expected = {"logits": reference.min_p(logits, p)}
    return Trial(ceil_div(n, block), block, arguments, expected)


KEEP_MIN_P = KernelExercise(
    name="keep_min_p",
    solution=_KEEP_MIN_P,
    starter=edited(_KEEP_MIN_P, _TOO_SMALL, "false /* your test here */"),
    hints=[
        "The ratio of two probabilities needs no sum: both have the same divisor.",
        "Subtract before you call `expf`: in float32, exp(-200) is 0.",
    ],
    inputs=Inputs(
        _min_p_trial,
        n=LONG,
        block=BLOCK,
        p=OneOf(0.3, 0.0, 0.001, 1.0),
        logits=Floats(1000, masks=(-np.inf,)),
    ),
)

_KEEP_TOP_K = """
__global__ void keep_top_k(const float* logits, float* kept, int k, int n) {
  int token = blockIdx.x * blockDim.x + threadIdx.x;
  if (token >= n) return;
  int ahead = 0;
  for (int other = 0; other < n; other++) {
    bool wins_tie = logits[other] == logits[token] && other < token;
    if (logits[other] > logits[token] || wins_tie) ahead++;
  }
  kept[token] = ahead < k ? logits[token] : -INFINITY;
}
"""


def _top_k_trial_of(logits: np.ndarray, k: int, block: int) -> Trial:
    n = len(logits)
    arguments = {"logits": logits, "kept": UNWRITTEN, "k": k, "n": n}
    expected = {"kept": reference.top_k(logits, k)}
    return Trial(ceil_div(n, block), block, arguments, expected)


def _top_k_trial(draw: Draw, k: int, block: int, n: int) -> Trial:
    return _top_k_trial_of(draw.floats("logits", n), k, block)


def _top_k_trials(rng: np.random.Generator) -> Iterator[Trial]:
    yield _top_k_trial_of(tenths(rng, 3, 5), k=2, block=32)
    yield _top_k_trial_of(np.array([1, 3, 3, 3], np.float32), k=2, block=32)


KEEP_TOP_K = KernelExercise(
    name="keep_top_k",
    solution=_KEEP_TOP_K,
    starter="""
__global__ void keep_top_k(const float* logits, float* kept, int k, int n) {
  int token = blockIdx.x * blockDim.x + threadIdx.x;
  if (token >= n) return;
  int ahead = 0;
  // Count the tokens that are ahead of this one.
  kept[token] = ahead < k ? logits[token] : -INFINITY;
}
""",
    hints=[
        "Loop over all `n` tokens.",
        "Another token is ahead if its logit is larger, or equal with a lower id.",
    ],
    trials=_top_k_trials,
    inputs=Inputs(
        _top_k_trial,
        together=[{"k": 290, "n": 300}],
        k=Size(400),
        block=replace(BLOCK, most=128),
        n=Size(400),
        logits=LOGITS,
    ),
)

_THROW_DART = """
__global__ void throw_dart(const int* weights, const int* darts, const bool* skip,
                           int* tokens, int rows, int width) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows || skip[row]) return;
  int prefix_sum = 0;
  for (int token = 0; token < width; token++) {
    prefix_sum += weights[row * width + token];
    if (darts[row] < prefix_sum) {
      tokens[row] = token;
      return;
    }
  }
}
"""


def _dart_trial(draw: Draw, width: int, rows: int, block: int, heaviest: int) -> Trial:
    weights = draw.ids(heaviest + 1, rows, width)
    weights[weights.sum(axis=1) == 0, 0] = 1
    cdf = weights.cumsum(axis=1)
    # Each dart is just on one side of an edge, and the last walk goes all the way.
    edges = cdf[np.arange(rows), draw.ids(width, rows)]
    darts = (edges - draw.ids(2, rows)).clip(0, cdf[:, -1] - 1).astype(np.int32)
    skip = np.arange(rows) % 3 == 1
    others = draw.rng.integers(100, 200, rows, np.int32)
    arguments = {
        "weights": weights,
        "darts": darts,
        "skip": skip,
        "tokens": others,
        "rows": rows,
        "width": width,
    }
    drawn = (cdf <= darts[:, None]).sum(axis=1)
    expected = {"tokens": np.where(skip, others, drawn).astype(np.int32)}
    return Trial(ceil_div(rows, block), block, arguments, expected)


THROW_DART = KernelExercise(
    name="throw_dart",
    solution=_THROW_DART,
    starter=_THROW_DART.split("{")[0] + "{\n  // Your kernel here.\n}",
    hints=[
        (
            "Find the thread's row, and return if there is no such row or it is"
            " skipped. Test them in that order."
        ),
        (
            "Keep a prefix sum of the row's weights, and stop at the first token"
            " that takes it above `darts[row]`."
        ),
    ],
    inputs=Inputs(
        _dart_trial,
        together=[{"rows": 12, "width": 20_000, "heaviest": 30_000}],
        width=LONG,
        rows=LONG,
        block=BLOCK,
        heaviest=OneOf(2, 30_000, says="A weight is 0 to 30,000."),
    ),
)
