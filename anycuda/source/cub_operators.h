// CUB's operators, under both their old names and their new ones. CUB 3 dropped
// cub::Sum and its relatives, which most kernels in print still use.
#pragma once
#include <cub/thread/thread_operators.cuh>
#include <cub/util_type.cuh>

#if CUB_VERSION >= 200800
#include <cuda/functional>
#endif
#if CUB_VERSION >= 300000
namespace cub {
using Sum = ::cuda::std::plus<>;
using Max = ::cuda::maximum<>;
using Min = ::cuda::minimum<>;
using Equality = ::cuda::std::equal_to<>;
}  // namespace cub
#endif
