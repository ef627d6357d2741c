// Loads a block's tile of an array, so that each thread has kItems neighbours. With
// BLOCK_LOAD_STRIPED, a thread's items lie a block's size apart.
#pragma once
#include "../util_type.cuh"

namespace cub {
enum BlockLoadAlgorithm {
  BLOCK_LOAD_DIRECT,
  BLOCK_LOAD_STRIPED,
  BLOCK_LOAD_VECTORIZE,
  BLOCK_LOAD_TRANSPOSE,
  BLOCK_LOAD_WARP_TRANSPOSE,
  BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED,
};

template <class T, int kX, int kItems,
          BlockLoadAlgorithm kAlgorithm = BLOCK_LOAD_DIRECT, int kY = 1, int kZ = 1,
          int = 0>
class BlockLoad {
  static constexpr int kThreads = kX * kY * kZ;

 public:
  struct TempStorage {};
  __device__ BlockLoad() {}
  __device__ BlockLoad(TempStorage&) {}

  // Items from `valid` on are left as they are, or are set to `otherwise`.
  template <class Iterator>
  __device__ void Load(Iterator tile, T (&items)[kItems],
                       int valid = kThreads * kItems) {
    int thread = mk::rank_in_block<kX, kY, kZ>();
    for (int i = 0; i < kItems; i++) {
      int at = kAlgorithm == BLOCK_LOAD_STRIPED ? i * kThreads + thread
                                                : thread * kItems + i;
      if (at < valid) items[i] = tile[at];
    }
  }
  template <class Iterator, class Default>
  __device__ void Load(Iterator tile, T (&items)[kItems], int valid,
                       Default otherwise) {
    for (int i = 0; i < kItems; i++)
      items[i] = otherwise;
    Load(tile, items, valid);
  }
};
}  // namespace cub
