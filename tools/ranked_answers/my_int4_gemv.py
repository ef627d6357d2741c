"""Right answers to my_int4_gemv, from slow to fast."""

from minikernels.workbook import exercises
from minikernels.workbook.exercises import edited

PLAIN = exercises.PROJECTS["my_int4_gemv"].solution
TUNED = exercises.PROJECTS["my_int4_gemv"].tuned_solution or ""

THREADS = '''
GEMV = mk.Kernel(r"""
#include <cuda_fp16.h>

__global__ void gemv(const half* x, const unsigned* packed, const half2* ranges,
                     half* y, int inputs, int outputs) {
  int col = blockIdx.x * blockDim.x + threadIdx.x;
  if (col >= outputs) return;
  x += blockIdx.y * inputs;
  float sum = 0;
  for (int first = 0; first < inputs; first += 8) {
    unsigned word = packed[col * (inputs / 8) + first / 8];
    float2 range = __half22float2(ranges[first / 64 * outputs + col]);
    for (int i = 0; i < 8; i++) {
      sum += (((word >> 4 * i) & 15) * range.x + range.y) * float(x[first + i]);
    }
  }
  y[blockIdx.y * outputs + col] = sum;
}
""", "gemv")


def my_int4_gemv(x, packed, ranges):
    (tokens, inputs), outputs = x.shape, len(packed)
    y = mk.empty((tokens, outputs), np.float16)
    args = (x, packed, ranges, y, inputs, outputs)
    GEMV((mk.ceil_div(outputs, 128), tokens), 128, args)
    return y
'''

# Chapter 15's listing, with what it needs to compile.
LISTING = '''
GEMV = mk.Kernel(r"""
#include <cuda_fp16.h>
#include "reduce.cuh"

struct alignas(4) Range {
  half scale, offset;
};

__global__ void gemv(const half* x, const unsigned* packed, const Range* ranges,
                     half* y, int n, int k, int group_size) {
  size_t col = blockIdx.x;
  size_t row = blockIdx.y;
  float sum = 0;
  for (int first = threadIdx.x * 8; first < k; first += 32 * 8) {
    unsigned word = packed[col * (k / 8) + first / 8];
    for (int i = 0; i < 8 && first + i < k; i++) {
      unsigned code = (word >> (i * 4)) & 15;
      Range range = ranges[size_t((first + i) / group_size) * n + col];
      float weight = code * float(range.scale) + float(range.offset);
      sum += float(x[row * k + first + i]) * weight;
    }
  }
  sum = warp_sum(sum);
  if (threadIdx.x == 0) y[row * n + col] = sum;
}
""", "gemv")


def my_int4_gemv(x, packed, ranges):
    (m, k), n = x.shape, len(packed)
    y = mk.empty((m, n), np.float16)
    GEMV((n, m), 32, (x, packed, ranges, y, n, k, 64))
    return y
'''

UNPACK_FIRST = '''
SOURCE = r"""
#include <cuda_fp16.h>
#include "reduce.cuh"

__global__ void unpack(const unsigned* packed, const half2* ranges, half* weights,
                       int inputs, int outputs) {
  int col = blockIdx.x;
  for (int i = threadIdx.x; i < inputs; i += blockDim.x) {
    unsigned code = (packed[(col * inputs + i) / 8] >> i % 8 * 4) & 15;
    float2 range = __half22float2(ranges[i / 64 * outputs + col]);
    weights[col * inputs + i] = code * range.x + range.y;
  }
}

__global__ void gemv(const half* x, const half* weights, half* y, int inputs) {
  float sum = 0;
  for (int i = threadIdx.x; i < inputs; i += 32) {
    sum += float(x[blockIdx.y * inputs + i]) * float(weights[blockIdx.x * inputs + i]);
  }
  sum = warp_sum(sum);
  if (threadIdx.x == 0) y[blockIdx.y * gridDim.x + blockIdx.x] = sum;
}
"""
UNPACK = mk.Kernel(SOURCE, "unpack")
GEMV = mk.Kernel(SOURCE, "gemv")


def my_int4_gemv(x, packed, ranges):
    (tokens, inputs), outputs = x.shape, len(packed)
    weights = mk.empty((outputs, inputs), np.float16)
    y = mk.empty((tokens, outputs), np.float16)
    UNPACK(outputs, 128, (packed, ranges, weights, inputs, outputs))
    GEMV((outputs, tokens), 32, (x, weights, y, inputs))
    return y
'''

# It sums 1024 + code, and takes the 1024s off with the offset.
SCALE_LATE = edited(
    PLAIN,
    """    for (int i = 0; i < 8; i++) {
      unsigned code = (word >> (4 * i)) & 15;
      sum += (code * scale + offset) * float(values.at[i]);
    }
""",
    """    float dot = 0;
    float total = 0;
    for (int i = 0; i < 4; i++) {
      unsigned pair = (word >> 4 * i & 0x000f000f) | 0x64006400;
      float2 raised = __half22float2(*(half2*)&pair);
      dot += raised.x * float(values.at[i]) + raised.y * float(values.at[i + 4]);
      total += float(values.at[i]) + float(values.at[i + 4]);
    }
    sum += scale * (dot - 1024 * total) + offset * total;
""",
)

EIGHT_TOKENS = '''
GEMV = mk.Kernel(r"""
#include <cuda_fp16.h>
#include "pack.cuh"
#include "reduce.cuh"

__global__ void gemv(const half* x, const unsigned* packed, const half2* ranges,
                     half* y, int tokens, int inputs, int outputs) {
  int col = blockIdx.x * blockDim.y + threadIdx.y;
  if (col >= outputs) return;
  int count = min(8, tokens - 8 * int(blockIdx.y));
  x += 8 * blockIdx.y * inputs;
  y += 8 * blockIdx.y * outputs;
  float sums[8] = {};
  for (int first = 8 * threadIdx.x; first < inputs; first += 256) {
    unsigned word = packed[(col * inputs + first) / 8];
    float2 range = __half22float2(ranges[first / 64 * outputs + col]);
    float weights[8];
    for (int i = 0; i < 8; i++) weights[i] = (word >> 4 * i & 15) * range.x + range.y;
#pragma unroll
    for (int token = 0; token < 8; token++) {
      if (token >= count) break;
      Pack<half, 8> values = load_pack<8>(&x[token * inputs + first]);
      for (int i = 0; i < 8; i++) sums[token] += weights[i] * float(values.at[i]);
    }
  }
#pragma unroll
  for (int token = 0; token < 8; token++) {
    if (token >= count) break;
    float sum = warp_sum(sums[token]);
    if (threadIdx.x == 0) y[token * outputs + col] = sum;
  }
}
""", "gemv")


def my_int4_gemv(x, packed, ranges):
    (tokens, inputs), outputs = x.shape, len(packed)
    y = mk.empty((tokens, outputs), np.float16)
    grid = (mk.ceil_div(outputs, 4), mk.ceil_div(tokens, 8))
    GEMV(grid, (32, 4), (x, packed, ranges, y, tokens, inputs, outputs))
    return y
'''

ANSWERS = {
    "a thread for each output": THREADS,
    "unpack first": UNPACK_FIRST,
    "the chapter's listing": LISTING,
    "a load for each input": edited(
        PLAIN,
        "Pack<half, 8> values = load_pack<8>(&x[token * inputs + first]);",
        "",
        "values.at[i]",
        "x[token * inputs + first + i]",
    ),
    "one warp in a block": edited(
        PLAIN, "outputs, 8)", "outputs, 1)", "32, 8", "32, 1"
    ),
    "plain": PLAIN,
    "scale late": SCALE_LATE,
    "eight tokens for each warp": EIGHT_TOKENS,
    "tensor cores, with four warps": edited(
        TUNED, "WARPS = 16", "WARPS = 4", "grid, 512", "grid, 128"
    ),
    "tuned": TUNED,
}
