// The types and constants of the CUDA runtime, with CUDA's values.
#pragma once

#define __DRIVER_TYPES_H__  // Helper headers test for this.
#define CUDART_VERSION 13000
#define CUDA_VERSION CUDART_VERSION
#define CUDART_CB
#define CUDARTAPI

#define MK_ERRORS(X)                                                               \
  X(cudaSuccess, 0, "no error")                                                    \
  X(cudaErrorInvalidValue, 1, "invalid argument")                                  \
  X(cudaErrorMemoryAllocation, 2, "out of memory")                                 \
  X(cudaErrorInitializationError, 3, "initialization error")                       \
  X(cudaErrorInvalidConfiguration, 9, "invalid configuration argument")            \
  X(cudaErrorInvalidPitchValue, 12, "invalid pitch argument")                      \
  X(cudaErrorInvalidSymbol, 13, "invalid device symbol")                           \
  X(cudaErrorInvalidDevicePointer, 17, "invalid device pointer")                   \
  X(cudaErrorInvalidMemcpyDirection, 21, "invalid copy direction for memcpy")      \
  X(cudaErrorInsufficientDriver, 35,                                               \
    "CUDA driver version is insufficient for CUDA runtime version")                \
  X(cudaErrorDevicesUnavailable, 46,                                               \
    "CUDA-capable device(s) is/are busy or unavailable")                           \
  X(cudaErrorInvalidDeviceFunction, 98, "invalid device function")                 \
  X(cudaErrorNoDevice, 100, "no CUDA-capable device is detected")                  \
  X(cudaErrorInvalidDevice, 101, "invalid device ordinal")                         \
  X(cudaErrorInvalidResourceHandle, 400, "invalid resource handle")                \
  X(cudaErrorNotReady, 600, "device not ready")                                    \
  X(cudaErrorIllegalAddress, 700, "an illegal memory access was encountered")      \
  X(cudaErrorLaunchOutOfResources, 701, "too many resources requested for launch") \
  X(cudaErrorLaunchTimeout, 702, "the launch timed out and was terminated")        \
  X(cudaErrorAssert, 710, "device-side assert triggered")                          \
  X(cudaErrorMisalignedAddress, 716, "misaligned address")                         \
  X(cudaErrorLaunchFailure, 719, "unspecified launch failure")                     \
  X(cudaErrorNotSupported, 801, "operation not supported")                         \
  X(cudaErrorUnknown, 999, "unknown error")

#define MK_ERROR(NAME, CODE, TEXT) NAME = CODE,
enum cudaError { MK_ERRORS(MK_ERROR) };
#undef MK_ERROR
typedef cudaError cudaError_t;

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault,
};
enum cudaMemoryType {
  cudaMemoryTypeUnregistered,
  cudaMemoryTypeHost,
  cudaMemoryTypeDevice,
  cudaMemoryTypeManaged,
};
struct cudaPointerAttributes {
  cudaMemoryType type;
  int device;
  void* devicePointer;
  void* hostPointer;
};
enum cudaMemoryAdvise {
  cudaMemAdviseSetReadMostly = 1,
  cudaMemAdviseUnsetReadMostly,
  cudaMemAdviseSetPreferredLocation,
  cudaMemAdviseUnsetPreferredLocation,
  cudaMemAdviseSetAccessedBy,
  cudaMemAdviseUnsetAccessedBy,
};
enum cudaMemLocationType { cudaMemLocationTypeDevice = 1, cudaMemLocationTypeHost };
struct cudaMemLocation {
  cudaMemLocationType type;
  int id;
};

typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
typedef void (*cudaHostFn_t)(void* data);
typedef void (*cudaStreamCallback_t)(cudaStream_t, cudaError_t, void* data);
#define cudaStreamLegacy ((cudaStream_t)1)
#define cudaStreamPerThread ((cudaStream_t)2)

constexpr int cudaCpuDeviceId = -1;
constexpr unsigned cudaStreamDefault = 0, cudaStreamNonBlocking = 1;
constexpr unsigned cudaEventDefault = 0, cudaEventBlockingSync = 1,
                   cudaEventDisableTiming = 2;
constexpr unsigned cudaHostAllocDefault = 0, cudaHostAllocPortable = 1,
                   cudaHostAllocMapped = 2, cudaHostAllocWriteCombined = 4;
constexpr unsigned cudaHostRegisterDefault = 0, cudaHostRegisterPortable = 1;
constexpr unsigned cudaMemAttachGlobal = 1, cudaMemAttachHost = 2,
                   cudaMemAttachSingle = 4;
constexpr unsigned cudaDeviceScheduleAuto = 0, cudaDeviceScheduleSpin = 1,
                   cudaDeviceScheduleYield = 2, cudaDeviceScheduleBlockingSync = 4,
                   cudaDeviceMapHost = 8;

enum cudaFuncAttribute {
  cudaFuncAttributeMaxDynamicSharedMemorySize = 8,
  cudaFuncAttributePreferredSharedMemoryCarveout,
};
enum cudaSharedCarveout {
  cudaSharedmemCarveoutDefault = -1,
  cudaSharedmemCarveoutMaxL1 = 0,
  cudaSharedmemCarveoutMaxShared = 100,
};
enum cudaFuncCache {
  cudaFuncCachePreferNone,
  cudaFuncCachePreferShared,
  cudaFuncCachePreferL1,
  cudaFuncCachePreferEqual,
};
enum cudaSharedMemConfig {
  cudaSharedMemBankSizeDefault,
  cudaSharedMemBankSizeFourByte,
  cudaSharedMemBankSizeEightByte,
};
enum cudaLimit { cudaLimitStackSize, cudaLimitPrintfFifoSize, cudaLimitMallocHeapSize };
enum cudaComputeMode {
  cudaComputeModeDefault,
  cudaComputeModeExclusive,
  cudaComputeModeProhibited,
  cudaComputeModeExclusiveProcess,
};

// runtime.py fills in the first three.
struct cudaFuncAttributes {
  size_t sharedSizeBytes;
  int maxThreadsPerBlock, maxDynamicSharedSizeBytes;
  size_t constSizeBytes, localSizeBytes;
  int numRegs, ptxVersion, binaryVersion;
};

// Each property: its type, its name, its value, and its attribute's name and number.
// It has those that CUDA 13 dropped, too. The clocks and the bus are made up.
#define MK_PROPERTIES(X)                                                             \
  X(int, maxThreadsPerBlock, 1024, MaxThreadsPerBlock, 1)                            \
  X(size_t, sharedMemPerBlock, 48 << 10, MaxSharedMemoryPerBlock, 8)                 \
  X(size_t, totalConstMem, 64 << 10, TotalConstantMemory, 9)                         \
  X(int, warpSize, 32, WarpSize, 10)                                                 \
  X(size_t, memPitch, 0x7fffffff, MaxPitch, 11)                                      \
  X(int, regsPerBlock, 65536, MaxRegistersPerBlock, 12)                              \
  X(int, clockRate, 1000000, ClockRate, 13)                                          \
  X(size_t, textureAlignment, 512, TextureAlignment, 14)                             \
  X(int, deviceOverlap, 1, GpuOverlap, 15)                                           \
  X(int, multiProcessorCount, 4, MultiProcessorCount, 16)                            \
  X(int, kernelExecTimeoutEnabled, 0, KernelExecTimeout, 17)                         \
  X(int, integrated, 0, Integrated, 18)                                              \
  X(int, canMapHostMemory, 1, CanMapHostMemory, 19)                                  \
  X(int, computeMode, 0, ComputeMode, 20)                                            \
  X(size_t, surfaceAlignment, 512, SurfaceAlignment, 30)                             \
  X(int, concurrentKernels, 1, ConcurrentKernels, 31)                                \
  X(int, ECCEnabled, 0, EccEnabled, 32)                                              \
  X(int, pciBusID, 0, PciBusId, 33)                                                  \
  X(int, pciDeviceID, 0, PciDeviceId, 34)                                            \
  X(int, tccDriver, 0, TccDriver, 35)                                                \
  X(int, memoryClockRate, 1000000, MemoryClockRate, 36)                              \
  X(int, memoryBusWidth, 128, GlobalMemoryBusWidth, 37)                              \
  X(int, l2CacheSize, 4 << 20, L2CacheSize, 38)                                      \
  X(int, maxThreadsPerMultiProcessor, 2048, MaxThreadsPerMultiProcessor, 39)         \
  X(int, asyncEngineCount, 2, AsyncEngineCount, 40)                                  \
  X(int, unifiedAddressing, 1, UnifiedAddressing, 41)                                \
  X(int, pciDomainID, 0, PciDomainId, 50)                                            \
  X(int, major, 8, ComputeCapabilityMajor, 75)                                       \
  X(int, minor, 0, ComputeCapabilityMinor, 76)                                       \
  X(int, streamPrioritiesSupported, 1, StreamPrioritiesSupported, 78)                \
  X(int, globalL1CacheSupported, 1, GlobalL1CacheSupported, 79)                      \
  X(int, localL1CacheSupported, 1, LocalL1CacheSupported, 80)                        \
  X(size_t, sharedMemPerMultiprocessor, 228 << 10, MaxSharedMemoryPerMultiprocessor, \
    81)                                                                              \
  X(int, regsPerMultiprocessor, 65536, MaxRegistersPerMultiprocessor, 82)            \
  X(int, managedMemory, 1, ManagedMemory, 83)                                        \
  X(int, isMultiGpuBoard, 0, IsMultiGpuBoard, 84)                                    \
  X(int, pageableMemoryAccess, 0, PageableMemoryAccess, 88)                          \
  X(int, concurrentManagedAccess, 1, ConcurrentManagedAccess, 89)                    \
  X(int, computePreemptionSupported, 1, ComputePreemptionSupported, 90)              \
  X(int, cooperativeLaunch, 0, CooperativeLaunch, 95)                                \
  X(size_t, sharedMemPerBlockOptin, 227 << 10, MaxSharedMemoryPerBlockOptin, 97)     \
  X(int, directManagedMemAccessFromHost, 0, DirectManagedMemAccessFromHost, 101)     \
  X(int, maxBlocksPerMultiProcessor, 32, MaxBlocksPerMultiprocessor, 106)            \
  X(size_t, reservedSharedMemPerBlock, 1024, ReservedSharedMemoryPerBlock, 111)      \
  X(int, memoryPoolsSupported, 1, MemoryPoolsSupported, 115)

#define MK_FIELD(TYPE, NAME, VALUE, ATTRIBUTE, NUMBER) TYPE NAME;
struct cudaDeviceProp {
  char name[256];
  size_t totalGlobalMem;
  int maxThreadsDim[3], maxGridSize[3];
  int maxTexture1D, maxTexture2D[2], maxTexture3D[3];
  int maxTexture1DLayered[2], maxTexture2DLayered[3];
  int maxSurface1D, maxSurface2D[2], maxSurface3D[3];
  MK_PROPERTIES(MK_FIELD)
};
#undef MK_FIELD

#define MK_ATTRIBUTE(TYPE, NAME, VALUE, ATTRIBUTE, NUMBER) \
  cudaDevAttr##ATTRIBUTE = NUMBER,
enum cudaDeviceAttr {
  cudaDevAttrMaxBlockDimX = 2,
  cudaDevAttrMaxBlockDimY,
  cudaDevAttrMaxBlockDimZ,
  cudaDevAttrMaxGridDimX,
  cudaDevAttrMaxGridDimY,
  cudaDevAttrMaxGridDimZ,
  MK_PROPERTIES(MK_ATTRIBUTE)
};
#undef MK_ATTRIBUTE
