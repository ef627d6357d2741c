// The GEMV of a step with one token, for kernels that fuse their neighbours into it.
//
// Such a step only has to read the weights, so the aim is that memory is never idle.
// With PDL a kernel starts while earlier ones still run, and fills its registers with
// weights before it waits for its input.
//
// A cluster of blocks takes a strip of BN columns, and each of its blocks a SHARE of
// the rows. LANES threads lie across the strip, with TN columns each. BITS is 0 unless
// the weights are quantised.
#pragma once
#include "pack.cuh"
#include "pdl.cuh"
#include "reduce.cuh"
#if CLUSTER > 1
#include "hopper.cuh"
#define CLUSTER_DIMS __cluster_dims__(CLUSTER)
#else
#define CLUSTER_DIMS
#endif

constexpr int WARPS = THREADS / 32;
constexpr int SHARE = IN_FEATURES / CLUSTER;
constexpr int SPLITS = THREADS / LANES;
#if BITS
#include "gemv_codes.cuh"
#else
#include "gemv_weights.cuh"
#endif
constexpr int BN = LANES * TN;

// Each warp's sums. The last column is for the squares of a norm's input.
__shared__ float partial[CLUSTER * WARPS][BN + 1];

__device__ inline int strip() {
  return blockIdx.x / CLUSTER;
}

// For a strip whose two halves are pairs of columns that lie `gap` apart: the column of
// the weights that is the strip's `col`.
__device__ inline int paired_column(int col, int gap) {
  int pair = strip() * (BN / 2) + col % (BN / 2);
  return pair / gap * 2 * gap + pair % gap + col / (BN / 2) * gap;
}

struct Moments {
  float mean;
  float variance;
};

// A layer norm's two reductions at once, since nothing hides the time that they take.
// Each thread brings the sum of its inputs' distances from `pivot`, and of their
// squares.
//
// The variance is the mean square less the squared mean. Those two would cancel if the
// distances were from a point far outside the row, so the pivot is one of the inputs.
__device__ inline Moments block_moments(float sum, float squares, float pivot) {
  __shared__ float2 by_warp[WARPS];
  sum = warp_sum(sum);
  squares = warp_sum(squares);
  if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = {sum, squares};
  __syncthreads();
  float mean = 0;
  float mean_square = 0;
  for (float2 sums : by_warp) {
    mean += sums.x * (1.0f / IN_FEATURES);
    mean_square += sums.y * (1.0f / IN_FEATURES);
  }
  return {pivot + mean, mean_square - mean * mean};
}

struct Gemv {
  int rank = blockIdx.x % CLUSTER;
  MyWeights my_weights;

  // This thread's first column in the strip.
  __device__ static int thread_col() { return threadIdx.x % LANES * TN; }

  __device__ Gemv(const Word* weights, const Range* ranges, int column) {
    pdl_launch_dependents();
    my_weights.fetch(weights, ranges, rank * SHARE, column);
#if CLUSTER > 1
    cluster_sync();  // A block must have started before another writes to it.
#endif
  }

  // `x` is the block's share of the input, in shared memory.
  template <class Input>
  __device__ void multiply(const Input* x, float squares = 0) {
    __syncthreads();
    float sum[TN] = {};
    my_weights.multiply(x, sum);

    float* mine = partial[rank * WARPS + threadIdx.x / 32];
#if CLUSTER > 1
    mine = in_block(0, mine);
#endif
    for (int j = 0; j < TN; j++) {
      for (int offset = 16; offset >= LANES; offset /= 2) {
        sum[j] += __shfl_xor_sync(FULL_MASK, sum[j], offset);
      }
      if (threadIdx.x % 32 < LANES) mine[thread_col() + j] = sum[j];
    }
    if (threadIdx.x % 32 == 0) mine[BN] = squares;
#if CLUSTER > 1
    cluster_sync_memory();
#else
    __syncthreads();
#endif
  }

  // The result in a column of the strip. Only a cluster's first block has it.
  __device__ float total(int col) const {
    float sum = 0;
#pragma unroll
    for (int warp = 0; warp < CLUSTER * WARPS; warp++) {
      sum += partial[warp][col];
    }
    return sum;
  }

  // Waits for the residual stream, and multiplies by its norm. The scale of an RMSNorm
  // is one number, so it can come last: this returns it. Only a layer norm has a
  // `shift`.
  __device__ float multiply_normed(const float* residual, const T* gain, const T* shift,
                                   float epsilon) {
    constexpr int PACKS = (SHARE / 4 + THREADS - 1) / THREADS;
    __shared__ __align__(16) float x[SHARE];
    auto row_of = [](int pack) { return 4 * int(pack * THREADS + threadIdx.x); };
    auto at = [&](int pack) { return rank * SHARE + min(row_of(pack), SHARE - 4); };
    Pack<T, 4> gains[PACKS];
    Pack<T, 4> shifts[PACKS];
#pragma unroll
    for (int pack = 0; pack < PACKS; pack++) {
      gains[pack] = load_pack<4>(&gain[at(pack)]);
      if (LAYER_NORM) shifts[pack] = load_pack<4>(&shift[at(pack)]);
    }
    pdl_wait();
    float pivot = LAYER_NORM ? residual[0] : 0.0f;
    Pack<float, 4> inputs[PACKS];
#pragma unroll
    for (int pack = 0; pack < PACKS; pack++) {
      inputs[pack] = load_pack<4>(&residual[at(pack)]);
    }
    auto for_each_input = [&](auto action) {
#pragma unroll
      for (int pack = 0; pack < PACKS; pack++) {
        for (int i = 0; i < 4 && row_of(pack) < SHARE; i++) {
          action(inputs[pack].at[i], pack, i);
        }
      }
    };

    float sum = 0;
    float squares = 0;
    for_each_input([&](float input, int, int) {
      sum += input - pivot;
      squares += (input - pivot) * (input - pivot);
    });
    Moments row = LAYER_NORM ? block_moments(sum, squares, pivot) : Moments{};
    float scale = LAYER_NORM ? rsqrtf(row.variance + epsilon) : 1.0f;
    for_each_input([&](float& input, int pack, int i) {
      input = (input - row.mean) * scale * float(gains[pack].at[i]);
      if (LAYER_NORM) input += float(shifts[pack].at[i]);
      if (i == 3) store_pack(&x[row_of(pack)], inputs[pack]);
    });
    multiply(x, LAYER_NORM ? 0.0f : warp_sum(squares));
    if (LAYER_NORM || rank > 0 || threadIdx.x >= BN) return 1;
    return rsqrtf(total(BN) / IN_FEATURES + epsilon);
  }
};

__device__ inline float bias_at(const T* bias, int column) {
  return bias ? float(bias[column]) : 0.0f;
}
