"""The draw: greedy, or at a temperature."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from minikernels.sampling import SamplingParams
from minikernels.sampling.reference import softmax, uniform
from minikernels.workbook.exercises import (
    LOWEST,
    Case,
    Draw,
    Floats,
    Inputs,
    KernelProject,
    OneOf,
)
from minikernels.workbook.projects import with_filters

from .._shared import MANY, WIDE, tenths

_SOLUTION = '''
from minikernels.sampling.reference import uniform

SAMPLE = mk.Kernel(r"""
#include "reduce.cuh"

constexpr int WARPS = 16;
constexpr int THREADS = 32 * WARPS;

// A block takes a row. One pass finds the best token, which is all that greedy needs. A
// second sums the weights, and then one warp looks for the token that was drawn.
__global__ void sample(const float* logits, const float* temperatures,
                       const float* uniforms, int* tokens, int vocab) {
  int row = blockIdx.x;
  logits += (size_t)row * vocab;
  float temperature = temperatures[row];

  float best = -INFINITY;
  int best_token = vocab;
  for (int token = threadIdx.x; token < vocab; token += THREADS) {
    float logit = logits[token];
    if (logit > best) {
      best = logit;
      best_token = token;
    }
  }
  float largest = block_max(best);
  int offer = best == largest ? best_token : vocab;
  int greedy = block_reduce(offer, vocab, [](int a, int b) { return min(a, b); });
  if (temperature == 0) {
    if (threadIdx.x == 0) tokens[row] = greedy;
    return;
  }

  auto weight = [&](int token) {
    return token < vocab ? expf((logits[token] - largest) / temperature) : 0.0f;
  };
  // A warp takes a piece of the row, so that the pieces' sums are in the ids' order.
  __shared__ float sums[WARPS];
  int piece = (vocab + THREADS - 1) / THREADS * 32;
  int lane = threadIdx.x % 32;
  int warp = threadIdx.x / 32;
  float sum = 0;
  for (int i = lane; i < piece; i += 32) sum += weight(warp * piece + i);
  sum = warp_sum(sum);
  if (lane == 0) sums[warp] = sum;
  __syncthreads();
  if (warp > 0) return;

  // One warp narrows it down: to a piece, then to 32 tokens, then to one.
  float left = uniforms[row] * warp_sum(lane < WARPS ? sums[lane] : 0.0f);
  int start = 0;
  for (int other = 0; other < WARPS && sums[other] <= left; other++) {
    left -= sums[other];
    start += piece;
  }
  for (; start < vocab; start += 32) {
    float run = warp_sum(weight(start + lane));
    if (run > left) break;
    left -= run;
  }
  if (lane > 0) return;
  int token = start;
  while (token < vocab && weight(token) <= left) left -= weight(token++);
  // Rounding can carry the walk past the end, and then the best token will do.
  tokens[row] = token < vocab ? token : greedy;
}
""", "sample")


def my_sample(logits, params, history, steps):
    rows, vocab = logits.shape
    temperatures = [each.temperature for each in params]
    uniforms = []
    for each, step in zip(params, mk.asnumpy(steps)):
        uniforms.append(uniform(each.seed, int(step)))
    tokens = mk.empty(rows, np.int32)
    on_device = mk.asarray(temperatures, np.float32), mk.asarray(uniforms, np.float32)
    SAMPLE(rows, 512, (logits, *on_device, tokens, vocab))
    return tokens
'''

_SHOWN_ROWS = 6
_MARGIN = 2e-3  # Of the total weight: far more than float32's sums can be out by.


def _case_of(
    logits: np.ndarray, temperatures: Sequence[float], first_seed: int = 0
) -> Case:
    logits = np.array(logits, np.float32)
    rows = len(logits)
    steps = np.arange(1, rows + 1, dtype=np.int32)
    seeds = itertools.count(first_seed)
    params = []
    tokens = []
    for row, temperature, step in zip(
        logits, temperatures, steps.tolist(), strict=True
    ):
        seed, token = _sure_draw(row, temperature, step, seeds)
        params.append(SamplingParams(temperature=temperature, seed=seed))
        tokens.append(token)
    history = np.zeros((rows, 1), np.int32)
    args = {"logits": logits, "params": params, "history": history, "steps": steps}
    written = [
        f"(temperature {each.temperature:g}, u {uniform(each.seed or 0, step):.4f})"
        for step, each in enumerate(params[:_SHOWN_ROWS], 1)
    ]
    if rows > _SHOWN_ROWS:
        written.append("...")
    advice = ""
    winners = (logits == logits.max(axis=1, keepdims=True)).sum(axis=1)
    if winners.max() > 1 and not any(temperatures):
        advice = "Of equal logits, greedy picks the lowest id."
    elif np.abs(logits.max(axis=1)).max() > 50:
        advice = "These logits are far from 0, so subtract the largest before expf."
    shown = {"params": ", ".join(written)}
    return Case(args, np.array(tokens, np.int32), if_wrong=advice, shown=shown)


def _sure_draw(
    logits: np.ndarray, temperature: float, step: int, seeds: Iterator[int]
) -> tuple[int, int]:
    """A seed whose draw no rounding can change, and the token that it draws."""
    if temperature == 0:
        return next(seeds), int(logits.argmax())
    # The chapters add 1e-6 to a temperature, so an answer may do that too.
    chances, nearly = (
        softmax(logits.astype(np.float64) / (temperature + more)) for more in (0, 1e-6)
    )
    margin = min(_MARGIN, chances.max() / 4)
    edges = chances.cumsum(), nearly.cumsum()
    while True:
        seed = next(seeds)
        u = uniform(seed, step)
        tokens = np.ravel(
            [each.searchsorted([u - margin, u + margin]) for each in edges]
        )
        if tokens.min() == tokens.max():
            return seed, int(tokens[0])


def _case(draw: Draw, rows: int, vocab: int, temperature: float) -> Case:
    """Every second row is greedy, and the others take turns at two temperatures."""
    logits = draw.floats("logits", rows, vocab)
    temperatures = [temperature, 0.0, 0.9 * temperature, 0.0]
    return _case_of(logits, [temperatures[row % 4] for row in range(rows)])


def _cases(rng: np.random.Generator) -> Iterator[Case]:
    yield _case_of(np.array([[-3, -1, -2]]), [0])
    yield _case_of(np.array([[1, 5, 5, 2]]), [0])
    yield _case_of(rng.integers(0, 300, (3, 3000)), [0] * 3)
    level_and_falling = np.outer([0, -0.0001], np.arange(2100))
    yield _case_of(level_and_falling, [0, 0])
    yield _case_of(tenths(rng, 1, 3, 3), [1, 0.5, 2])
    edges = 40 * np.eye(1025)[[0, 31, 32, 1023, 1024]]  # The winner is at each edge.
    yield _case_of(np.vstack([edges, edges]), [0] * 5 + [1] * 5)
    yield _case_of(tenths(rng, 1, 12, 70), [0.7, 1, 1.5] * 4)
    yield _case_of(tenths(rng, 1, 6, 2040), [0.7, 1, 1.5] * 2)
    tail = np.append(np.full(250_000, -14.6), [0, 0])
    seed = next(each for each in itertools.count() if 0.507 < uniform(each, 1) < 0.515)
    advice = (
        "This row has 250,000 unlikely tokens, which together have a twentieth of the"
        " weight, and then two likely ones."
    )
    yield replace(_case_of(tail[None], [1], seed), if_wrong=advice)


SAMPLE = KernelProject(
    name="my_sample",
    chapter="02_sampling_forward",
    operation="sample",
    adapter=with_filters,
    solution=_SOLUTION,
    hints=[
        "A kernel cannot read `params`. Put each row's temperature and `u` in arrays.",
        "One thread for each row is enough for now: three loops along the row.",
        "Find the largest logit, sum the weights, and walk until you pass `u * total`.",
    ],
    traffic_hints=[
        "Give a row a warp or a block, with neighbouring lanes on neighbouring logits.",
        "The walk can go 32 tokens at a time: `warp_sum` says if the token is in them.",
    ],
    speed_hints=[
        "One warp needs over 1,500 steps for each pass. A block can have 32 warps.",
        "Let each warp sum a piece of the row. Then only one piece needs the walk.",
    ],
    inputs=Inputs(
        _case,
        together=[{"rows": 3, "vocab": 151_936}],
        growth=300,
        rows=MANY,
        vocab=WIDE,
        temperature=OneOf(0.8, 0.0, 1e-7, 0.001, 0.05, 1.0, 100.0),
        logits=Floats(masks=(LOWEST,)),
    ),
    cases=_cases,
    budget_sizes={"rows": 2, "vocab": 16_384},
    budget={"global_load_sectors": 16_384},
    timed_sizes=({"rows": 4, "vocab": 49_152},),
)
