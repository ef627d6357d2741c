"""The three penalties, in place."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from minikernels.workbook.exercises import Case, Draw, Inputs, KernelProject, OneOf

from .._shared import LOGITS, LONG, MANY, PADDING, WIDE, padded_history

_SOLUTION = '''
CUDA = r"""
__global__ void clear(int* counts, int size) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size) counts[i] = 0;
}

// In these two, a thread takes one place of one row's history. So only the logits of
// the tokens that are in it are ever touched.
__global__ void count(const int* history, int* counts, int vocab, int length) {
  size_t row = blockIdx.y;
  int pos = blockIdx.x * blockDim.x + threadIdx.x;
  if (pos >= length) return;
  int token = history[row * length + pos];
  if (token >= 0) atomicAdd(&counts[row * vocab + token], 1);
}

__global__ void penalize(float* logits, const int* history, int* counts, int vocab,
                         int length, float repetition, float presence,
                         float frequency) {
  size_t row = blockIdx.y;
  int pos = blockIdx.x * blockDim.x + threadIdx.x;
  if (pos >= length) return;
  int token = history[row * length + pos];
  if (token < 0) return;
  // Of all the threads that have this token, only the first gets its count.
  int times = atomicExch(&counts[row * vocab + token], 0);
  if (times == 0) return;
  float logit = logits[row * vocab + token];
  logit = logit < 0 ? logit * repetition : logit / repetition;
  logits[row * vocab + token] = logit - presence - frequency * times;
}
"""
CLEAR = mk.Kernel(CUDA, "clear")
COUNT = mk.Kernel(CUDA, "count")
PENALIZE = mk.Kernel(CUDA, "penalize")


def my_penalties(logits, history, repetition, presence, frequency):
    rows, vocab = logits.shape
    length = history.shape[1]
    counts = mk.empty(logits.shape, np.int32)
    CLEAR(mk.ceil_div(counts.size, 256), 256, (counts, counts.size))
    grid = (mk.ceil_div(length, 256), rows)
    COUNT(grid, 256, (history, counts, vocab, length))
    penalties = (repetition, presence, frequency)
    PENALIZE(grid, 256, (logits, history, counts, vocab, length, *penalties))
    return logits
'''


def _case_of(
    logits: np.ndarray,
    history: np.ndarray,
    repetition: float = 1.25,
    presence: float = 0.75,
    frequency: float = 0.125,
) -> Case:
    counts = np.zeros(logits.shape)
    rows, places = np.nonzero(history >= 0)
    np.add.at(counts, (rows, history[rows, places]), 1)
    scaled = np.where(logits < 0, logits * repetition, logits / repetition)
    expected = np.where(counts > 0, scaled - presence - frequency * counts, logits)
    args = {
        "logits": logits,
        "history": history,
        "repetition": repetition,
        "presence": presence,
        "frequency": frequency,
    }
    return Case(args, expected.astype(np.float32), 1e-4, 1e-5, in_place="logits")


def _case(
    draw: Draw, rows: int, length: int, vocab: int, padding: float, **penalties: float
) -> Case:
    history = padded_history(draw, vocab, padding, rows, length)
    if not padding:  # As in a real text, a few tokens come again and again.
        ranks = draw.rng.zipf(1.3, history.shape) % vocab
        history[:] = draw.rng.permutation(vocab)[ranks]
    return _case_of(draw.floats("logits", rows, vocab), history, **penalties)


def _cases(rng: np.random.Generator) -> Iterator[Case]:
    def case(history: list[list[int]], advice: str) -> Case:
        logits = np.tile(np.array([0.5, -2, 3, 1], np.float32), (len(history), 1))
        return replace(_case_of(logits, np.array(history, np.int32)), if_wrong=advice)

    advice = "The repetition penalty divides a positive logit, and multiplies the rest."
    yield case([[2, 1]], advice)
    advice = "Only the frequency penalty grows when a token comes again."
    yield case([[1, 3, 1, 1]], advice)
    yield case([[0, 0, -1], [-1, -1, -1], [2, 1, 2]], "A -1 in the history is padding.")


_OFF = {"frequency": 0.0, "presence": 0.0, "repetition": 1.0}

PENALTIES = KernelProject(
    name="my_penalties",
    chapter="04_penalties",
    solution=_SOLUTION,
    hints=[
        "Start with a thread for each logit, which counts its token in the history.",
        "The order is repetition, then presence, then frequency. Return `logits`.",
    ],
    traffic_hints=[
        "Most logits do not change. Give threads to the history, not the vocabulary.",
        "One thread must own each token: its first place in the history, say.",
    ],
    speed_hints=[
        "If every place looks at every other, the work grows as the length squared.",
        "Count with `atomicAdd`, in a table of your own that a first kernel clears.",
        "`atomicExch(&counts[token], 0)` gives the count to just one of the threads.",
    ],
    inputs=Inputs(
        _case,
        together=[
            {"rows": 2, "length": 1100, "vocab": 1500},
            {"length": 20_000, "vocab": 30_000},
            {"length": 69_999, "padding": 0.0},
            _OFF | {"length": 3},
            *(_OFF | {name: 0.5, "length": 3} for name in _OFF),
            *(_OFF | {name: -2.0, "length": 3} for name in ("presence", "frequency")),
        ],
        rows=MANY,
        length=LONG,
        vocab=WIDE,
        padding=PADDING,
        repetition=OneOf(1.25, 0.5, 1.0, 2.0),
        presence=OneOf(0.5, -2.0, 0.0, 2.0),
        frequency=OneOf(0.125, -2.0, 0.0, 0.5, 2.0),
        logits=LOGITS,
    ),
    cases=_cases,
    budget_sizes={"rows": 2, "vocab": 50_257, "length": 128, "padding": 0.0},
    budget={"global_load_sectors": 4000},
    timed_sizes=({"rows": 8, "vocab": 50_257, "length": 2048, "padding": 0.0},),
)
