// out = log2(2^x + 2^y), computed in float32 and rounded once.
//
// Nothing is read twice, so the limit is the speed of memory, and the kernel's one job is to keep memory busy: each
// thread moves one pack of N elements of each array, and the threads of a warp move neighbouring packs.
#include "strided.cuh"

// 2^x overflows a float at x = 128. With the larger power outside the logarithm, the one inside is at most 1.
__device__ float log_add_exp2(float x, float y) {
  float gap = x == y ? 0.0f : fabsf(x - y);  // Equal infinities are no distance apart, but inf - inf is NaN.
  return fmaxf(x, y) + log1pf(exp2f(-gap)) * float(M_LOG2E);  // log1p keeps the digits that 1 + tiny would lose.
}

template <class X, class Y, class Out, int N>
__global__ void logaddexp2_packed(const X* x, const Y* y, Out* out, long long size) {
  long long first = ((long long)blockIdx.x * blockDim.x + threadIdx.x) * N;
  if (first + N <= size) {
    Pack<X, N> xs = load_pack<N>(x + first);
    Pack<Y, N> ys = load_pack<N>(y + first);
    Pack<Out, N> results;
    for (int i = 0; i < N; i++) results.at[i] = Out(log_add_exp2(float(xs.at[i]), float(ys.at[i])));
    store_pack(out + first, results);
  } else {  // The last few elements do not fill a pack.
#pragma unroll 1
    for (long long i = first; i < size; i++) out[i] = Out(log_add_exp2(float(x[i]), float(y[i])));
  }
}

__global__ void logaddexp2_strided(const char* x, const char* y, char* out, const __grid_constant__ Layout layout) {
  apply_strided(x, y, out, layout, [](float x, float y) { return log_add_exp2(x, y); });
}
