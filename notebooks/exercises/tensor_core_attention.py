"""Chapter 20: the steps of attention's loop on the tensor cores."""

import numpy as np

from minikernels.workbook.exercises import (
    UNWRITTEN,
    Draw,
    Floats,
    Inputs,
    KernelExercise,
    Size,
    Trial,
    edited,
    no_conflict_in_loads,
    through_shared_memory,
)

from ._shared import HALVES, before, between, product

_MMA = """
#include "mma.cuh"

// Two neighbours in a row of 16 halves, as one register.
__device__ unsigned pair_at(const half* matrix, int row, int col) {
  return *(const unsigned*)&matrix[row * 16 + col];
}

// One warp works out Q K^T, for 16 queries and 8 keys of 16 dimensions.
__global__ void mma_scores(const half* q, const half* k, float* scores) {
  int row = threadIdx.x / 4;
  int col = threadIdx.x % 4 * 2;
  uint4 a = {pair_at(q, row, col), pair_at(q, row + 8, col), pair_at(q, row, col + 8),
             pair_at(q, row + 8, col + 8)};
  float c[4] = {};
  mma<half>(c, a, pair_at(k, row, col), pair_at(k, row, col + 8));
  scores[row * 8 + col] = c[0];
  scores[row * 8 + col + 1] = c[1];
  scores[(row + 8) * 8 + col] = c[2];
  scores[(row + 8) * 8 + col + 1] = c[3];
}
"""


def _mma_trial(draw: Draw) -> Trial:
    q = draw.floats("q", 16, 16).astype(np.float16)
    k = draw.floats("k", 8, 16).astype(np.float16)
    scores, rounding = product(q, k.T)
    args = {"q": q, "k": k, "scores": UNWRITTEN}
    # Each element is loaded once, which leaves no room for a loop of dot products.
    budget = {"global_load_sectors": 48}
    return Trial(1, 32, args, {"scores": scores}, budget=budget, rounding=rounding)


MMA = KernelExercise(
    name="mma_scores",
    solution=_MMA,
    starter=before(_MMA, "  uint4 a")
    + "  uint4 a = {pair_at(q, row, col), 0, 0, 0};\n  float c[4] = {};\n"
    + "  // Finish a, call mma<half>(c, a, b0, b1), and store c.\n}\n",
    hints=[
        "In every square of 8 × 8, a lane has the same place: `row`, `col`, `col + 1`.",
        (
            "The squares of A go top left, bottom left, top right, bottom right. `b0`"
            " is dimensions 0 to 7 of the keys, and `b1` is 8 to 15."
        ),
    ],
    inputs=Inputs(_mma_trial, q=HALVES, k=HALVES),
    budget_sizes=[{}],
)

_KEYS = """
#include "mma.cuh"

constexpr int PIECES = 9;  // The room for a row of the tile, in pieces of 16 bytes.

__device__ unsigned pair_at(const half* q, int row, int col) {
  return *(const unsigned*)&q[row * 64 + col];
}

// One warp works out Q K^T, for 16 queries and 16 keys of 64 dimensions.
__global__ void tile_scores(const half* q, const half* k, float* scores) {
  __shared__ uint4 tile[16][PIECES];
  int lane = threadIdx.x;
  int row = lane / 4;
  int col = lane % 4 * 2;
  for (int at = lane; at < 16 * 8; at += 32) {
    tile[at / 8][at % 8] = *(const uint4*)&k[8 * at];
  }
  __syncwarp();

  float c[2][4] = {};  // For keys 0 to 7, and for keys 8 to 15.
  for (int dim = 0; dim < 64; dim += 16) {
    uint4 a = {pair_at(q, row, dim + col), pair_at(q, row + 8, dim + col),
               pair_at(q, row, dim + col + 8), pair_at(q, row + 8, dim + col + 8)};
    uint4 b = ldmatrix(&tile[lane / 16 * 8 + lane % 8][dim / 8 + lane / 8 % 2]);
    mma<half>(c[0], a, b.x, b.y);
    mma<half>(c[1], a, b.z, b.w);
  }
  for (int i = 0; i < 2; i++) {
    *(float2*)&scores[row * 16 + 8 * i + col] = {c[i][0], c[i][1]};
    *(float2*)&scores[(row + 8) * 16 + 8 * i + col] = {c[i][2], c[i][3]};
  }
}
"""


def _keys_trial(draw: Draw) -> Trial:
    q = draw.floats("q", 16, 64).astype(np.float16)
    k = draw.floats("k", 16, 64).astype(np.float16)
    scores, rounding = product(q, k.T)
    return Trial(
        1,
        32,
        {"q": q, "k": k, "scores": UNWRITTEN},
        {"scores": scores},
        budget={"global_load_sectors": 192, "shared_load_requests": 16},
        rules=[through_shared_memory("the keys"), no_conflict_in_loads],
        rounding=rounding,
    )


KEYS = KernelExercise(
    name="tile_scores",
    solution=_KEYS,
    starter=edited(
        _KEYS,
        "PIECES = 9",
        "PIECES = 8",
        between(_KEYS, "    uint4 b =", "  }\n  for (int i"),
        "    // Your lines here: one ldmatrix, and two mmas.\n",
    ),
    hints=[
        (
            "`ldmatrix(&tile[key][piece])` gives four squares. You want keys 0 to 7 in"
            " `.x` and `.y`, so lanes 0 to 15 point at those keys."
        ),
        "Lanes 8 to 15 and 24 to 31 point one piece further on than `dim / 8`.",
        "Eight rows that are 128 bytes apart all begin in the same bank.",
    ],
    inputs=Inputs(_keys_trial, q=HALVES, k=HALVES),
    budget_sizes=[{}],
)

_SOFTMAX = """
#include "reduce.cuh"

// One warp turns 16 x 16 scores into weights. Query i sees `visible + i` keys.
__global__ void lane_softmax(const float* scores, float* weights, int visible) {
  int col = threadIdx.x % 4 * 2;
  for (int query = threadIdx.x / 4; query < 16; query += 8) {
    int keys[4] = {col, col + 1, col + 8, col + 9};  // As two mmas would leave them.
    float mine[4];
    for (int i = 0; i < 4; i++) mine[i] = scores[query * 16 + keys[i]];
    float largest = -INFINITY;
    for (int i = 0; i < 4; i++) {
      if (keys[i] >= visible + query) mine[i] = -INFINITY;
      largest = fmaxf(largest, mine[i]);
    }
    largest = warp_max(largest, 4);
    float total = 0;
    for (int i = 0; i < 4; i++) {
      mine[i] = expf(mine[i] - largest);
      total += mine[i];
    }
    total = warp_sum(total, 4);
    for (int i = 0; i < 4; i++) mine[i] /= total;
    for (int i = 0; i < 4; i++) weights[query * 16 + keys[i]] = mine[i];
  }
}
"""


def _softmax_trial(draw: Draw, visible: int) -> Trial:
    scores = draw.floats("scores", 16, 16)
    masked = np.where(np.tri(16, 16, visible - 1), scores.astype(float), -np.inf)
    terms = np.exp(masked - masked.max(axis=1, keepdims=True))
    weights = (terms / terms.sum(axis=1, keepdims=True)).astype(np.float32)
    args = {"scores": scores, "weights": UNWRITTEN, "visible": visible}
    budget = {"global_load_requests": 8, "shared_load_requests": 0}
    return Trial(1, 32, args, {"weights": weights}, budget=budget)


SOFTMAX = KernelExercise(
    name="lane_softmax",
    solution=_SOFTMAX,
    starter=edited(
        _SOFTMAX,
        between(
            _SOFTMAX, "    float largest", "    for (int i = 0; i < 4; i++) weights"
        ),
        "    // Your lines here: turn the scores in `mine` into weights.\n",
    ),
    hints=[
        "Set each score that the query must not see to `-INFINITY`, for a weight of 0.",
        (
            "Find the largest of your four, and then of the four lanes, with"
            " `warp_max(largest, 4)`. Do the same for the total."
        ),
    ],
    inputs=Inputs(_softmax_trial, visible=Size(20), scores=Floats(1e30)),
    budget_sizes=[{}],
)

_VALUES = """
#include "mma.cuh"

// One warp works out weights V, for 16 queries and up to 16 keys of 64 dimensions.
//   weights  [16, 16], and 0 from column `keys` on
//   v        [keys, 64]
__global__ void weigh_values(const float* weights, const half* v, float* out,
                             int keys) {
  __shared__ uint4 tile[16][9];
  int lane = threadIdx.x;
  int row = lane / 4;
  int col = lane % 4 * 2;
  for (int at = lane; at < 16 * 8; at += 32) {
    tile[at / 8][at % 8] = at / 8 < keys ? *(const uint4*)&v[8 * at] : uint4{};
  }
  __syncwarp();

  const float* upper = &weights[row * 16 + col];
  const float* lower = &weights[(row + 8) * 16 + col];
  float left[4] = {upper[0], upper[1], lower[0], lower[1]};  // As two mmas leave them.
  float right[4] = {upper[8], upper[9], lower[8], lower[9]};
  float sum[8][4] = {};  // For dimensions 0 to 7, 8 to 15, and so on.
  uint4 a = as_a<half>(left, right);
  for (int dim = 0; dim < 64; dim += 16) {
    uint4 b = ldmatrix_trans(&tile[lane % 16][dim / 8 + lane / 16]);
    mma<half>(sum[dim / 8], a, b.x, b.y);
    mma<half>(sum[dim / 8 + 1], a, b.z, b.w);
  }
  for (int i = 0; i < 8; i++) {
    *(float2*)&out[row * 64 + 8 * i + col] = {sum[i][0], sum[i][1]};
    *(float2*)&out[(row + 8) * 64 + 8 * i + col] = {sum[i][2], sum[i][3]};
  }
}
"""


def _values_trial(draw: Draw, keys: int) -> Trial:
    weights = np.zeros((16, 16), np.float32)
    # Float16 holds these exactly.
    weights[:, :keys] = draw.rng.integers(1, 65, (16, keys)) / 64
    v = draw.floats("v", keys, 64).astype(np.float16)
    out, rounding = product(weights[:, :keys], v)
    return Trial(
        1,
        32,
        {"weights": weights, "v": v, "out": UNWRITTEN, "keys": keys},
        {"out": out},
        budget={"global_load_requests": 12, "shared_load_requests": 16},
        rules=[through_shared_memory("the values"), no_conflict_in_loads],
        rounding=rounding,
    )


VALUES = KernelExercise(
    name="weigh_values",
    solution=_VALUES,
    starter=edited(
        _VALUES,
        "at < 16 * 8",
        "at < keys * 8",
        "at / 8 < keys ? *(const uint4*)&v[8 * at] : uint4{}",
        "*(const uint4*)&v[8 * at]",
        between(_VALUES, "  uint4 a =", "  for (int i = 0"),
        "  // Your lines here.\n",
    ),
    hints=[
        "`as_a<half>(left, right)` is the A of all eight mmas.",
        (
            "One `ldmatrix_trans` serves 16 dimensions. Lanes 0 to 15 point at the 16"
            " keys' piece `dim / 8`, and the other lanes at the next piece."
        ),
        "An mma reads all 16 rows of the tile. Fill the spare ones with `uint4{}`.",
    ],
    inputs=Inputs(_values_trial, keys=Size(16), v=HALVES),
    budget_sizes=[{"keys": 16}],
)
