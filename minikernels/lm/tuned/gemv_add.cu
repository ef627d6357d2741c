// residual += linear(x), for one token.
#include "gemv.cuh"

__global__ void __launch_bounds__(THREADS, 2) CLUSTER_DIMS
    gemv_add(const T* x, const Word* weights, const Range* ranges, const T* bias,
             float* residual) {
  constexpr int PACKS = SHARE * sizeof(T) / 16;
  __shared__ uint4 shared_x[PACKS];
  Gemv gemv(weights, ranges, strip() * BN + Gemv::thread_col());
  bool has_result = gemv.rank == 0 && threadIdx.x < BN;
  int column = strip() * BN + threadIdx.x % BN;
  float before = bias_at(bias, column);

  pdl_wait();
  if (has_result) before += residual[column];
#pragma unroll
  for (int first = 0; first < PACKS; first += THREADS) {
    int pack = first + threadIdx.x;
    if (pack < PACKS) shared_x[pack] = ((const uint4*)(x + gemv.rank * SHARE))[pack];
  }
  gemv.multiply((const T*)shared_x);
  if (has_result) residual[column] = before + gemv.total(threadIdx.x);
}
