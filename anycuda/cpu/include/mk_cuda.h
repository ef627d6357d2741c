// CUDA's built-in names, for clang's CUDA front end with no CUDA toolkit.
#pragma once

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __device__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __maxnreg__(registers)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __CUDACC__ 1
typedef decltype(sizeof 0) size_t;

// A function with no qualifier is device code, as under NVRTC's -default-device.
#define MK_DEVICE_CODE_BEGINS _Pragma("clang force_cuda_host_device begin")
#define MK_DEVICE_CODE_ENDS _Pragma("clang force_cuda_host_device end")
MK_DEVICE_CODE_BEGINS

#include "mk_context.h"
#include "mk_vectors.h"

// lowering.py gives these their addresses in the arena.
extern const __device__ uint3 threadIdx, blockIdx;
extern const __device__ dim3 blockDim, gridDim;
extern __device__ mk::Context mk_context;
constexpr int warpSize = 32;

// A function named mk_import_X is X in the scheduler or in the host's C library, bound
// when the kernel is loaded.
extern "C" {
void mk_import_mk_wait(mk::Wait reason, unsigned mask, mk::u64 value);
void mk_import_mk_fence(int for_all_blocks);
void mk_import_mk_print(const char* format, const mk::u64* values, int count);
void mk_import_mk_fail(const char* what_happened, int line);
void* mk_import_mk_shared_pointer(unsigned address);
mk::u64 mk_import_mk_absent_lane();
// Only the X-ray heeds these.
void mk_import_mk_commit_copies();
void mk_import_mk_wait_for_copies(unsigned groups_left);
void mk_import_mk_multiplied(int flops, bool made_nan);
}

// A whole program has the C library too. Only a function that is for the device alone
// can share a name with one of that.
#ifdef MK_PROGRAM
MK_DEVICE_CODE_ENDS
#pragma clang attribute push(__device__, apply_to = function)
#endif

#include "mk_math.h"
#include "mk_integers.h"
#include "mk_packed.h"
#include "mk_warp.h"
#include "mk_atomics.h"

// PTX knows a place in shared memory by its distance from the start.
inline size_t __cvta_generic_to_shared(const void* pointer) {
  return (size_t)pointer % mk::kSharedOffset;
}
inline void* __cvta_shared_to_generic(size_t address) {
  return mk_import_mk_shared_pointer(address % mk::kSharedOffset);
}

namespace mk {
template <class T>
u64 printable(T value) {
  return (u64)value;
}
inline u64 printable(double value) {
  return __builtin_bit_cast(u64, value);
}
inline u64 printable(float value) {
  return printable((double)value);
}

template <class T, T... I>
struct Sequence {};
template <class... A, int... I>
void call(void (*kernel)(A...), void** arguments, Sequence<int, I...>) {
  kernel(*(A*)arguments[I]...);
}
template <class... A>
void call(void (*kernel)(A...), void** arguments) {
  call(kernel, arguments, __make_integer_seq<Sequence, int, sizeof...(A)>{});
}
}  // namespace mk

inline void __trap(int line = __builtin_LINE()) {
  mk_import_mk_fail("__trap() was called", line);
}
#define MK_ASSERT(TEXT, ...) \
  ((__VA_ARGS__) ? (void)0 : mk_import_mk_fail("assert(" TEXT ") failed", __LINE__))

#ifdef MK_PROGRAM
#pragma clang attribute pop
#else  // The rest stands in for the C library.
#define NULL nullptr
#define memcpy __builtin_memcpy
#define memset __builtin_memset

// NVRTC has these three built in.
namespace std {
template <class T>
constexpr __remove_reference_t(T)&& move(T&& value) {
  return static_cast<__remove_reference_t(T)&&>(value);
}
template <class T>
constexpr T&& forward(__remove_reference_t(T)& value) {
  return static_cast<T&&>(value);
}
template <class T>
class initializer_list {
  const T* first;
  size_t count;

 public:
  constexpr size_t size() const { return count; }
  constexpr const T* begin() const { return first; }
  constexpr const T* end() const { return first + count; }
};
}  // namespace std

template <class... A>
int printf(const char* format, A... arguments) {
  mk::u64 values[] = {mk::printable(arguments)..., 0};
  mk_import_mk_print(format, values, sizeof...(A));
  return sizeof...(A);
}

// lowering.py takes any trap of clang's own for a missing return.
#define __builtin_trap __trap
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) MK_ASSERT(#__VA_ARGS__, __VA_ARGS__)
#endif
#endif
