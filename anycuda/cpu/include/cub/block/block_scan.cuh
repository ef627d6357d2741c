// Prefix sums over a block, of one value a thread or of an array of neighbours.
#pragma once
#include "../warp/warp_scan.cuh"

namespace cub {
enum BlockScanAlgorithm {
  BLOCK_SCAN_RAKING,
  BLOCK_SCAN_RAKING_MEMOIZE,
  BLOCK_SCAN_WARP_SCANS
};

template <class T, int kX, BlockScanAlgorithm kAlgorithm = BLOCK_SCAN_RAKING,
          int kY = 1, int kZ = 1, int = 0>
class BlockScan {
  static constexpr int kThreads = kX * kY * kZ;
  static constexpr int kWarps = (kThreads + 31) / 32;
  using InWarp = WarpScan<T, (kThreads < 32 ? kThreads : 32)>;

 public:
  struct TempStorage {
    mk::Slots<T, kWarps> of_warp;
    mk::Slots<T, 1> prefix;
  };
  __device__ BlockScan(TempStorage& storage = mk::own_storage<TempStorage>())
      : storage(storage) {}

  // Each of these takes one value and one output, or arrays of them. It may also take a
  // variable for the block's total, or a functor that is given the total, and returns
  // what came before the block.
  template <int kItems = 0, class In, class Out, class... Last>
  __device__ void InclusiveSum(const In& input, Out& output, Last&... last) {
    scan<true>(input, output, nullptr, Sum(), last...);
  }
  template <int kItems = 0, class In, class Out, class... Last>
  __device__ void ExclusiveSum(const In& input, Out& output, Last&... last) {
    T zero{};
    scan<false>(input, output, &zero, Sum(), last...);
  }
  template <int kItems = 0, class In, class Out, class Operator, class... Last,
            class = mk::IfOperator<Operator, T>>
  __device__ void InclusiveScan(const In& input, Out& output, Operator combine,
                                Last&... last) {
    scan<true>(input, output, nullptr, combine, last...);
  }
  template <int kItems = 0, class In, class Out, class Operator, class... Last,
            class = mk::IfOperator<Operator, T>>
  __device__ void InclusiveScan(const In& input, Out& output, T initial,
                                Operator combine, Last&... last) {
    scan<true>(input, output, &initial, combine, last...);
  }
  // With no initial value, the block's first output means nothing.
  template <int kItems = 0, class In, class Out, class Operator, class... Last,
            class = mk::IfOperator<Operator, T>>
  __device__ void ExclusiveScan(const In& input, Out& output, Operator combine,
                                Last&... last) {
    scan<false>(input, output, nullptr, combine, last...);
  }
  template <int kItems = 0, class In, class Out, class Operator, class... Last,
            class = mk::IfOperator<Operator, T>>
  __device__ void ExclusiveScan(const In& input, Out& output, T initial,
                                Operator combine, Last&... last) {
    scan<false>(input, output, &initial, combine, last...);
  }

 private:
  TempStorage& storage;

  template <bool kIsInclusive, class In, class Operator, class... Last>
  __device__ void scan(const In& input, T& output, const T* initial, Operator combine,
                       Last&... last) {
    T values[] = {T(input)};
    scan<kIsInclusive>(values, values, initial, combine, last...);
    output = values[0];
  }

  template <bool kIsInclusive, int N, class Operator, class... Last>
  __device__ void scan(const T (&inputs)[N], T (&outputs)[N], const T* initial,
                       Operator combine, Last&... last) {
    int thread = mk::rank_in_block<kX, kY, kZ>();
    T own = inputs[0];
    for (int i = 1; i < N; i++)
      own = combine(own, inputs[i]);
    T before = own;
    T total = scan_threads(thread, own, before, combine);

    bool has_before = thread > 0;
    initial = finish(thread, total, initial, last...);
    if (initial) {
      before = has_before ? T(combine(*initial, before)) : *initial;
      has_before = true;
    }
    for (int i = 0; i < N; i++) {
      T through = has_before ? T(combine(before, inputs[i])) : inputs[i];
      outputs[i] = kIsInclusive ? through : before;
      before = through;
      has_before = true;
    }
  }

  // Sets `before` from the threads before this one, and returns the total.
  template <class Operator>
  __device__ T scan_threads(int thread, T own, T& before, Operator combine) {
    typename InWarp::TempStorage none;
    InWarp(none).Scan(own, own, before, combine);
    if (thread % 32 == 31 || thread == kThreads - 1) storage.of_warp[thread / 32] = own;
    __syncthreads();
    T total = storage.of_warp[0];
    for (int warp = 1; warp < kWarps; warp++) {
      if (warp == thread / 32) before = thread % 32 ? T(combine(total, before)) : total;
      total = combine(total, storage.of_warp[warp]);
    }
    if (kAlgorithm != BLOCK_SCAN_WARP_SCANS) __syncthreads();
    return total;
  }

  // These hand the total over, and return what comes before the block, if anything
  // does.
  __device__ const T* finish(int, const T&, const T* initial) { return initial; }
  __device__ const T* finish(int, const T& total, const T* initial, T& output) {
    output = total;
    return initial;
  }
  template <class Callback>
  __device__ const T* finish(int thread, const T& total, const T*, Callback& callback) {
    if (thread < 32) {
      T prefix = callback(total);
      if (thread == 0) storage.prefix[0] = prefix;
    }
    __syncthreads();
    return &storage.prefix[0];
  }
};
}  // namespace cub
