// The form of wgmma that hopper.cu needs, made with the macros of hopper.cuh.
#pragma once
#include "hopper.cuh"

#define SUMS_FEW SUMS_16(0)
#define NAMES_FEW "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"

// sum = A B, or sum += A B if `accumulate` is not zero. A is in registers, and shared
// memory holds a row for each column of B.
template <class Element, int SUMS>
__device__ inline void wgmma_by_rows(float (&sum)[SUMS], uint4 a, uint64_t b,
                                     int accumulate) {
#define INPUTS "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b), "r"(accumulate)
  if constexpr (SUMS == 16) {
    WGMMA("m64n32k16", FEW, "%21", "{%16, %17, %18, %19}, %20, add, 1, 1, 0", INPUTS);
  } else if constexpr (SUMS == 32) {
    WGMMA("m64n64k16", 32, "%37", "{%32, %33, %34, %35}, %36, add, 1, 1, 0", INPUTS);
  } else if constexpr (SUMS == 64) {
    WGMMA("m64n128k16", 64, "%69", "{%64, %65, %66, %67}, %68, add, 1, 1, 0", INPUTS);
  } else {
    static_assert(SUMS == 128, "N must be 32, 64, 128 or 256");
    WGMMA("m64n256k16", 128, "%133", "{%128, %129, %130, %131}, %132, add, 1, 1, 0",
          INPUTS);
  }
#undef INPUTS
}
