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
#include "reduce.cuh"

// Like a float4, but its elements can be looped over.
struct __align__(16) Four {
  float at[4];
};

// Four neighbours of a row, with zeros beyond the matrix. If they are all there and
// aligned, that is one load of 16 bytes.
__device__ Four load_four(const float* matrix, int rows, int cols, int row, int col) {
  Four four = {};
  if (row >= rows) return four;
  const float* from = matrix + (size_t)row * cols + col;
  if (col + 4 <= cols && (size_t)from % 16 == 0) return *(const Four*)from;
  for (int i = 0; i < 4; i++) {
    if (col + i < cols) four.at[i] = from[i];
  }
  return four;
}

constexpr int THREADS = 256;

// For a few tokens: split-K inside a block, which takes a strip of one token's outputs.
// The strip is only a sector wide, which gives many blocks and short loops.
constexpr int STRIP = 8;
constexpr int SPLITS = THREADS / (STRIP / 4);

__global__ void gemv(const float* x, const float* weight, const float* bias, float* y,
                     int tokens, int inputs, int outputs) {
  int token = blockIdx.y;
  int first_col = blockIdx.x * STRIP;
  int own_col = threadIdx.x % (STRIP / 4) * 4;
  int split = threadIdx.x / (STRIP / 4);

  Four sums = {};
  for (int start = 4 * split; start < inputs; start += 4 * SPLITS) {
    Four rows[4];
    for (int step = 0; step < 4; step++) {
      int row = start + step;
      rows[step] = load_four(weight, inputs, outputs, row, first_col + own_col);
    }
    Four values = load_four(x, tokens, inputs, token, start);
    for (int step = 0; step < 4; step++) {
      for (int i = 0; i < 4; i++) sums.at[i] += values.at[step] * rows[step].at[i];
    }
  }
  __shared__ float partial[STRIP][SPLITS + 4];
  for (int i = 0; i < 4; i++) partial[own_col + i][split] = sums.at[i];
  __syncthreads();

  // Each of the 8 warps adds up one output.
  int lane = threadIdx.x % 32;
  int warp = threadIdx.x / 32;
  float sum = 0;
  for (int each = lane; each < SPLITS; each += 32) sum += partial[warp][each];
  sum = warp_sum(sum);
  int col = first_col + warp;
  if (lane > 0 || col >= outputs) return;
  y[(size_t)token * outputs + col] = bias ? sum + bias[col] : sum;
}

// For a prompt: a block takes TILE x TILE outputs, and a thread 4 x 4.
constexpr int TILE = 64;
constexpr int DEPTH = 16;  // So a thread loads one pack of each tile.

__global__ void gemm(const float* x, const float* weight, const float* bias, float* y,
                     int tokens, int inputs, int outputs) {
  // Two stages. The tile of x is transposed, so that a thread's tokens are neighbours.
  __shared__ __align__(16) float x_tile[2][DEPTH][TILE + 4];
  __shared__ Four weight_tile[2][DEPTH][TILE / 4];
  int first_token = blockIdx.y * TILE;
  int x_row = threadIdx.x / (DEPTH / 4);
  int x_col = threadIdx.x % (DEPTH / 4) * 4;
  int down = threadIdx.x / (TILE / 4);
  int across = threadIdx.x % (TILE / 4);
  int col = blockIdx.x * TILE + 4 * across;

  float sums[4][4] = {};
  Four x_next = load_four(x, tokens, inputs, first_token + x_row, x_col);
  Four weight_next = load_four(weight, inputs, outputs, down, col);
  int stage = 0;
  for (int start = 0; start < inputs; start += DEPTH) {
    for (int i = 0; i < 4; i++) x_tile[stage][x_col + i][x_row] = x_next.at[i];
    weight_tile[stage][down][across] = weight_next;
    __syncthreads();
    // The next tiles are on their way while the block multiplies these.
    x_next = load_four(x, tokens, inputs, first_token + x_row, start + DEPTH + x_col);
    weight_next = load_four(weight, inputs, outputs, start + DEPTH + down, col);
#pragma unroll
    for (int step = 0; step < DEPTH; step++) {
      Four values = *(const Four*)&x_tile[stage][step][4 * down];
      Four weights = weight_tile[stage][step][across];
      for (int i = 0; i < 4; i++) {
        for (int j = 0; j < 4; j++) sums[i][j] += values.at[i] * weights.at[j];
      }
    }
    stage = 1 - stage;
  }

  Four biases = bias ? load_four(bias, 1, outputs, 0, col) : Four{};
  for (int i = 0; i < 4; i++) {
    size_t token = first_token + 4 * down + i;
    for (int j = 0; j < 4; j++) {
      if (token >= tokens || col + j >= outputs) continue;
      y[token * outputs + col + j] = sums[i][j] + biases.at[j];
    }
  }
}
"""
GEMV = mk.Kernel(CUDA, "gemv")
GEMM = mk.Kernel(CUDA, "gemm")


def my_linear(x, weight, bias):
    tokens, inputs = x.shape
    outputs = weight.shape[1]
    y = mk.empty((tokens, outputs))
    args = (x, weight, bias, y, tokens, inputs, outputs)
    if tokens < 16:
        GEMV((mk.ceil_div(outputs, 8), tokens), 256, args)
    else:
        GEMM((mk.ceil_div(outputs, 64), mk.ceil_div(tokens, 64)), 256, args)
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
        "A prompt must reuse each weight. Give it a GEMM with tiles, and add the bias.",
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
