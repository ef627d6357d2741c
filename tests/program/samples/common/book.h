#ifndef BOOK_H
#define BOOK_H
#include <stdio.h>
#include <stdlib.h>
#include <cuda_runtime.h>

#define CHECK(call)                                                        \
{                                                                          \
    const cudaError_t error = call;                                        \
    if (error != cudaSuccess)                                              \
    {                                                                      \
        printf("line %d: code %d, %s\n", __LINE__, error,                  \
               cudaGetErrorString(error));                                 \
        exit(1);                                                           \
    }                                                                      \
}

// The same numbers on every system, which rand() does not give.
static unsigned int seed = 12345;
inline int nextRandom(int limit)
{
    seed = seed * 1664525u + 1013904223u;
    return (seed >> 16) % limit;
}

__host__ __device__ inline int divUp(int a, int b) { return (a + b - 1) / b; }
#endif
