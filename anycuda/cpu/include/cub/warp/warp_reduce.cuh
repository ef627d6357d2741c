// A reduction over a warp, or over a few of its lanes. Only the first lane gets the
// result.
#pragma once
#include "../thread/thread_operators.cuh"

namespace cub {
template <class T, int kThreads = 32, int = 0>
class WarpReduce {
  using Warp = mk::LogicalWarp<kThreads>;

 public:
  struct TempStorage {};
  __device__ WarpReduce(TempStorage&) {}

  // Only the first `valid` lanes have an input.
  template <class Operator>
  __device__ T Reduce(const T& input, Operator combine, int valid = kThreads) {
    int rank = Warp::rank();
    mk::Slots<T, 1> own = {};
    if (rank < valid) own[0] = input;  // The others' may never have been set.
    T value = own[0];
    for (int step = 1; step < kThreads; step *= 2) {
      bool has_partner = rank + step < valid && rank + step < kThreads;
      T other = Warp::value_of(value, has_partner ? rank + step : rank);
      if (has_partner) value = combine(value, other);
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
  __device__ T Max(const T& input, int valid = kThreads) {
    return Reduce(input, cub::Max(), valid);
  }
  __device__ T Min(const T& input, int valid = kThreads) {
    return Reduce(input, cub::Min(), valid);
  }

  // The first lane of each segment gets its result. A flag marks its first or last
  // lane.
  template <class Flag, class Operator>
  __device__ T HeadSegmentedReduce(const T& input, Flag is_first, Operator combine) {
    return Reduce(input, combine, end_of_segment(flags(is_first) >> 1));
  }
  template <class Flag, class Operator>
  __device__ T TailSegmentedReduce(const T& input, Flag is_last, Operator combine) {
    return Reduce(input, combine, end_of_segment(flags(is_last)));
  }
  template <class Flag>
  __device__ T HeadSegmentedSum(const T& input, Flag is_first) {
    return HeadSegmentedReduce(input, is_first, cub::Sum());
  }
  template <class Flag>
  __device__ T TailSegmentedSum(const T& input, Flag is_last) {
    return TailSegmentedReduce(input, is_last, cub::Sum());
  }

 private:
  static __device__ unsigned flags(bool flag) {
    return __ballot_sync(Warp::mask(), flag) >> Warp::first();
  }
  static __device__ int end_of_segment(unsigned last_lanes) {
    unsigned ahead = last_lanes >> Warp::rank();
    return ahead ? Warp::rank() + __ffs(ahead) : kThreads;
  }
};
}  // namespace cub
