"""A linear layer for a few tokens: a GEMV."""

from minikernels.workbook.exercises import (
    Case,
    Draw,
    Inputs,
    KernelProject,
    OneOf,
    Section,
    Size,
)

from .._shared import SECTIONS, TERMS, WIDE, product

_SOLUTION = '''
LINEAR = mk.Kernel(r"""
constexpr int WARPS = 8;

// Split-K inside a block. A block takes 32 outputs of one token, a lane one of those
// outputs, and a warp a share of the inputs.
__global__ void linear(const float* x, const float* weight, const float* bias, float* y,
                       int inputs, int outputs) {
  size_t token = blockIdx.y;
  int lane = threadIdx.x;
  int warp = threadIdx.y;
  int col = blockIdx.x * 32 + lane;

  float sum = 0;
  if (col < outputs) {
    for (int i = warp; i < inputs; i += WARPS) {
      sum += x[token * inputs + i] * weight[(size_t)i * outputs + col];
    }
  }
  __shared__ float sums[WARPS][32];
  sums[warp][lane] = sum;
  __syncthreads();

  if (warp > 0 || col >= outputs) return;
  for (int other = 1; other < WARPS; other++) sum += sums[other][lane];
  y[token * outputs + col] = bias ? sum + bias[col] : sum;
}
""", "linear")


def my_linear(x, weight, bias):
    tokens, inputs = x.shape
    outputs = weight.shape[1]
    y = mk.empty((tokens, outputs))
    grid = (mk.ceil_div(outputs, 32), tokens)
    LINEAR(grid, (32, 8), (x, weight, bias, y, inputs, outputs))
    return y
'''

_TUNED = '''
CUDA = r"""
#include "pack.cuh"

constexpr int THREADS = 256;

// Split-K inside a block, which takes COLS outputs of TOKENS tokens. A thread takes one
// split of the inputs, and N of those outputs for all the tokens, so it uses each
// weight TOKENS times. It loads N numbers at once, and both sizes are multiples of N.
template <int TOKENS, int COLS, int N>
__global__ void linear(const float* x, const float* weight, const float* bias, float* y,
                       int tokens, int inputs, int outputs) {
  constexpr int ACROSS = COLS / N;  // The threads side by side.
  constexpr int SPLITS = THREADS / ACROSS;
  int first_token = blockIdx.y * TOKENS;
  int first_col = blockIdx.x * COLS;
  int own_col = threadIdx.x % ACROSS * N;
  int split = threadIdx.x / ACROSS;

  // Past an edge, a thread reads the last outputs or token again. With no branch around
  // them, all the loads of an iteration are in flight at once.
  weight += min(first_col + own_col, outputs - N);
  Pack<float, N> sums[TOKENS] = {};
  for (size_t start = N * split; start < inputs; start += N * SPLITS) {
    Pack<float, N> weights[N];
    for (int step = 0; step < N; step++) {
      weights[step] = load_pack<N>(&weight[(start + step) * outputs]);
    }
#pragma unroll
    for (int token = 0; token < TOKENS; token++) {
      size_t row = min(first_token + token, tokens - 1);
      Pack<float, N> values = load_pack<N>(&x[row * inputs + start]);
      for (int step = 0; step < N; step++) {
        for (int i = 0; i < N; i++) {
          sums[token].at[i] += values.at[step] * weights[step].at[i];
        }
      }
    }
  }

  __shared__ __align__(16) float partial[SPLITS][TOKENS][COLS];
  for (int token = 0; token < TOKENS; token++) {
    store_pack<N>(&partial[split][token][own_col], sums[token]);
  }
  __syncthreads();

  for (int output = threadIdx.x; output < TOKENS * COLS; output += THREADS) {
    int token = first_token + output / COLS;
    int col = first_col + output % COLS;
    if (token >= tokens || col >= outputs) continue;
    float sum = bias ? bias[col] : 0.0f;
    for (int each = 0; each < SPLITS; each++) {
      sum += partial[each][output / COLS][output % COLS];
    }
    y[(size_t)token * outputs + col] = sum;
  }
}
"""
DECODE = {n: mk.Kernel(CUDA, f"linear<1, 8, {n}>") for n in (1, 4)}
PREFILL = {n: mk.Kernel(CUDA, f"linear<8, 128, {n}>") for n in (1, 4)}


def my_linear(x, weight, bias):
    tokens, inputs = x.shape
    outputs = weight.shape[1]
    y = mk.empty((tokens, outputs))
    args = (x, weight, bias, y, tokens, inputs, outputs)
    n = 4 if inputs % 4 == 0 and outputs % 4 == 0 else 1  # Or rows are not aligned.
    if tokens < 8:  # Narrow strips, a sector wide, give many blocks and short loops.
        DECODE[n]((mk.ceil_div(outputs, 8), tokens), 256, args)
    else:
        PREFILL[n]((mk.ceil_div(outputs, 128), mk.ceil_div(tokens, 8)), 256, args)
    return y
'''


def _case(draw: Draw, tokens: int, outputs: int, inputs: int, has_bias: bool) -> Case:
    x = draw.floats("x", tokens, inputs)
    weight = draw.floats("weight", inputs, outputs)
    bias = draw.floats("bias", outputs) if has_bias else None
    y, rounding = product(x, weight)
    expected = y if bias is None else y + bias
    return Case({"x": x, "weight": weight, "bias": bias}, expected, atol=rounding)


LINEAR = KernelProject(
    name="my_linear",
    chapter="08_tensor_cores",
    operation="linear",
    solution=_SOLUTION,
    hints=[
        "Start with a thread for each output, and a loop over the inputs.",
        "Pass `bias` on even when it is `None`. The kernel then gets a null pointer.",
    ],
    traffic_hints=[
        "`weight` is [inputs, outputs]. Which of its elements lie side by side?",
        "Give neighbouring lanes neighbouring outputs, and the same input.",
    ],
    speed_hints=[
        "576 outputs are only 18 warps, each with a long loop. Split the inputs too.",
        "Let a block take 32 outputs, and each of its 8 warps a share of the inputs.",
        "Put the warps' sums in shared memory. After a barrier, one warp adds them.",
    ],
    tuned_solution=_TUNED,
    tuning_hints=[
        "One token and a prompt have different limits. Let the launcher pick a kernel.",
        "For one token, keep more bytes in flight: load four weights at a time.",
        "A strip of 8 outputs is a whole sector, and leaves more threads to split k.",
        "For a prompt, let a thread keep sums for 8 tokens, and load each weight once.",
        "At an edge, clamp an index with `min`. Loads in branches wait for each other.",
    ],
    inputs=Inputs(
        _case,
        together=[
            {"tokens": 3, "inputs": 576, "outputs": 100},
            {"tokens": 17, "inputs": 2100, "outputs": 132},
        ],
        growth=10_000,
        tokens=Size(600),
        outputs=WIDE,
        inputs=WIDE,
        has_bias=OneOf(True, False, says="`bias` may be `None`."),
        x=TERMS,
        weight=TERMS,
        bias=TERMS,
    ),
    budget_sizes={"tokens": 1, "inputs": 576, "outputs": 256, "has_bias": False},
    budget={"global_load_sectors": 30_000},
    timed_sizes=(
        {"tokens": 1, "inputs": 576, "outputs": 3072, "has_bias": False},
        {"tokens": 1, "inputs": 1536, "outputs": 576, "has_bias": False},
    ),
    tuned_sizes=(
        {"tokens": 1, "inputs": 1536, "outputs": 576},
        {"tokens": 256, "inputs": 576, "outputs": 1536},
    ),
    sections=SECTIONS
    | {"L2": Section("07_gemm_registers", "Rung 4: a tile for each thread")},
)
