// The operators that CUB's reductions and scans are given.
#pragma once
#include "../../cuda/functional"
#include "../util_type.cuh"

namespace cub {
using Sum = cuda::std::plus<>;
using Max = cuda::maximum<>;
using Min = cuda::minimum<>;
using Equality = cuda::std::equal_to<>;

// Of two equal values, the one with the lower key wins.
struct ArgMax {
  template <class Pair>
  Pair operator()(const Pair& a, const Pair& b) const {
    return b.value > a.value || (b.value == a.value && b.key < a.key) ? b : a;
  }
};
struct ArgMin {
  template <class Pair>
  Pair operator()(const Pair& a, const Pair& b) const {
    return b.value < a.value || (b.value == a.value && b.key < a.key) ? b : a;
  }
};
}  // namespace cub
