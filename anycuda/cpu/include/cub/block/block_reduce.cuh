// A reduction over a block. Only thread 0 gets the result.
#pragma once
#include "../warp/warp_reduce.cuh"

namespace cub {
// They differ only in speed, so all are done in one way here.
enum BlockReduceAlgorithm {
  BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY,
  BLOCK_REDUCE_RAKING,
  BLOCK_REDUCE_WARP_REDUCTIONS,
  BLOCK_REDUCE_WARP_REDUCTIONS_NONDETERMINISTIC,
};

template <class T, int kX, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS,
          int kY = 1, int kZ = 1, int = 0>
class BlockReduce {
  static constexpr int kThreads = kX * kY * kZ;
  static constexpr int kWarps = (kThreads + 31) / 32;
  using InWarp = WarpReduce<T, (kThreads < 32 ? kThreads : 32)>;

 public:
  struct TempStorage {
    mk::Slots<T, kWarps> of_warp;
  };
  __device__ BlockReduce(TempStorage& storage = mk::own_storage<TempStorage>())
      : storage(storage) {}

  // Only the first `valid` threads have an input.
  template <class Operator>
  __device__ T Reduce(const T& input, Operator combine, int valid = kThreads) {
    int thread = mk::rank_in_block<kX, kY, kZ>();
    int warp = thread / 32;
    if (valid > kThreads) valid = kThreads;
    typename InWarp::TempStorage none;
    T value = InWarp(none).Reduce(input, combine, valid - 32 * warp);
    if (mk::lane() == 0) storage.of_warp[warp] = value;
    __syncthreads();
    if (thread == 0) {
      for (int other = 1; 32 * other < valid; other++)
        value = combine(value, storage.of_warp[other]);
    }
    return value;
  }
  template <int N, class Operator>
  __device__ T Reduce(const T (&inputs)[N], Operator combine) {
    T value = inputs[0];
    for (int i = 1; i < N; i++)
      value = combine(value, inputs[i]);
    return Reduce(value, combine);
  }
  __device__ T Sum(const T& input, int valid = kThreads) {
    return Reduce(input, cub::Sum(), valid);
  }
  template <int N>
  __device__ T Sum(const T (&inputs)[N]) {
    return Reduce(inputs, cub::Sum());
  }

 private:
  TempStorage& storage;
};
}  // namespace cub
