// Comes before each file of a whole program, when it is compiled for the host and when
// for the device. It brings what nvcc brings without an #include.
#pragma once
#define MK_PROGRAM
#include "mk_cuda.h"

// host_code.py looks for this mark.
#undef __managed__
#define __managed__ __device__ __attribute__((annotate("managed")))
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0

// The device's forms of the C library's functions come before the library's headers,
// so that namespace std gets them too.
namespace mk {
struct Format {
  const char* text;
  int line;
  constexpr Format(const char* text, int line = __builtin_LINE())
      : text(text), line(line) {}
};
}  // namespace mk

// The lanes of a warp print together, as a GPU's do.
template <class... A>
__device__ int printf(mk::Format format, A... arguments) {
  mk::u64 values[] = {mk::printable(arguments)..., 0};
  __activemask(format.line);
  mk_import_mk_print(format.text, values, sizeof...(A));
  return sizeof...(A);
}
__device__ inline void* memcpy(void* to, const void* from, size_t bytes) {
  return __builtin_memcpy(to, from, bytes);
}
__device__ inline void* memset(void* to, int value, size_t bytes) {
  return __builtin_memset(to, value, bytes);
}
__device__ inline long long clock64() {
  return __builtin_readcyclecounter();
}
__device__ inline long clock() {
  return clock64();
}
// These have no bodies, so that a kernel that uses them is refused with the reason.
extern "C" __device__ void* malloc(size_t bytes);
extern "C" __device__ void free(void* pointer);
__device__ void* operator new(size_t bytes);
__device__ void* operator new[](size_t bytes);
__device__ void operator delete(void* pointer) noexcept;
__device__ void operator delete[](void* pointer) noexcept;
__device__ inline void* operator new(size_t, void* place) noexcept {
  return place;
}

MK_WEAK __device__ float pow(float x, int exponent) {
  return powf(x, exponent);
}

#include <assert.h>
#include <ctype.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <time.h>

#include <cmath>
#include <cstdlib>
#include <limits>
#include <new>
#include <type_traits>
#include <utility>
// With GCC's library these come too. All of <algorithm> would slow each build.
#include <__algorithm/max.h>
#include <__algorithm/min.h>

// Only Linux has all three.
typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;

// What CUDA adds to the host's math. After `using namespace std`, std::min wins where
// it fits.
template <class A, class B, mk::IfNumbers<A, B> = 0>
auto min(A a, B b) {
  return a < b || b != b ? a : b;
}
template <class A, class B, mk::IfNumbers<A, B> = 0>
auto max(A a, B b) {
  return a > b || b != b ? a : b;
}
MK_WEAK float rsqrtf(float x) {
  return 1 / sqrt(double(x));
}
MK_WEAK double rsqrt(double x) {
  return 1 / sqrt(x);
}
// The 16-bit floats need these two on the host.
inline float __uint_as_float(unsigned bits) {
  return __builtin_bit_cast(float, bits);
}
inline unsigned __float_as_uint(float x) {
  return __builtin_bit_cast(unsigned, x);
}

#include "cuda_runtime.h"
