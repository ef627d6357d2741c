// A thread's share of a matrix of T, for gemv.cuh.
//
// The weights are [IN_FEATURES, OUT_FEATURES]. LANES threads read one row of a strip,
// 16 bytes each, and every thread has DEPTH such loads on their way.
#pragma once

using T = ELEMENT;
using Word = T;
using Range = T;  // There are none.
constexpr int TN = 16 / sizeof(T);
constexpr int ROWS = (SHARE + SPLITS - 1) / SPLITS;  // A thread's.

// Each weight is read once, so it would only push something useful out of the L1 cache.
__device__ inline uint4 load_once(const T* address) {
#if __CUDA_ARCH__ >= 900
  uint4 bits;
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
               : "l"(address));
  return bits;
#else
  return *(const uint4*)address;
#endif
}

struct MyWeights {
  int split = threadIdx.x / LANES;
  const T* first;
  uint4 loaded[DEPTH];

  __device__ void fetch(const T* weights, const Range*, int first_row, int column) {
    first = weights + size_t(first_row + split) * OUT_FEATURES + column;
#pragma unroll
    for (int i = 0; i < DEPTH; i++) {
      load(i, i);
    }
  }

  __device__ bool has_row(int i) const {
    return i < ROWS - 1 || split + i * SPLITS < SHARE;
  }

  __device__ void load(int place, int i) {
    if (has_row(i))
      loaded[place] = load_once(first + size_t(i) * SPLITS * OUT_FEATURES);
  }

  template <class Input>
  __device__ void multiply(const Input* x, float (&sum)[TN]) {
#pragma unroll 1
    for (int start = 0; start < ROWS; start += DEPTH) {
#pragma unroll
      for (int place = 0; place < DEPTH; place++) {
        int i = start + place;
        if (has_row(i)) {
          float input = x[split + i * SPLITS];
          const T* row = (const T*)&loaded[place];
          for (int j = 0; j < TN; j++) {
            sum[j] += input * float(row[j]);
          }
        }
        load(place, i + DEPTH);
      }
    }
  }
};
