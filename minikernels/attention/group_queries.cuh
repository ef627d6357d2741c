// The pieces of hopper.cu: its pipelines of tiles, and a warpgroup's 64 queries.
#pragma once
#include "fast_softmax.cuh"
#include "hopper.cuh"

constexpr int BM = 64 * CONSUMERS;
constexpr int BOX = 64;  // A row of a box is 128 bytes, the width of the TMA's swizzle.
constexpr int CONSUMER_WARPS = 4 * CONSUMERS;
// The output is summed and stored in slices of this many dimensions, as shared memory
// has no room for the whole output of a wide head.
constexpr int SLICE = HEAD_DIM % 128 == 0 ? 128 : 64;

template <int ROWS, int DIMS = HEAD_DIM>
struct __align__(1024) Tile {
  T boxes[DIMS / BOX][ROWS][BOX];

  // A descriptor ends in an address, in units of 16 bytes.
  __device__ uint64_t operand_at(int row, int dim) const {
    unsigned elements = (dim / BOX * ROWS + row) * BOX + dim % BOX;
    return descriptor(boxes, sizeof(boxes[0])) + elements / 8;
  }
};

// The tiles that pass through are numbered, and tile n is in stage n % DEPTH.
template <int ROWS, int DEPTH>
struct Pipeline {
  Tile<ROWS> tiles[DEPTH];
  MBarrier full[DEPTH];
  MBarrier empty[DEPTH];

  __device__ void init() {
    for (int stage = 0; stage < DEPTH; stage++) {
      full[stage].init(1);
      empty[stage].init(CONSUMER_WARPS);
    }
  }

  __device__ void load(unsigned n, const TensorMap& map, int head, int row) {
    unsigned stage = n % DEPTH;
    empty[stage].wait(n / DEPTH % 2 ^ 1);  // The lap before, if there was one.
    full[stage].arrive_and_expect(sizeof(Tile<ROWS>));
    for (int box = 0; box < HEAD_DIM / BOX; box++) {
      tma_load(tiles[stage].boxes[box], map, head, row, box * BOX, full[stage]);
    }
  }

  __device__ void wait(unsigned n) { full[n % DEPTH].wait(n / DEPTH % 2); }

  __device__ const Tile<ROWS>& operator[](unsigned n) { return tiles[n % DEPTH]; }

  __device__ void release(unsigned n) { empty[n % DEPTH].arrive_as_warp(); }
};

struct Shared {
  Pipeline<BM, Q_STAGES> q;
  Pipeline<BN, STAGES> k;
  Pipeline<BN, STAGES> v;
  Tile<16, SLICE> out[CONSUMER_WARPS];
};

// wgmma takes a lane's results as one row.
template <int COUNT>
__device__ inline auto& flat(float (&results)[1][COUNT][4]) {
  return reinterpret_cast<float (&)[4 * COUNT]>(results);
}

struct GroupQueries : FastWarpQueries {
  uint4 weights[BN / 16];  // Rounded to 16 bits. `scores` is then free again.

  // A lane's sums for the slice that begins at `dim`, as one row.
  __device__ auto& slice_at(int dim) {
    return reinterpret_cast<float (&)[SLICE / 2]>(sum[0][dim / 8]);
  }

  __device__ void start_keys(const Tile<BM>& q, const Tile<BN>& k, int consumer) {
    wgmma_fence();
#pragma unroll
    for (int dim = 0; dim < HEAD_DIM; dim += 16) {
      auto a = q.operand_at(64 * consumer, dim);
      wgmma<T, true>(flat(scores), a, k.operand_at(0, dim), /*accumulate=*/dim);
    }
    wgmma_commit();
  }

  __device__ void start_values(const Tile<BN>& v) {
    wgmma_fence();
#pragma unroll
    for (int key = 0; key < BN; key += 16) {
#pragma unroll
      for (int dim = 0; dim < HEAD_DIM; dim += SLICE) {
        wgmma<T>(slice_at(dim), weights[key / 16], v.operand_at(key, dim));
      }
    }
    wgmma_commit();
  }

  __device__ void round_weights() {
#pragma unroll
    for (int key = 0; key < BN; key += 16) {
      weights[key / 16] = weights_as_a(0, key);
    }
  }

  // A warp puts a slice of its 16 rows in shared memory, swizzled, and the TMA takes
  // it on, to (matrix, row) of `out`.
  __device__ void store_slice(Tile<16, SLICE>& buffer, const TensorMap& out, int matrix,
                              int row, int first_dim) {
    if (lane == 0) tma_store_wait<0>();
    __syncwarp();
#pragma unroll
    for (int dim = 0; dim < SLICE; dim += 16) {
      int piece = (dim % BOX / 8 + lane / 16) ^ (lane % 8);
      int left = (first_dim + dim) / 8;
      uint4 squares = as_a<T>(sum[0][left], sum[0][left + 1]);
      stmatrix(&buffer.boxes[dim / BOX][lane % 16][8 * piece], squares);
    }
    tma_store_fence();
    __syncwarp();
    for (int box = 0; box < SLICE / BOX; box++) {
      int col = first_dim + box * BOX;
      if (lane == 0) tma_store(out, matrix, row, col, buffer.boxes[box]);
    }
  }
};
