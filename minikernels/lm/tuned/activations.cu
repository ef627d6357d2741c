// ../swiglu.cu and ../gelu.cu for many tokens, when memory sets their speed. A thread
// takes 16 bytes of y, so the rows must be multiples of that.
#include "../gelu.cu"
#include "pack.cuh"

template <class T>
__global__ void swiglu_packed(const T* gate_up, T* y, int inner) {
  constexpr int N = 16 / sizeof(T);
  size_t token = blockIdx.x;
  int col = N * (blockIdx.y * blockDim.x + threadIdx.x);
  pdl_launch_dependents();
  pdl_wait();
  if (col >= inner) return;
  Pack<T, N> gates = load_pack<N>(&gate_up[token * 2 * inner + col]);
  Pack<T, N> ups = load_pack<N>(&gate_up[token * 2 * inner + inner + col]);
  Pack<T, N> results;
  for (int i = 0; i < N; i++) {
    float gate = gates.at[i];
    results.at[i] = T(__fdividef(gate, 1 + __expf(-gate)) * float(ups.at[i]));
  }
  store_pack(&y[token * inner + col], results);
}

template <class T>
__global__ void gelu_packed(const T* x, T* y, size_t size) {
  constexpr int N = 16 / sizeof(T);
  size_t first = N * ((size_t)blockIdx.x * blockDim.x + threadIdx.x);
  pdl_launch_dependents();
  pdl_wait();
  if (first >= size) return;
  Pack<T, N> values = load_pack<N>(&x[first]);
  for (int i = 0; i < N; i++) {
    values.at[i] = T(gelu_of(values.at[i]));
  }
  store_pack(&y[first], values);
}
