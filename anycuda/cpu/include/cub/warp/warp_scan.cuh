// Prefix sums over a warp, or over a few of its lanes.
#pragma once
#include "../thread/thread_operators.cuh"

namespace cub {
template <class T, int kThreads = 32, int = 0>
class WarpScan {
  using Warp = mk::LogicalWarp<kThreads>;

 public:
  struct TempStorage {};
  __device__ WarpScan(TempStorage&) {}

  template <class Operator>
  __device__ void InclusiveScan(T value, T& output, Operator combine) {
    int rank = Warp::rank();
    for (int step = 1; step < kThreads; step *= 2) {
      T before = Warp::value_of(value, rank >= step ? rank - step : rank);
      if (rank >= step) value = combine(before, value);
    }
    output = value;
  }
  template <class Operator>
  __device__ void InclusiveScan(T input, T& output, Operator combine, T& total) {
    InclusiveScan(input, output, combine);
    total = Broadcast(output, kThreads - 1);
  }
  template <class Operator, class = mk::IfOperator<Operator, T>>
  __device__ void InclusiveScan(T input, T& output, T initial, Operator combine) {
    InclusiveScan(input, output, combine);
    output = combine(initial, output);
  }

  // With no initial value, the first lane's exclusive output means nothing.
  template <class Operator>
  __device__ void Scan(T input, T& inclusive, T& exclusive, Operator combine) {
    InclusiveScan(input, inclusive, combine);
    exclusive = Broadcast(inclusive, Warp::rank() ? Warp::rank() - 1 : 0);
  }
  template <class Operator>
  __device__ void Scan(T input, T& inclusive, T& exclusive, T initial,
                       Operator combine) {
    Scan(input, inclusive, exclusive, combine);
    inclusive = combine(initial, inclusive);
    exclusive = Warp::rank() ? T(combine(initial, exclusive)) : initial;
  }

  template <class Operator>
  __device__ void ExclusiveScan(T input, T& output, Operator combine) {
    Scan(input, input, output, combine);
  }
  template <class Operator, class = mk::IfOperator<Operator, T>>
  __device__ void ExclusiveScan(T input, T& output, T initial, Operator combine) {
    Scan(input, input, output, initial, combine);
  }
  template <class Operator>
  __device__ void ExclusiveScan(T input, T& output, Operator combine, T& total) {
    Scan(input, input, output, combine);
    total = Broadcast(input, kThreads - 1);
  }
  template <class Operator>
  __device__ void ExclusiveScan(T input, T& output, T initial, Operator combine,
                                T& total) {
    ExclusiveScan(input, output, combine, total);
    output = Warp::rank() ? T(combine(initial, output)) : initial;
  }

  __device__ void InclusiveSum(T input, T& output) {
    InclusiveScan(input, output, Sum());
  }
  __device__ void InclusiveSum(T input, T& output, T& total) {
    InclusiveScan(input, output, Sum(), total);
  }
  __device__ void ExclusiveSum(T input, T& output) {
    ExclusiveScan(input, output, T{}, Sum());
  }
  __device__ void ExclusiveSum(T input, T& output, T& total) {
    ExclusiveScan(input, output, T{}, Sum(), total);
  }
  __device__ T Broadcast(T input, unsigned rank) { return Warp::value_of(input, rank); }
};
}  // namespace cub
