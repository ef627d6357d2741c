// What gemv.cu computes, on the tensor cores, for up to BM = 8 or 16 rows of x.
//
// The codes are the mma's A, 16 outputs to a tile, and x is its B. In one step all of a
// tile's codes share their output's range, so that can wait until after the mma:
//
//   sum((code * scale + offset) * x) = scale * sum(code * x) + offset * sum(x)
//
// A sum does not care about the order of its terms either. So a lane takes PER_LANE
// neighbouring codes, and the inputs that go with them: the weights need no new layout.
//
// A block takes TILES tiles. cp.async brings the codes to shared memory, still packed,
// through a pipeline of STAGES, and each of the WARPS takes one step of every stage.
// Other warps, the LOADERS, issue the copies, since a warp stalls while memory is busy
// with them.
#include <cuda_pipeline.h>

#include "pack.cuh"
#include "pdl.cuh"
#include "unpack_pairs.cuh"

constexpr int STEP = 4 * PER_LANE;  // Four lanes share an output.
constexpr int WORDS = PER_LANE / PER_WORD;
constexpr int BK = WARPS * STEP;
constexpr int BN = 16 * TILES;
constexpr int LOADERS = 4;
constexpr int STAGES = 3;
constexpr int THREADS = 32 * (LOADERS + WARPS);

// The rows are padded, to keep the lanes that read at once in different banks.
struct alignas(16) Stage {
  unsigned codes[BN][BK / PER_WORD + 4 * WORDS];
  T x[X_ROWS][BK + (PER_LANE == 8 ? 32 : 8)];
  Range ranges[WARPS][BN];
};

union Shared {
  Stage stages[STAGES];
  float partial[WARPS][X_ROWS][BN + 4];
};

// The loaders divide the places of a [ROWS, COLS] tile among them.
template <int ROWS, int COLS, class Action>
__device__ void for_each_place(Action action) {
  constexpr int TEAM = 32 * LOADERS;
#pragma unroll
  for (int first = 0; first < ROWS * COLS; first += TEAM) {
    unsigned place = first + threadIdx.x;
    if (first + TEAM <= ROWS * COLS || place < ROWS * COLS) {
      action(place / COLS, place % COLS);
    }
  }
}

__device__ inline void multiply(const Stage& stage, int rows,
                                float (&sums)[TILES][BM / 8][4]) {
  int warp = threadIdx.x / 32 - LOADERS;
  int quad = threadIdx.x % 32 / 4;
  int first = warp * STEP + threadIdx.x % 4 * PER_LANE;

  // The sums of the inputs are one more product, with a tile of ones.
  uint4 b[BM / 8][PER_LANE / 8];
  float x_sums[BM / 8][4] = {};
  unsigned ones = pair_of<T>(1, 1);
#pragma unroll
  for (int i = 0; i < BM / 8; i++) {
    for (int j = 0; j < PER_LANE / 8; j++) {
      b[i][j] =
          paired(*(const uint4*)&stage.x[min(8 * i + quad, rows - 1)][first + 8 * j]);
      mma<T>(x_sums[i], {ones, ones, ones, ones}, b[i][j].x, b[i][j].y);
      mma<T>(x_sums[i], {ones, ones, ones, ones}, b[i][j].z, b[i][j].w);
    }
  }

#pragma unroll
  for (int tile = 0; tile < TILES; tile++) {
    int col = 16 * tile + quad;
    auto top = load_pack<WORDS>(&stage.codes[col][first / PER_WORD]);
    auto bottom = load_pack<WORDS>(&stage.codes[col + 8][first / PER_WORD]);
    float products[BM / 8][4];
    for (int i = 0; i < BM / 2; i++) {
      products[i / 4][i % 4] = -BASE * x_sums[i / 4][i % 4];
    }
#pragma unroll
    for (int j = 0; j < PER_LANE / 8; j++) {
      uint4 upper = raised_codes(&top.at[j * 8 / PER_WORD]);
      uint4 lower = raised_codes(&bottom.at[j * 8 / PER_WORD]);
      for (int i = 0; i < BM / 8; i++) {
        mma<T>(products[i], {upper.x, lower.x, upper.y, lower.y}, b[i][j].x, b[i][j].y);
        mma<T>(products[i], {upper.z, lower.z, upper.w, lower.w}, b[i][j].z, b[i][j].w);
      }
    }
    Range ranges[2] = {stage.ranges[warp][col], stage.ranges[warp][col + 8]};
    for (int i = 0; i < BM / 2; i++) {
      if (X_ROWS == 1 && i % 2) continue;
      Range range = ranges[i % 4 / 2];
      float& sum = sums[tile][i / 4][i % 4];
      sum = fmaf(SHRINK * float(range.scale), products[i / 4][i % 4], sum);
      sum = fmaf(range.offset, x_sums[i / 4][i % 2], sum);
    }
  }
}

__global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    tensor_core(const T* x, const unsigned* packed, const Range* ranges, const T* bias,
                T* y, int m, int n, int k) {
  extern __shared__ Shared memory[];
  int block_col = blockIdx.x * BN;
  int rows = min(X_ROWS, m - int(blockIdx.y) * BM);
  x += size_t(blockIdx.y) * BM * k;
  y += size_t(blockIdx.y) * BM * n;

  auto is_inside = [&](unsigned input) { return WHOLE_STAGES || input < k; };
  // Past an edge any codes will do, since their inputs are zeros or their sums unused.
  auto load_weights = [&](unsigned start, Stage& stage) {
    for_each_place<BN, BK / PER_WORD / 4>([&](int col, int piece) {
      const unsigned* from =
          packed + size_t(min(block_col + col, n - 1)) * (k / PER_WORD);
      if (is_inside(start + 4 * piece * PER_WORD)) from += 4 * piece;
      __pipeline_memcpy_async(&stage.codes[col][4 * piece], from + start / PER_WORD,
                              16);
    });
    for_each_place<WARPS, BN>([&](int step, int col) {
      unsigned first = start + step * STEP;
      unsigned group = (is_inside(first) ? first : 0) / GROUP_SIZE;
      const Range* from = ranges + min(block_col + col, n - 1) + size_t(group) * n;
      __pipeline_memcpy_async(&stage.ranges[step][col], from, sizeof(Range));
    });
  };
  auto load_x = [&](unsigned start, Stage& stage) {
    for_each_place<X_ROWS, BK / 8>([&](int row, int piece) {
      T* to = &stage.x[row][8 * piece];
      if (row >= rows) return;
      if (is_inside(start + 8 * piece)) {
        __pipeline_memcpy_async(to, x + row * k + 8 * piece + start, 16);
      } else {
        *(uint4*)to = uint4{};
      }
    });
  };

  // No kernel writes the weights, so they need not wait for the one before.
  pdl_launch_dependents();
  bool is_loader = threadIdx.x < 32 * LOADERS;
#pragma unroll 1
  for (int i = 0; is_loader && i < STAGES - 1 && i * BK < k; i++) {
    load_weights(i * BK, memory->stages[i]);
  }
  pdl_wait();
#pragma unroll 1
  for (int i = 0; is_loader && i < STAGES; i++) {
    if (i * BK < k) load_x(i * BK, memory->stages[i]);
    if (i * BK < k && i == STAGES - 1) load_weights(i * BK, memory->stages[i]);
    __pipeline_commit();
  }
  if (is_loader) __pipeline_wait_prior(STAGES - 1);
  __syncthreads();

  // In each iteration the loaders fill the stage that the last one emptied, and then
  // wait for the stage that the next one needs.
  float sums[TILES][BM / 8][4] = {};
#pragma unroll 1
  for (unsigned turn = 0; turn * BK < k; turn++) {
    if (is_loader) {
      if (unsigned next = turn - 1 + STAGES; turn > 0 && next * BK < k) {
        load_x(next * BK, memory->stages[next % STAGES]);
        load_weights(next * BK, memory->stages[next % STAGES]);
      }
      if (turn > 0) __pipeline_commit();
      __pipeline_wait_prior(STAGES - 2);
    } else {
      multiply(memory->stages[turn % STAGES], rows, sums);
    }
    __syncthreads();
  }

  // The warps' sums take the stages' place, and are added up.
#pragma unroll
  for (int tile = 0; tile < TILES; tile++) {
#pragma unroll
    for (int i = 0; i < BM / 2; i++) {
      int row = i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;
      int col = 16 * tile + i % 4 / 2 * 8 + threadIdx.x % 32 / 4;
      if (!is_loader && row < X_ROWS)
        memory->partial[threadIdx.x / 32 - LOADERS][row][col] =
            sums[tile][i / 4][i % 4];
    }
  }
  __syncthreads();
#pragma unroll 1
  for (int place = threadIdx.x; place < rows * BN / 4; place += THREADS) {
    int row = place / (BN / 4);
    int col = place % (BN / 4) * 4;
    Pack<float, 4> total = {};
    for (int warp = 0; warp < WARPS; warp++) {
      Pack<float, 4> part = load_pack<4>(&memory->partial[warp][row][col]);
      for (int i = 0; i < 4; i++) {
        total.at[i] += part.at[i];
      }
    }
    col += block_col;
    for (int i = 0; i < 4 && col + i < n; i++) {
      y[size_t(row) * n + col + i] =
          T(total.at[i] + (bias ? float(bias[col + i]) : 0.0f));
    }
  }
}
