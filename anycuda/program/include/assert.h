// The C library's assert, and the device's in a kernel. Like any assert.h, it can be
// included again.
#include_next <assert.h>

#ifndef __CUDA_ARCH__
// Kernels are parsed for the host too, so they need what each system's assert calls.
__device__ void __assert_fail(const char*, const char*, unsigned, const char*);
__device__ void __assert_rtn(const char*, const char*, int, const char*);
__device__ void _assert(const char*, const char*, unsigned);
#elif !defined(NDEBUG)
#undef assert
#define assert(...) MK_ASSERT(#__VA_ARGS__, __VA_ARGS__)
#endif
