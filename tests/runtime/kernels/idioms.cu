// Kernels in the manner of CUDA tutorials, host headers and all.
#include <assert.h>
#include <stdio.h>
#include <algorithm>
#include <cfloat>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include "device_launch_parameters.h"
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
namespace cg = cooperative_groups;

inline unsigned blocks_for(unsigned items, unsigned width) { return (items + width - 1) / width; }

// __global__ void only_a_comment(int x)
__global__ void __launch_bounds__(256, 2) tree_sum(const float* __restrict__ x, float* total, uint n) {
  extern __shared__ __align__(16) float partial[];
  uint i = blockIdx.x * blockDim.x + threadIdx.x;
  partial[threadIdx.x] = i < n ? __ldcs(x + i) : 0;
  for (uint reach = blockDim.x / 2; reach; reach >>= 1) {
    __syncthreads();
    if (threadIdx.x < reach) partial[threadIdx.x] += partial[threadIdx.x + reach];
  }
  if (threadIdx.x == 0 && blockIdx.x < blocks_for(n, blockDim.x)) atomicAdd(total, partial[0]);
}

__global__ void volatile_sum(const float* x, float* total, uint n) {
  extern volatile __shared__ float shaky[];
  uint i = blockIdx.x * blockDim.x + threadIdx.x, t = threadIdx.x;
  shaky[t] = i < n ? x[i] : 0;
  __syncthreads();
  for (uint reach = blockDim.x / 2; reach > 32; reach /= 2) {
    if (t < reach) shaky[t] = shaky[t] + shaky[t + reach];
    __syncthreads();
  }
  if (t < 32)
    for (int reach = 32; reach; reach /= 2) shaky[t] = shaky[t] + shaky[t + reach];
  if (t == 0) atomicAdd(total, shaky[0]);
}

__global__ void group_sum(const float* x, float* total, uint n) {
  cg::thread_block block = cg::this_thread_block();
  cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
  __shared__ float per_warp[32];
  float sum = 0;
  for (auto i = cg::this_grid().thread_rank(); i < n; i += cg::this_grid().size()) sum += x[i];
  sum = cg::reduce(warp, sum, cg::plus<float>{});
  if (warp.thread_rank() == 0) per_warp[warp.meta_group_rank()] = sum;
  cg::sync(block);
  if (warp.meta_group_rank()) return;
  sum = warp.thread_rank() < warp.meta_group_size() ? per_warp[warp.thread_rank()] : 0;
  for (int delta = warp.size() / 2; delta; delta /= 2) sum += warp.shfl_down(sum, delta);
  if (block.thread_rank() == 0) atomicAdd(total, sum);
}

__device__ unsigned finished = 0;
__device__ float block_sums[1024];
__global__ void last_block_sum(const float* x, float* total, uint n) {
  __shared__ float sum;
  if (threadIdx.x == 0) sum = 0;
  __syncthreads();
  if (uint i = blockIdx.x * blockDim.x + threadIdx.x; i < n) atomicAdd(&sum, x[i]);
  __syncthreads();
  if (threadIdx.x) return;
  block_sums[blockIdx.x] = sum;
  __threadfence();
  if (atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1)
    for (uint block = 0; block < gridDim.x; block++) *total += block_sums[block];
}

__device__ int lock = 0;
__global__ void locked_sum(const float* x, float* total, uint n) {
  uint i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  while (atomicCAS(&lock, 0, 1)) {}
  __threadfence();
  *(volatile float*)total = *(volatile float*)total + x[i];
  __threadfence();
  atomicExch(&lock, 0);
}

template <typename T, int TILE> __global__ void transpose(const T* in, T* out, int rows, int cols) {
  __shared__ T tile[TILE][TILE + 1];
  int col = blockIdx.x * TILE + threadIdx.x, row = blockIdx.y * TILE + threadIdx.y;
  if (row < rows && col < cols) tile[threadIdx.y][threadIdx.x] = in[row * cols + col];
  __syncthreads();
  col = blockIdx.x * TILE + threadIdx.y, row = blockIdx.y * TILE + threadIdx.x;
  if (row < rows && col < cols) out[col * rows + row] = tile[threadIdx.x][threadIdx.y];
}

__global__ void ping_pong_scan(int* x) {
  __shared__ int even[64], odd[64];
  int* buffers[2] = {even, odd};
  int from = 0;
  even[threadIdx.x] = x[threadIdx.x];
  for (int delta = 1; delta < 64; delta *= 2, from ^= 1) {
    __syncthreads();
    buffers[!from][threadIdx.x] = buffers[from][threadIdx.x] + (threadIdx.x >= delta ? buffers[from][threadIdx.x - delta] : 0);
  }
  x[threadIdx.x] = buffers[from][threadIdx.x];
}

__global__ void tile_scan(int* x) {
  x[threadIdx.x] = cg::inclusive_scan(cg::tiled_partition<16>(cg::this_thread_block()), x[threadIdx.x]);
}

__constant__ float weights[5];
__global__ void smooth(const float* x, float* y, size_t n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float sum = 0;
  for (int tap = 0; tap < 5; tap++) sum += weights[tap] * x[min(max(i + tap - 2, 0), (unsigned)n - 1)];
  __stcs(y + i, sum);
}

__device__ int depth(int n) { return n < 2 ? n : depth(n - 1) + depth(n - 2); }
constexpr int primes[] = {2, 3, 5, 7};
extern "C" __global__ void odds_and_ends(int4* out) {
  constexpr bool same = std::is_same<float, float>::value;
  bool limits = std::numeric_limits<float>::lowest() == -FLT_MAX && INFINITY > FLT_MAX && fabs(M_PI - 3.14159) < 1e-5;
  out[threadIdx.x] = make_int4(depth(threadIdx.x), primes[threadIdx.x % 4], same && limits, std::min(int(threadIdx.x), 3));
}
