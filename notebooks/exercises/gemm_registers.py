"""Chapter 07: thread tiles, vectorized loads, pipelines and the epilogue."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from minikernels.runtime import ceil_div
from minikernels.workbook.exercises import (
    UNWRITTEN,
    Draw,
    Floats,
    Inputs,
    KernelExercise,
    OneOf,
    Size,
    Trial,
    edited,
    no_bank_conflict,
    through_shared_memory,
)
from minikernels.xray import Report

from ._shared import ANY, MANY, TERMS, before, between
from .gemm_memory import gemm_trial


def _whole_tiles(make: Callable[..., Trial], side: int, growth: int) -> Inputs[Trial]:
    """The inputs of a GEMM with no guards, whose sizes are multiples of `side`."""
    outer = Size(96, step=side)
    inner = Size(320, step=side)
    return Inputs(make, growth=growth, m=outer, n=outer, k=inner, a=TERMS, b=TERMS)


_THREAD_TILE = """
// A block of 8 x 8 threads computes 32 x 32 outputs. m, n and k are multiples of 32.
__global__ void gemm_patch(const float* a, const float* b, float* c, int m, int n,
                           int k) {
  __shared__ float a_tile[32][33];
  __shared__ float b_tile[32][32];
  int x = threadIdx.x;
  int y = threadIdx.y;
  int top = blockIdx.y * 32;
  int left = blockIdx.x * 32;
  float sum[4][4] = {};  // sum[i][j] belongs at row y + 8 * i and column x + 8 * j.
  for (int start = 0; start < k; start += 32) {
    for (int at = y * 8 + x; at < 32 * 32; at += 64) {
      a_tile[at / 32][at % 32] = a[(top + at / 32) * k + start + at % 32];
      b_tile[at / 32][at % 32] = b[(start + at / 32) * n + left + at % 32];
    }
    __syncthreads();
    for (int step = 0; step < 32; step++) {
      float a_values[4];
      float b_values[4];
      for (int i = 0; i < 4; i++) {
        a_values[i] = a_tile[y + 8 * i][step];
      }
      for (int j = 0; j < 4; j++) {
        b_values[j] = b_tile[step][x + 8 * j];
      }
      for (int i = 0; i < 4; i++) {
        for (int j = 0; j < 4; j++) {
          sum[i][j] += a_values[i] * b_values[j];
        }
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < 4; i++) {
    for (int j = 0; j < 4; j++) {
      c[(top + y + 8 * i) * n + left + x + 8 * j] = sum[i][j];
    }
  }
}
"""
_STEP = between(_THREAD_TILE, "float a_values", "\n    }\n    __sync")


def _thread_tile_trial(draw: Draw, m: int, n: int, k: int) -> Trial:
    budget = {"shared_load_requests": 512, "global_load_requests": 64}
    return replace(gemm_trial(draw, m, n, k, 32, (8, 8)), budget=budget)


THREAD_TILE = KernelExercise(
    name="gemm_patch",
    solution=_THREAD_TILE,
    starter=edited(_THREAD_TILE, _STEP, "// Your lines here."),
    hints=[
        "`sum[i][j]` needs `a_tile[y + 8 * i][step]` times `b_tile[step][x + 8 * j]`.",
        (
            "That is 16 multiply-adds of only 8 different values. Read those into two"
            " small arrays first."
        ),
    ],
    inputs=_whole_tiles(_thread_tile_trial, side=32, growth=3),
    budget_sizes=[{"m": 32, "n": 32, "k": 32}],
)

_VECTORIZED = """
// 128 threads transpose a tile of A, 32 rows of 16, into shared memory, and copy it out
// to be checked. A's leading dimension is k, and the tile begins at column start. Both
// are multiples of 4.
__global__ void gemm_wide(const float* a, float* transposed, int k, int start) {
  __shared__ float a_tile[16][32 + 2];
  int row = threadIdx.x / 4;
  int col = threadIdx.x % 4 * 4;
  float4 four = *(const float4*)&a[row * k + start + col];
  a_tile[col][row] = four.x;
  a_tile[col + 1][row] = four.y;
  a_tile[col + 2][row] = four.z;
  a_tile[col + 3][row] = four.w;
  __syncthreads();
  for (int at = threadIdx.x; at < 16 * 32; at += 128) {
    transposed[at] = a_tile[at / 32][at % 32];
  }
}
"""
_VECTOR_LOAD = between(_VECTORIZED, "int row", "__sync")
_SCALAR_LOADS = """for (int at = threadIdx.x; at < 32 * 16; at += 128) {
    a_tile[at % 16][at / 16] = a[at / 16 * k + start + at % 16];
  }
  """


def _vectorized_trial(draw: Draw, start: int, beyond: int) -> Trial:
    """A has `beyond` more columns after the tile."""
    k = start + 16 + beyond
    a = draw.floats("a", 32, k)
    return Trial(
        1,
        128,
        {"a": a, "transposed": UNWRITTEN, "k": k, "start": start},
        {"transposed": a[:, start : start + 16].T.copy()},
        budget={"global_load_requests": 4},
        rules=[through_shared_memory("A"), no_bank_conflict],
    )


VECTORIZED = KernelExercise(
    name="gemm_wide",
    solution=_VECTORIZED,
    starter=edited(_VECTORIZED, _VECTOR_LOAD, _SCALAR_LOADS, "32 + 2", "32"),
    hints=[
        "128 threads and 512 floats make one `float4` each, and four threads to a row.",
        (
            "`float4 four = *(const float4*)&a[...]` is one load. Its `.x`, `.y`, `.z`"
            " and `.w` go to four rows."
        ),
        (
            "This tile is read a float at a time, so any padding is allowed. The"
            " picture in rung 5 shows the best."
        ),
    ],
    inputs=Inputs(
        _vectorized_trial,
        start=Size(5000, least=0, step=4),
        beyond=OneOf(8, 0, 1004, says="`k` is at least `start + 16`."),
        a=ANY,
    ),
    budget_sizes=[{"start": 48}],
)

_BUFFERS = """
// Blocks of 16 x 16 threads. m, n and k are multiples of 16.
__global__ void gemm_buffers(const float* a, const float* b, float* c, int m, int n,
                             int k) {
  __shared__ float a_tile[2][16][16];
  __shared__ float b_tile[2][16][16];
  int x = threadIdx.x;
  int y = threadIdx.y;
  int row = blockIdx.y * 16 + y;
  int col = blockIdx.x * 16 + x;
  float sum = 0;
  float a_next = a[row * k + x];
  float b_next = b[y * n + col];
  for (int start = 0; start < k; start += 16) {
    int stage = start / 16 % 2;
    a_tile[stage][y][x] = a_next;
    b_tile[stage][y][x] = b_next;
    __syncthreads();
    if (start + 16 < k) {
      a_next = a[row * k + start + 16 + x];
      b_next = b[(start + 16 + y) * n + col];
    }
    for (int step = 0; step < 16; step++) {
      sum += a_tile[stage][y][step] * b_tile[stage][step][x];
    }
  }
  c[row * n + col] = sum;
}
"""
_ONE_BUFFER = """
// Blocks of 16 x 16 threads. m, n and k are multiples of 16.
__global__ void gemm_buffers(const float* a, const float* b, float* c, int m, int n,
                             int k) {
  __shared__ float a_tile[16][16];
  __shared__ float b_tile[16][16];
  int x = threadIdx.x;
  int y = threadIdx.y;
  int row = blockIdx.y * 16 + y;
  int col = blockIdx.x * 16 + x;
  float sum = 0;
  for (int start = 0; start < k; start += 16) {
    a_tile[y][x] = a[row * k + start + x];
    b_tile[y][x] = b[(start + y) * n + col];
    __syncthreads();
    for (int step = 0; step < 16; step++) {
      sum += a_tile[y][step] * b_tile[step][x];
    }
    __syncthreads();
  }
  c[row * n + col] = sum;
}
"""


_FEW_AND_MANY_ROUNDS = [{"m": 16, "n": 16, "k": 48}, {"m": 32, "n": 48, "k": 272}]


def _prefetches(report: Report) -> str | None:
    if report.loads_ahead >= 4:  # An element of each of two tiles, for two rounds.
        return None
    return (
        "it does not prefetch both tiles. Load the next round's two elements into"
        " variables before the loop over step, and store them in the tiles afterwards."
        " (This task has changed: the first edition asked only for one barrier a round,"
        " and it now asks for the prefetch too.)"
    )


def _buffers_trial(draw: Draw, m: int, n: int, k: int) -> Trial:
    blocks = m * n // 256
    rounds = k // 16
    return replace(
        gemm_trial(draw, m, n, k, 16, (16, 16)),
        budget={
            "barriers": blocks * (rounds + 1),
            "global_load_requests": blocks * rounds * 16,
        },
        rules=[through_shared_memory("the tiles"), _prefetches],
    )


BUFFERS = KernelExercise(
    name="gemm_buffers",
    solution=_BUFFERS,
    starter=_ONE_BUFFER,
    hints=[
        "Delete the second barrier and read the X-ray's finding. Who overwrites what?",
        (
            "With two stages used in turn, a fast warp writes one pair of tiles while a"
            " slow warp still reads the other."
        ),
        (
            "Keep the next round's two elements in variables, as `fetch` and `stash`"
            " do. The last round has no next."
        ),
    ],
    inputs=_whole_tiles(_buffers_trial, side=16, growth=8),
    budget_sizes=_FEW_AND_MANY_ROUNDS,
)

_ASYNC = """
#include <cuda_pipeline.h>

// Blocks of 16 x 16 threads. m, n and k are multiples of 16.
__global__ void gemm_async(const float* a, const float* b, float* c, int m, int n,
                           int k) {
  __shared__ float a_tile[3][16][16];
  __shared__ float b_tile[3][16][16];
  int x = threadIdx.x;
  int y = threadIdx.y;
  int row = blockIdx.y * 16 + y;
  int col = blockIdx.x * 16 + x;
  auto fetch = [&](int start) {
    if (start < k) {
      int stage = start / 16 % 3;
      __pipeline_memcpy_async(&a_tile[stage][y][x], &a[row * k + start + x], 4);
      __pipeline_memcpy_async(&b_tile[stage][y][x], &b[(start + y) * n + col], 4);
    }
    __pipeline_commit();
  };
  float sum = 0;
  fetch(0);
  fetch(16);
  for (int start = 0; start < k; start += 16) {
    __pipeline_wait_prior(1);
    __syncthreads();
    fetch(start + 32);
    int stage = start / 16 % 3;
    for (int step = 0; step < 16; step++) {
      sum += a_tile[stage][y][step] * b_tile[stage][step][x];
    }
  }
  c[row * n + col] = sum;
}
"""


def _keeps_two_rounds_in_flight(report: Report) -> str | None:
    if report.copies_ahead >= 4:  # An element of each of two tiles, for two rounds.
        return None
    return (
        "the pipeline is not full. When a thread starts to multiply, the copies of the"
        " next two rounds should be on their way, which makes 4 copies. Here there"
        f" are {report.copies_ahead}."
    )


def _async_trial(draw: Draw, m: int, n: int, k: int) -> Trial:
    rounds = m * n // 256 * k // 16  # Of all the blocks together.
    return replace(
        gemm_trial(draw, m, n, k, 16, (16, 16)),
        budget={"barriers": rounds, "global_load_requests": 16 * rounds},
        rules=[through_shared_memory("the tiles"), _keeps_two_rounds_in_flight],
    )


ASYNC = KernelExercise(
    name="gemm_async",
    solution=_ASYNC,
    starter=edited(
        _ASYNC,
        "    }\n    __pipeline_commit();",
        "      __pipeline_commit();\n    }",
        "__pipeline_wait_prior(1);\n    __syncthreads();\n    fetch(start + 32);",
        "// Your lines here.",
    ),
    hints=[
        (
            "At the top of a round, two groups are on their way. Wait for the older,"
            " and then for the other threads, whose copies you read too."
        ),
        (
            "The next fetch goes into the stage that the last round multiplied. When do"
            " you know that every thread has finished with it?"
        ),
        (
            "`__pipeline_wait_prior(1)` never waits for the newest group. In the last"
            " round, which group is that? A group may be empty."
        ),
    ],
    inputs=_whole_tiles(_async_trial, side=16, growth=8),
    budget_sizes=_FEW_AND_MANY_ROUNDS,
)

_EPILOGUE = """
// C = relu(A B + bias) + skip. bias has n elements, and skip has the shape of C.
__global__ void gemm_epilogue(const float* a, const float* b, float* c, int m, int n,
                              int k, const float* bias, const float* skip) {
  int row = blockIdx.y * 32 + threadIdx.y;
  int col = blockIdx.x * 32 + threadIdx.x;
  if (row >= m || col >= n) return;
  float sum = 0;
  for (int step = 0; step < k; step++) {
    sum += a[row * k + step] * b[step * n + col];
  }
  sum += bias[col];
  c[row * n + col] = (sum < 0 ? 0 : sum) + skip[row * n + col];
}
"""


def _epilogue_trial(draw: Draw, m: int, k: int, n: int) -> Trial:
    plain = gemm_trial(draw, m, n, k, 32, (32, 32))
    bias = draw.floats("bias", n)
    skip = draw.floats("skip", m, n)
    return replace(
        plain,
        args={**plain.args, "bias": bias, "skip": skip},
        expected={"c": np.maximum(plain.expected["c"] + bias, 0) + skip},
        budget={"global_store_requests": m * ceil_div(n, 32)},
        may_branch=True,
    )


_MAYBE_NAN = Floats(also=(-np.inf, np.inf, np.nan))


EPILOGUE = KernelExercise(
    name="gemm_epilogue",
    solution=_EPILOGUE,
    starter=before(_EPILOGUE, "sum += bias") + "c[row * n + col] = sum;\n}",
    hints=[
        "Do everything to `sum`, which is in a register, and store once.",
        (
            "`fmaxf(NAN, 0)` is 0, which would hide a broken model. A comparison with"
            " NaN is false."
        ),
    ],
    inputs=Inputs(
        _epilogue_trial,
        m=MANY,
        k=Size(5000),
        n=Size(5000),
        a=_MAYBE_NAN,
        b=_MAYBE_NAN,
        bias=_MAYBE_NAN,
        skip=_MAYBE_NAN,
    ),
    budget_sizes=[{"m": 5, "k": 33, "n": 64}],
)
