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

GUARDED_LOAD = """
template <int N>
__device__ Pack<float, N> load(const float* matrix, int rows, int cols, int row,
                               int col) {
  Pack<float, N> pack = {};
  if (row >= rows) return pack;
  const float* from = matrix + (size_t)row * cols + col;
  if (col + N <= cols && (size_t)from % (4 * N) == 0) return load_pack<N>(from);
  for (int i = 0; i < N; i++) {
    if (col + i < cols) pack.at[i] = from[i];
  }
  return pack;
}
"""


def with_warps(warps: int) -> str:
    return edited(PLAIN, "WARPS = 8", f"WARPS = {warps}", "(32, 8)", f"(32, {warps})")


ANSWERS = {
    "a thread for each output": with_warps(1),
    "a warp for each output": A_WARP_AN_OUTPUT,
    "plain": PLAIN,
    "32 warps": with_warps(32),
    "32 splits, with atomics": WITH_ATOMICS,
    "tuned, always for decode": edited(TUNED, "tokens < 8", "True"),
    "tuned, always for prefill": edited(TUNED, "tokens < 8", "False"),
    "tuned, with strips of 32 and 2 tokens": edited(
        TUNED,
        *("<1, 8,", "<1, 32,", "(outputs, 8)", "(outputs, 32)"),
        *("<8, 128,", "<2, 128,", "(tokens, 8)", "(tokens, 2)"),
    ),
    "tuned, with a branch around each load": edited(
        TUNED,
        *("constexpr int THREADS", f"{GUARDED_LOAD}constexpr int THREADS"),
        *("weight += min(first_col + own_col, outputs - N);", ""),
        "load_pack<N>(&weight[(start + step) * outputs])",
        "load<N>(weight, inputs, outputs, start + step, first_col + own_col)",
        *("min(first_token + token, tokens - 1)", "first_token + token"),
        *(
            "load_pack<N>(&x[row * inputs + start])",
            "load<N>(x, tokens, inputs, row, start)",
        ),
    ),
    "tuned": TUNED,
}
