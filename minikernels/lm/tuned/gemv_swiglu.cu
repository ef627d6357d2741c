// y = swiglu(linear(rms_norm(residual))), for one token. A strip has some gates, and
// their ups.
#include "gemv.cuh"

__global__ void __launch_bounds__(THREADS, 2) CLUSTER_DIMS
    gemv_swiglu(const float* residual, const T* gain, const T* shift, float epsilon,
                const Word* weights, const Range* ranges, const T* bias, T* y) {
  Gemv gemv(weights, ranges, paired_column(Gemv::thread_col(), OUT_FEATURES / 2));
  int col = threadIdx.x % (BN / 2);
  int column = paired_column(col, OUT_FEATURES / 2);
  float gate = bias_at(bias, column);
  float up = bias_at(bias, column + OUT_FEATURES / 2);

  float scale = gemv.multiply_normed(residual, gain, shift, epsilon);
  if (gemv.rank > 0 || threadIdx.x >= BN / 2) return;
  gate += scale * gemv.total(col);
  up += scale * gemv.total(col + BN / 2);
  y[column] = T(gate / (1 + expf(-gate)) * up);
}
