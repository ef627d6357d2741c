// What the model's kernels share. Weights and activations are of type T; all arithmetic is in float.
#pragma once

// N neighbouring elements that one instruction can move.
template <class T, int N> struct alignas(N * sizeof(T)) Pack {
  T at[N];
};

// A decode step is a hundred kernels, each as short as its own launch. From sm_90 on, a launch can overlap the kernel
// before it: this lets the next kernel move in, and waits for the previous one. Call it before touching memory.
__device__ inline void take_turn() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Combines a value from every thread, and gives each of them the result. Every call needs a `by_warp` of its own.
template <class Combine> __device__ inline float across_block(float value, float* by_warp, Combine combine) {
  for (int gap = 16; gap > 0; gap /= 2) value = combine(value, __shfl_xor_sync(~0u, value, gap));
  if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = by_warp[0];
  for (int warp = 1; warp < blockDim.x / 32; warp++) value = combine(value, by_warp[warp]);
  return value;
}

__device__ inline float block_sum(float value, float* by_warp) {
  return across_block(value, by_warp, [](float a, float b) { return a + b; });
}

__device__ inline float block_max(float value, float* by_warp) {
  return across_block(value, by_warp, [](float a, float b) { return fmaxf(a, b); });
}
