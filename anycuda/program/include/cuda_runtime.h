// The CUDA runtime API. Most calls are a request to runtime.py, which has a method for
// each name in quotes. The rest are in native/runtime.cpp.
#pragma once
#define __CUDA_RUNTIME_H__  // Helper headers test for this.
#include "driver_types.h"
#include "mk_context.h"
#include "mk_vectors.h"

extern "C" {
cudaError_t mk_ask(const char* method, const char* call, const mk::u64* values,
                   int count);
cudaError_t mk_call_back(cudaStream_t stream, cudaStreamCallback_t callback,
                         cudaHostFn_t function, void* data);

const char* cudaGetErrorName(cudaError_t error);
const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetLastError();
cudaError_t cudaPeekAtLastError();
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);

// Clang turns kernel<<<...>>>(...) into calls of these two.
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared = 0,
                                     cudaStream_t stream = 0);
cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block,
                             void** arguments, size_t shared = 0,
                             cudaStream_t stream = 0);
}

namespace mk {
template <class... A>
cudaError_t ask(const char* call, const char* method, A... arguments) {
  u64 values[] = {(u64)arguments..., 0};
  return mk_ask(method, call, values, sizeof...(A));
}
inline cudaError_t answer(int* out, int value) {
  if (out) *out = value;
  return cudaSuccess;
}

// A variable, as cudaMemcpyToSymbol takes it: itself, or its address as a void*.
struct Symbol {
  const volatile void* address;
  template <class T>
  Symbol(const T& variable) : address(__builtin_addressof(variable)) {}
  Symbol(const void*&& address) : address(address) {}
};
}  // namespace mk

// In the place of a stream, for a call that waits.
#define MK_WAITING (-1)

// Defines a call, from its parameters and its request.
#define MK_CALL(NAME, PARAMETERS, ...)  \
  inline cudaError_t NAME PARAMETERS {  \
    return mk::ask(#NAME, __VA_ARGS__); \
  }
#define MK_TYPED_CALL(NAME, PARAMETERS, ...) \
  template <class T = void>                  \
  MK_CALL(NAME, PARAMETERS, __VA_ARGS__)
// A call that only advises a GPU, and so has nothing to do here.
#define MK_HINT(NAME, ...) MK_CALL(NAME, (__VA_ARGS__), "hint")

// clang-format off
// Memory.
MK_TYPED_CALL(cudaMalloc, (T** out, size_t bytes), "allocate", out, bytes, cudaMemoryTypeDevice)
MK_TYPED_CALL(cudaMallocAsync, (T** out, size_t bytes, cudaStream_t),
              "allocate", out, bytes, cudaMemoryTypeDevice)
MK_TYPED_CALL(cudaMallocManaged, (T** out, size_t bytes, unsigned = 1),
              "allocate", out, bytes, cudaMemoryTypeManaged)
MK_TYPED_CALL(cudaMallocHost, (T** out, size_t bytes, unsigned = 0),
              "allocate", out, bytes, cudaMemoryTypeHost)
MK_TYPED_CALL(cudaHostAlloc, (T** out, size_t bytes, unsigned),
              "allocate", out, bytes, cudaMemoryTypeHost)
MK_TYPED_CALL(cudaMallocPitch, (T** out, size_t* pitch, size_t width, size_t height),
              "allocate_rows", out, pitch, width, height)
MK_TYPED_CALL(cudaHostGetDevicePointer, (T** out, void* pointer, unsigned),
              "device_pointer", out, pointer)
MK_CALL(cudaFree, (void* pointer), "free", pointer, false, MK_WAITING)
MK_CALL(cudaFreeAsync, (void* pointer, cudaStream_t stream),
        "free", pointer, false, stream)
MK_CALL(cudaFreeHost, (void* pointer), "free", pointer, true, MK_WAITING)
MK_CALL(cudaMemGetInfo, (size_t* left, size_t* total), "memory_left", left, total)
MK_CALL(cudaPointerGetAttributes, (cudaPointerAttributes* out, const void* pointer),
        "pointer_attributes", out, pointer)
MK_HINT(cudaHostRegister, void*, size_t, unsigned)
MK_HINT(cudaHostUnregister, void*)
MK_HINT(cudaMemAdvise, const void*, size_t, cudaMemoryAdvise, int)
MK_HINT(cudaMemAdvise, const void*, size_t, cudaMemoryAdvise, cudaMemLocation)
MK_HINT(cudaMemPrefetchAsync, const void*, size_t, int, cudaStream_t = 0)
MK_HINT(cudaMemPrefetchAsync, const void*, size_t, cudaMemLocation, unsigned,
        cudaStream_t = 0)
MK_HINT(cudaStreamAttachMemAsync, cudaStream_t, void*, size_t = 0, unsigned = 4)

// Copies.
MK_CALL(cudaMemcpy, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind),
        "copy", to, bytes, from, bytes, bytes, 1, kind, MK_WAITING)
MK_CALL(cudaMemcpyAsync,
        (void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
         cudaStream_t stream = 0),
        "copy", to, bytes, from, bytes, bytes, 1, kind, stream)
MK_CALL(cudaMemcpy2D,
        (void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
         size_t height, cudaMemcpyKind kind),
        "copy", to, to_pitch, from, from_pitch, width, height, kind, MK_WAITING)
MK_CALL(cudaMemcpy2DAsync,
        (void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
         size_t height, cudaMemcpyKind kind, cudaStream_t stream = 0),
        "copy", to, to_pitch, from, from_pitch, width, height, kind, stream)
MK_CALL(cudaMemset, (void* to, int value, size_t bytes),
        "fill", to, bytes, value, bytes, 1, MK_WAITING)
MK_CALL(cudaMemsetAsync, (void* to, int value, size_t bytes, cudaStream_t stream = 0),
        "fill", to, bytes, value, bytes, 1, stream)
MK_CALL(cudaMemset2D, (void* to, size_t pitch, int value, size_t width, size_t height),
        "fill", to, pitch, value, width, height, MK_WAITING)

// Symbols.
MK_CALL(cudaMemcpyToSymbol,
        (mk::Symbol to, const void* from, size_t bytes, size_t offset = 0,
         cudaMemcpyKind kind = cudaMemcpyHostToDevice),
        "copy_to_symbol", to.address, from, bytes, offset, kind, MK_WAITING)
MK_CALL(cudaMemcpyToSymbolAsync,
        (mk::Symbol to, const void* from, size_t bytes, size_t offset = 0,
         cudaMemcpyKind kind = cudaMemcpyHostToDevice, cudaStream_t stream = 0),
        "copy_to_symbol", to.address, from, bytes, offset, kind, stream)
MK_CALL(cudaMemcpyFromSymbol,
        (void* to, mk::Symbol from, size_t bytes, size_t offset = 0,
         cudaMemcpyKind kind = cudaMemcpyDeviceToHost),
        "copy_from_symbol", to, from.address, bytes, offset, kind, MK_WAITING)
MK_CALL(cudaMemcpyFromSymbolAsync,
        (void* to, mk::Symbol from, size_t bytes, size_t offset = 0,
         cudaMemcpyKind kind = cudaMemcpyDeviceToHost, cudaStream_t stream = 0),
        "copy_from_symbol", to, from.address, bytes, offset, kind, stream)
MK_CALL(cudaGetSymbolAddress, (void** out, mk::Symbol symbol),
        "symbol_address", out, symbol.address)
MK_CALL(cudaGetSymbolSize, (size_t* out, mk::Symbol symbol),
        "symbol_size", out, symbol.address)

// Streams.
MK_CALL(cudaStreamCreate, (cudaStream_t* out), "new_stream", out, 0)
MK_CALL(cudaStreamCreateWithFlags, (cudaStream_t* out, unsigned flags),
        "new_stream", out, flags)
MK_CALL(cudaStreamCreateWithPriority, (cudaStream_t* out, unsigned flags, int),
        "new_stream", out, flags)
MK_CALL(cudaStreamDestroy, (cudaStream_t stream), "destroy_stream", stream)
MK_CALL(cudaStreamSynchronize, (cudaStream_t stream), "wait_for_stream", stream)
MK_CALL(cudaStreamQuery, (cudaStream_t stream), "wait_for_stream", stream)
MK_CALL(cudaStreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned = 0),
        "follow_event", stream, event)

// Events.
MK_CALL(cudaEventCreate, (cudaEvent_t* out, unsigned flags = 0), "new_event", out, flags)
MK_CALL(cudaEventCreateWithFlags, (cudaEvent_t* out, unsigned flags),
        "new_event", out, flags)
MK_CALL(cudaEventDestroy, (cudaEvent_t event), "destroy_event", event)
MK_CALL(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream = 0),
        "record_event", event, stream)
MK_CALL(cudaEventSynchronize, (cudaEvent_t event), "wait_for_event", event)
MK_CALL(cudaEventQuery, (cudaEvent_t event), "wait_for_event", event)
MK_CALL(cudaEventElapsedTime, (float* out, cudaEvent_t start, cudaEvent_t end),
        "elapsed_time", out, start, end)

// The device.
MK_CALL(cudaSetDevice, (int device), "check_device", device)
MK_CALL(cudaDeviceSynchronize, (), "wait_for_device")
MK_CALL(cudaThreadSynchronize, (), "wait_for_device")
MK_CALL(cudaDeviceReset, (), "reset")
MK_CALL(cudaThreadExit, (), "reset")
MK_HINT(cudaSetDeviceFlags, unsigned)
MK_HINT(cudaDeviceSetLimit, cudaLimit, size_t)
MK_HINT(cudaDeviceSetCacheConfig, cudaFuncCache)
MK_HINT(cudaDeviceSetSharedMemConfig, cudaSharedMemConfig)

// Kernels.
MK_TYPED_CALL(cudaFuncSetCacheConfig, (T*, cudaFuncCache), "hint")
MK_TYPED_CALL(cudaFuncSetAttribute, (T* kernel, cudaFuncAttribute attribute, int value),
              "set_kernel_attribute", kernel, attribute, value)
MK_TYPED_CALL(cudaFuncGetAttributes, (cudaFuncAttributes* out, T* kernel),
              "kernel_attributes", out, kernel)
MK_TYPED_CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor,
              (int* out, T kernel, int threads, size_t shared),
              "resident_blocks", out, kernel, threads, shared)
MK_TYPED_CALL(cudaOccupancyMaxPotentialBlockSize,
              (int* blocks, int* threads, T kernel, size_t shared = 0, int most = 0),
              "best_block", blocks, threads, kernel, shared, most)
// clang-format on

template <class... A>
cudaError_t cudaLaunchKernel(void (*kernel)(A...), dim3 grid, dim3 block,
                             void** arguments, size_t shared = 0,
                             cudaStream_t stream = 0) {
  return cudaLaunchKernel((const void*)kernel, grid, block, arguments, shared, stream);
}
inline cudaError_t cudaStreamAddCallback(cudaStream_t stream,
                                         cudaStreamCallback_t callback, void* data,
                                         unsigned) {
  return mk_call_back(stream, callback, nullptr, data);
}
inline cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function,
                                      void* data) {
  return mk_call_back(stream, nullptr, function, data);
}
inline cudaError_t cudaGetDeviceCount(int* count) {
  return mk::answer(count, 1);
}
inline cudaError_t cudaGetDevice(int* device) {
  return mk::answer(device, 0);
}
inline cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp*) {
  return mk::answer(device, 0);
}
inline cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) {
  return mk::answer(can, 0);
}
inline cudaError_t cudaDriverGetVersion(int* version) {
  return mk::answer(version, CUDART_VERSION);
}
inline cudaError_t cudaRuntimeGetVersion(int* version) {
  return mk::answer(version, CUDART_VERSION);
}
inline cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  mk::answer(least, 0);
  return mk::answer(greatest, -5);
}
