// y = linear(norm(residual)), for one token.
#include "gemv.cuh"

__global__ void __launch_bounds__(THREADS, 2) CLUSTER_DIMS
    gemv_linear(const float* residual, const T* gain, const T* shift, float epsilon,
                const Word* weights, const Range* ranges, const T* bias, T* y) {
  Gemv gemv(weights, ranges, strip() * BN + Gemv::thread_col());
  int column = strip() * BN + threadIdx.x % BN;
  float value = bias_at(bias, column);

  float scale = gemv.multiply_normed(residual, gain, shift, epsilon);
  if (gemv.rank > 0 || threadIdx.x >= BN) return;
  y[column] = T(value + scale * gemv.total(threadIdx.x));
}
