"""Chapter 08: fragments, padding and swizzles, the type of the sums, and split-K."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from minikernels.runtime import ceil_div
from minikernels.workbook.exercises import (
    UNWRITTEN,
    Draw,
    Floats,
    Inputs,
    KernelExercise,
    Size,
    Trial,
    edited,
    no_bank_conflict,
    no_conflict_in_loads,
    through_shared_memory,
)
from minikernels.xray import Report

from ._shared import HALVES, LONG, TERMS, between, product, up_to
from .gemm_memory import gemm_trial, gemv_trial


def _half_trial(draw: Draw, m: int, n: int, k: int) -> Trial:
    """A and B in float16, with a warp for each 16 × 16 outputs."""
    return gemm_trial(draw, m, n, k, 16, 32, np.float16)


_FRAGMENT = """
#include <mma.h>
using namespace nvcuda;
using namespace nvcuda::wmma;

// A block is one warp, and computes 16 x 16 outputs. m, n and k are multiples of 16.
__global__ void gemm_fragment(const half* a, const half* b, float* c, int m, int n,
                              int k) {
  int top = blockIdx.y * 16;
  int left = blockIdx.x * 16;
  fragment<matrix_a, 16, 16, 16, half, row_major> a_values;
  fragment<matrix_b, 16, 16, 16, half, row_major> b_values;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0.0f);
  for (int start = 0; start < k; start += 16) {
    load_matrix_sync(a_values, &a[top * k + start], k);
    load_matrix_sync(b_values, &b[start * n + left], n);
    mma_sync(sum, a_values, b_values, sum);
  }
  store_matrix_sync(&c[top * n + left], sum, n, mem_row_major);
}
"""
_LOOP = between(_FRAGMENT, "for (int start", "\n  store_")


def _fragment_trial(draw: Draw, m: int, n: int, k: int) -> Trial:
    return replace(_half_trial(draw, m, n, k), budget={"global_load_requests": 60})


FRAGMENT = KernelExercise(
    name="gemm_fragment",
    solution=_FRAGMENT,
    starter=edited(_FRAGMENT, _LOOP, "// Your lines here."),
    hints=[
        (
            "Move along k in steps of 16. Each round is two loads and one"
            " `mma_sync(sum, a_values, b_values, sum)`."
        ),
        (
            "`load_matrix_sync(fragment, first, ld)` takes the address of the top left"
            " element, and the leading dimension: the length of a row of the whole"
            " matrix. Every lane passes the same address."
        ),
    ],
    inputs=Inputs(
        _fragment_trial,
        m=Size(160, step=16),
        n=Size(160, step=16),
        k=Size(1600, step=16),
        a=HALVES,
        b=HALVES,
    ),
    budget_sizes=[{"m": 32, "n": 48, "k": 80}],
)

_BANKS = """
#include <mma.h>
using namespace nvcuda;
using namespace nvcuda::wmma;

// One warp multiplies 16 x 64 by 64 x 16, by way of shared memory.
__global__ void gemm_banks(const half* a, const half* b, float* c, int m, int n,
                           int k) {
  constexpr int LDA = 72;
  constexpr int LDB = 24;
  __shared__ __align__(32) half a_tile[16][LDA];
  __shared__ __align__(32) half b_tile[64][LDB];
  for (int at = threadIdx.x * 8; at < 16 * 64; at += 32 * 8) {
    *(float4*)&a_tile[at / 64][at % 64] = *(const float4*)&a[at];
    *(float4*)&b_tile[at / 16][at % 16] = *(const float4*)&b[at];
  }
  __syncthreads();
  fragment<matrix_a, 16, 16, 16, half, row_major> a_values;
  fragment<matrix_b, 16, 16, 16, half, row_major> b_values;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0.0f);
  for (int step = 0; step < 64; step += 16) {
    load_matrix_sync(a_values, &a_tile[0][step], LDA);
    load_matrix_sync(b_values, &b_tile[step][0], LDB);
    mma_sync(sum, a_values, b_values, sum);
  }
  store_matrix_sync(c, sum, 16, mem_row_major);
}
"""


def _banks_trial(draw: Draw) -> Trial:
    return replace(
        _half_trial(draw, m=16, n=16, k=64),
        rules=[through_shared_memory("A and B"), no_conflict_in_loads],
        if_wrong=(
            "A leading dimension counts halves. It must hold a row, and be a multiple"
            " of 8 so that rows stay aligned."
        ),
    )


BANKS = KernelExercise(
    name="gemm_banks",
    solution=_BANKS,
    starter=edited(_BANKS, "= 72", "= 64", "= 24", "= 16"),
    hints=[
        (
            "Only the two leading dimensions need to change. They count halves, and"
            " must stay multiples of 8."
        ),
        (
            "The banks hold eight pieces of 16 bytes. Eight rows miss each other if a"
            " row is an odd number of pieces."
        ),
    ],
    inputs=Inputs(_banks_trial, a=HALVES, b=HALVES),
    budget_sizes=[{}],
)

_SWIZZLED = """
// Each lane names one 16-byte piece, and gets its share of a fragment.
__device__ uint4 ldmatrix(const uint4* piece) {
  unsigned address = __cvta_generic_to_shared(piece);
  uint4 got;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(got.x), "=r"(got.y), "=r"(got.z), "=r"(got.w)
               : "r"(address));
  return got;
}

// One warp copies a tile of 32 x 32 halves to shared memory, and loads four fragments.
__global__ void gemm_swizzled(const uint4* a, uint4* fragments) {
  __shared__ uint4 tile[32][4];
  auto place = [&](int row, int piece) { return &tile[row][piece ^ (row / 2 % 4)]; };
  int lane = threadIdx.x;
  for (int at = lane; at < 32 * 4; at += 32) {
    *place(at / 4, at % 4) = a[at];
  }
  __syncthreads();
  for (int i = 0; i < 4; i++) {
    int row = i / 2 * 16 + lane % 16;
    int piece = i % 2 * 2 + lane / 16;
    fragments[i * 32 + lane] = ldmatrix(place(row, piece));
  }
}
"""


def _has_no_padding(report: Report) -> str | None:
    shared = [request for request in report.requests if request.space == "shared"]
    if not any(request.is_matrix for request in shared):
        return "the task is to load the fragments with ldmatrix."
    addresses = [at for request in shared for at, _ in request.lanes.values()]
    span = max(addresses) - min(addresses) + 16
    if span > 2048:
        return f"the tile is spread over {span:,} bytes, and it must stay within 2,048."
    return None


def _swizzled_trials(rng: np.random.Generator) -> Iterator[Trial]:
    a = rng.permutation(512).astype(np.uint32).reshape(32, 16)  # Pairs of halves.
    # A row or a column is cut up into its fragment, its square of 8 x 8, and the rest.
    cut = a.reshape(2, 2, 8, 2, 2, 4)
    fragments = cut.transpose(0, 3, 2, 5, 4, 1).reshape(4, 32, 4)
    yield Trial(
        1,
        32,
        {"a": a, "fragments": UNWRITTEN},
        {"fragments": fragments},
        rules=[_has_no_padding, no_bank_conflict],
        if_wrong=(
            "The four pieces of a row must go to four different places, numbered 0 to"
            " 3. (Each uint32 is a pair of halves.)"
        ),
    )


SWIZZLED = KernelExercise(
    name="gemm_swizzled",
    solution=_SWIZZLED,
    starter=edited(_SWIZZLED, "piece ^ (row / 2 % 4)", "piece"),
    hints=[
        (
            "Only `place` needs to change. The banks hold eight pieces, which is two"
            " rows. So which of rows 0 to 7 share their banks?"
        ),
        (
            "Rows 0, 2, 4 and 6 must each put a given piece in a different place, and"
            " so must rows 1, 3, 5 and 7. Take `piece ^` a number from 0 to 3."
        ),
    ],
    trials=_swizzled_trials,
)

_SUMS = """
// y = x B, all in float16, with a thread for each column.
__global__ void gemm_sums(const half* x, const half* b, half* y, int n, int k) {
  int col = blockIdx.x * 32 + threadIdx.x;
  if (col >= n) return;
  float sum = 0;
  for (int step = 0; step < k; step++) {
    sum += float(x[step]) * float(b[step * n + col]);
  }
  y[col] = half(sum);
}
"""


def _sums_trial_of(x: np.ndarray, b: np.ndarray) -> Trial:
    k, n = b.shape
    x = x.astype(np.float16)
    b = b.astype(np.float16)
    y, rounding = product(x, b)
    args = {"x": x, "b": b, "y": UNWRITTEN, "n": n, "k": k}
    expected = {"y": y.astype(np.float16)}
    return Trial(ceil_div(n, 32), 32, args, expected, rounding=rounding)


def _sums_trial(draw: Draw, n: int, k: int) -> Trial:
    return _sums_trial_of(draw.floats("x", k), draw.floats("b", k, n))


def _sums_trials(rng: np.random.Generator) -> Iterator[Trial]:
    yield _sums_trial_of(np.ones(3000), np.ones((3000, 1)))
    # Each term overflows a float16, and their sum does not.
    yield _sums_trial_of(np.array([300.0, 300.0]), np.array([[300.0], [-299.0]]))


SUMS = KernelExercise(
    name="gemm_sums",
    solution=_SUMS,
    starter=edited(
        _SUMS,
        "float sum = 0",
        "half sum = 0.0f",
        "float(x[step]) * float(b[step * n + col])",
        "x[step] * b[step * n + col]",
        "half(sum)",
        "sum",
    ),
    hints=[
        (
            "Above 2,048, the gap between one float16 and the next is 2. So what is"
            " 2,048 + 1?"
        ),
        (
            "The product of two halves is a half, and can overflow before it reaches"
            " the sum. Convert both first."
        ),
    ],
    trials=_sums_trials,
    inputs=Inputs(_sums_trial, n=LONG, k=LONG, x=Floats(300), b=Floats(300)),
    rtol=1e-3,
    atol=1e-3,
)

_SPLIT = """
// y = x B. A block has 32 columns and 8 warps.
// threadIdx.x is the lane, and threadIdx.y the warp.
__global__ void gemm_split(const float* x, const float* b, float* y, int n, int k) {
  __shared__ float partial[8][32];
  int col = blockIdx.x * 32 + threadIdx.x;
  float sum = 0;
  if (col < n) {
    for (int step = threadIdx.y; step < k; step += 8) {
      sum += x[step] * b[step * n + col];
    }
  }
  partial[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y > 0 || col >= n) return;
  for (int warp = 1; warp < 8; warp++) {
    sum += partial[warp][threadIdx.x];
  }
  y[col] = sum;
}
"""


def _split_trial(draw: Draw, n: int, k: int) -> Trial:
    return replace(
        gemv_trial(draw, n, k, (32, 8)),
        budget={"global_load_sectors": 640, "global_store_requests": 2, "barriers": 2},
        rules=[through_shared_memory("the eight splits")],
    )


SPLIT = KernelExercise(
    name="gemm_split",
    solution=_SPLIT,
    starter=up_to(_SPLIT, "  partial[threadIdx.y]"),
    hints=[
        (
            "Each warp has an eighth of every sum. Let each put its split in its own"
            " row of `partial`."
        ),
        "After a barrier, one warp adds up the eight rows and stores the result.",
    ],
    inputs=Inputs(_split_trial, n=Size(5000), k=LONG, x=TERMS, b=TERMS),
    budget_sizes=[{"n": 64, "k": 64}],
)
