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
    Section,
)
from minikernels.workbook.projects import with_filters

from .._shared import MANY, SECTIONS, WIDE, tenths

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

_TUNED = '''
from minikernels.sampling.reference import uniform

CUDA = r"""
#include "reduce.cuh"

constexpr int CHUNK = 1024;  // In tokens.
constexpr int EACH = 8;      // The tokens for each thread of sum_chunks.

// Greedy is a draw too: only the largest logits have any weight, and u is 0.
__device__ float weight_of(float logit, float largest, float temperature) {
  if (temperature == 0) return logit == largest;
  return expf((logit - largest) / temperature);
}

// A block takes a chunk of a row, and reads it once, into registers. It leaves the
// chunk's largest logit, and the sum of its weights as if that were the row's largest.
__global__ void sum_chunks(const float* logits, const float* temperatures,
                           float* maxima, float* sums, int vocab) {
  size_t row = blockIdx.y;
  float temperature = temperatures[row];
  float own[EACH];
  float largest = -INFINITY;
  for (int i = 0; i < EACH; i++) {
    int token = blockIdx.x * CHUNK + i * blockDim.x + threadIdx.x;
    own[i] = token < vocab ? logits[row * vocab + token] : -INFINITY;
    largest = fmaxf(largest, own[i]);
  }
  largest = block_max(largest);
  float sum = 0;
  for (int i = 0; i < EACH; i++) sum += weight_of(own[i], largest, temperature);
  sum = block_sum(sum);
  if (threadIdx.x > 0) return;
  maxima[row * gridDim.x + blockIdx.x] = largest;
  sums[row * gridDim.x + blockIdx.x] = sum;
}

// One warp finds the place at which the prefix sum of `count` weights passes `left`,
// and takes the weights before it off `left`. Each lane sums a run of the places, and
// the search goes on inside one run.
template <class Weight>
__device__ int find(int count, Weight weight, float& left) {
  __shared__ float run_sums[32];
  int lane = threadIdx.x;
  int first = 0;
  while (count > 1) {
    int run = (count + 31) / 32;
    int end = min((lane + 1) * run, count);
    float sum = 0;
#pragma unroll 8
    for (int i = lane * run; i < end; i++) sum += weight(first + i);
    run_sums[lane] = sum;
    __syncthreads();
    float before = 0;
    for (int other = 0; other < 32; other++) {
      float its_sum = run_sums[other];
      if (other < lane) before += its_sum;
    }
    __syncthreads();
    // The last run with a weight that starts in time. So rounding cannot pass the end.
    int chosen = warp_max(sum > 0 && before <= left ? lane : 0);
    left -= __shfl_sync(FULL_MASK, before, chosen);
    first += chosen * run;
    count = min(run, count - chosen * run);
  }
  return first;
}

// A warp takes a row. It finds the chunk that was drawn, and reads only that one again.
__global__ void draw(const float* logits, const float* temperatures,
                     const float* uniforms, const float* maxima, const float* sums,
                     int* tokens, int vocab, int chunks) {
  size_t row = blockIdx.x;
  logits += row * vocab;
  maxima += row * chunks;
  sums += row * chunks;
  float temperature = temperatures[row];
  float u = temperature == 0 ? 0.0f : uniforms[row];

  float largest = -INFINITY;
  for (int i = threadIdx.x; i < chunks; i += 32) largest = fmaxf(largest, maxima[i]);
  largest = warp_max(largest);
  auto chunk_weight = [&](int chunk) {
    return sums[chunk] * weight_of(maxima[chunk], largest, temperature);
  };
  float total = 0;
  for (int i = threadIdx.x; i < chunks; i += 32) total += chunk_weight(i);

  float left = u * warp_sum(total);
  int first = CHUNK * find(chunks, chunk_weight, left);
  auto token_weight = [&](int i) {
    return weight_of(logits[first + i], largest, temperature);
  };
  int token = first + find(min(CHUNK, vocab - first), token_weight, left);
  if (threadIdx.x == 0) tokens[row] = token;
}
"""
SUM_CHUNKS = mk.Kernel(CUDA, "sum_chunks")
DRAW = mk.Kernel(CUDA, "draw")


def my_sample(logits, params, history, steps):
    rows, vocab = logits.shape
    temperatures = mk.asarray([each.temperature for each in params], np.float32)
    uniforms = []
    for each, step in zip(params, mk.asnumpy(steps)):
        uniforms.append(uniform(each.seed, int(step)))
    uniforms = mk.asarray(uniforms, np.float32)

    chunks = mk.ceil_div(vocab, 1024)
    maxima = mk.empty((rows, chunks))
    sums = mk.empty((rows, chunks))
    tokens = mk.empty(rows, np.int32)
    SUM_CHUNKS((chunks, rows), 128, (logits, temperatures, maxima, sums, vocab))
    args = (logits, temperatures, uniforms, maxima, sums, tokens, vocab, chunks)
    DRAW(rows, 32, args)
    return tokens
'''

_SHOWN_ROWS = 6
_MARGIN = 2e-3  # Of the total weight: far more than float32's sums can be out by.
_PASSES = Section("05_fused_sampler", "Count the passes")
_SECTIONS = SECTIONS | {
    "DRAM": _PASSES,
    "L2": _PASSES,
    "L1 and shared memory": Section("01_inside_a_kernel", "Sectors"),
    "arithmetic": _PASSES,
    "too little parallelism": Section(
        "05_fused_sampler", "Splitting a row over the SMs"
    ),
}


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
    tuned_solution=_TUNED,
    tuning_hints=[
        "One row is one block, on one SM. Cut it into chunks, with a block for each.",
        "A chunk needs no other: sum its weights from its own largest logit.",
        "A second kernel corrects each sum by `exp((its largest - the row's) / t)`.",
        "That kernel finds the chunk that was drawn, and reads only that one again.",
        "Do not walk: let 32 lanes each sum a run of places, and go on inside one run.",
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
    tuned_sizes=({"rows": 1, "vocab": 151_936}, {"rows": 32, "vocab": 49_152}),
    sections=_SECTIONS,
)
