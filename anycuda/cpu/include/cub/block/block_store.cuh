// Stores a block's tile of an array, from items that lie as BlockLoad leaves them.
#pragma once
#include "../util_type.cuh"

namespace cub {
enum BlockStoreAlgorithm {
  BLOCK_STORE_DIRECT,
  BLOCK_STORE_STRIPED,
  BLOCK_STORE_VECTORIZE,
  BLOCK_STORE_TRANSPOSE,
  BLOCK_STORE_WARP_TRANSPOSE,
  BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED,
};

template <class T, int kX, int kItems,
          BlockStoreAlgorithm kAlgorithm = BLOCK_STORE_DIRECT, int kY = 1, int kZ = 1,
          int = 0>
class BlockStore {
  static constexpr int kThreads = kX * kY * kZ;

 public:
  struct TempStorage {};
  __device__ BlockStore() {}
  __device__ BlockStore(TempStorage&) {}

  template <class Iterator>
  __device__ void Store(Iterator tile, T (&items)[kItems],
                        int valid = kThreads * kItems) {
    int thread = mk::rank_in_block<kX, kY, kZ>();
    for (int i = 0; i < kItems; i++) {
      int at = kAlgorithm == BLOCK_STORE_STRIPED ? i * kThreads + thread
                                                 : thread * kItems + i;
      if (at < valid) tile[at] = items[i];
    }
  }
};
}  // namespace cub
