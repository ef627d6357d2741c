#pragma once
#include <cstdint>
#include <cstdio>
#include <cuda_runtime.h>

#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define cudaCheck(call) cuda_check(call, __LINE__)

inline void cuda_check(cudaError_t error, int line) {
    if (error != cudaSuccess) {
        printf("[CUDA ERROR] line %d: %s\n", line, cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
}

template<class T>
T* managed(size_t count) {
    T* pointer;
    cudaCheck(cudaMallocManaged(&pointer, count * sizeof(T)));
    cudaCheck(cudaMemset(pointer, 0, count * sizeof(T)));
    cudaCheck(cudaDeviceSynchronize());
    return pointer;
}

// A whole number from -limit to limit that depends only on i.
__host__ __device__ inline int noise(uint32_t i, int limit) {
    return int((i * 2654435761u >> 12) % (2 * limit + 1)) - limit;
}
