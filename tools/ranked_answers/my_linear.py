"""Answers to my_linear, which divide the inputs among the threads in many ways."""

from minikernels.workbook.exercises import PROJECTS, edited

PLAIN = PROJECTS["my_linear"].solution
TUNED = PROJECTS["my_linear"].tuned_solution

WITH_ATOMICS = '''
CUDA = r"""
__global__ void start(const float* bias, float* y, int outputs) {
  int col = blockIdx.x * blockDim.x + threadIdx.x;
  if (col < outputs) y[blockIdx.y * outputs + col] = bias ? bias[col] : 0.0f;
}

__global__ void linear(const float* x, const float* weight, float* y, int inputs,
                       int outputs) {
  size_t token = blockIdx.y;
  int col = blockIdx.x * blockDim.x + threadIdx.x;
  if (col >= outputs) return;
  float sum = 0;
  for (size_t i = blockIdx.z; i < inputs; i += gridDim.z) {
    sum += x[token * inputs + i] * weight[i * outputs + col];
  }
  atomicAdd(&y[token * outputs + col], sum);
}
"""
START = mk.Kernel(CUDA, "start")
LINEAR = mk.Kernel(CUDA, "linear")


def my_linear(x, weight, bias):
    tokens, inputs = x.shape
    outputs = weight.shape[1]
    y = mk.empty((tokens, outputs))
    grid = (mk.ceil_div(outputs, 128), tokens)
    START(grid, 128, (bias, y, outputs))
    LINEAR((*grid, 32), 128, (x, weight, y, inputs, outputs))
    return y
'''

A_WARP_AN_OUTPUT = '''
LINEAR = mk.Kernel(r"""
#include "reduce.cuh"

__global__ void linear(const float* x, const float* weight, const float* bias, float* y,
                       int inputs, int outputs) {
  size_t token = blockIdx.y;
  int col = blockIdx.x * 8 + threadIdx.y;
  if (col >= outputs) return;
  float sum = 0;
  for (size_t i = threadIdx.x; i < inputs; i += 32) {
    sum += x[token * inputs + i] * weight[i * outputs + col];
  }
  sum = warp_sum(sum);
  if (threadIdx.x == 0) y[token * outputs + col] = bias ? sum + bias[col] : sum;
}
""", "linear")


def my_linear(x, weight, bias):
    tokens, inputs = x.shape
    outputs = weight.shape[1]
    y = mk.empty((tokens, outputs))
    grid = (mk.ceil_div(outputs, 8), tokens)
    LINEAR(grid, (32, 8), (x, weight, bias, y, inputs, outputs))
    return y
'''

# It starts with the tuned solution's load_four.
EIGHT_TOKENS = (
    TUNED[: TUNED.index("// For a few tokens")]
    + '''
// Split-K inside a block, which takes COLS outputs of TOKENS tokens. A thread takes
// four of those outputs for all the tokens, so it uses each weight TOKENS times, and
// one split of the inputs.
template <int TOKENS, int COLS>
__global__ void linear(const float* x, const float* weight, const float* bias, float* y,
                       int tokens, int inputs, int outputs) {
  constexpr int ACROSS = COLS / 4;  // The threads side by side.
  constexpr int SPLITS = THREADS / ACROSS;
  int first_token = blockIdx.y * TOKENS;
  int first_col = blockIdx.x * COLS;
  int own_col = threadIdx.x % ACROSS * 4;
  int split = threadIdx.x / ACROSS;

  Four sums[TOKENS] = {};
  for (int start = 4 * split; start < inputs; start += 4 * SPLITS) {
    Four weights[4];
    for (int step = 0; step < 4; step++) {
      int row = start + step;
      weights[step] = load_four(weight, inputs, outputs, row, first_col + own_col);
    }
#pragma unroll
    for (int token = 0; token < TOKENS; token++) {
      Four values = load_four(x, tokens, inputs, first_token + token, start);
      for (int step = 0; step < 4; step++) {
        for (int i = 0; i < 4; i++) {
          sums[token].at[i] += values.at[step] * weights[step].at[i];
        }
      }
    }
  }

  __shared__ __align__(16) float partial[SPLITS][TOKENS][COLS];
  for (int token = 0; token < TOKENS; token++) {
    *(Four*)&partial[split][token][own_col] = sums[token];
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
DECODE = mk.Kernel(CUDA, "linear<1, 8>")
PREFILL = mk.Kernel(CUDA, "linear<8, 128>")


def my_linear(x, weight, bias):
    tokens, inputs = x.shape
    outputs = weight.shape[1]
    y = mk.empty((tokens, outputs))
    args = (x, weight, bias, y, tokens, inputs, outputs)
    if tokens < 8:
        DECODE((mk.ceil_div(outputs, 8), tokens), 256, args)
    else:
        PREFILL((mk.ceil_div(outputs, 128), mk.ceil_div(tokens, 8)), 256, args)
    return y
'''
)


def with_warps(warps: int) -> str:
    return edited(PLAIN, "WARPS = 8", f"WARPS = {warps}", "(32, 8)", f"(32, {warps})")


ANSWERS = {
    "a thread for each output": with_warps(1),
    "a warp for each output": A_WARP_AN_OUTPUT,
    "plain": PLAIN,
    "32 warps": with_warps(32),
    "4 splits, with atomics": edited(WITH_ATOMICS, "*grid, 32", "*grid, 4"),
    "32 splits, with atomics": WITH_ATOMICS,
    "8 tokens for each thread": EIGHT_TOKENS,
    "tuned, always the GEMV": edited(TUNED, "tokens < 16", "True"),
    "tuned, always the GEMM": edited(TUNED, "tokens < 16", "False"),
    "tuned": TUNED,
}
