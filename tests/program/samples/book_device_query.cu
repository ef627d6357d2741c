// The limits that every recent GPU shares, and more shared memory on request.
#include "common/book.h"

__global__ void __launch_bounds__(128) reverse(int* x, int n)
{
    extern __shared__ int s[];
    for (int i = threadIdx.x; i < n; i += blockDim.x) s[i] = i;
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = s[n - 1 - i];
}

int main()
{
    int count, device, warp, blocks;
    cudaDeviceProp prop;
    CHECK(cudaGetDeviceCount(&count));
    CHECK(cudaGetDevice(&device));
    CHECK(cudaGetDeviceProperties(&prop, device));
    CHECK(cudaDeviceGetAttribute(&warp, cudaDevAttrWarpSize, device));
    printf("device %d, named: %s\n", device, count > 0 && prop.name[0] ? "yes" : "no");
    printf("warp size: %d and %d\n", prop.warpSize, warp);
    printf("threads a block: %d\n", prop.maxThreadsPerBlock);
    printf("block: %d x %d x %d\n", prop.maxThreadsDim[0], prop.maxThreadsDim[1], prop.maxThreadsDim[2]);
    printf("grid: %d x %d x %d\n", prop.maxGridSize[0], prop.maxGridSize[1], prop.maxGridSize[2]);
    printf("shared memory a block: %zu\n", prop.sharedMemPerBlock);
    printf("constant memory: %zu\n", prop.totalConstMem);
    printf("registers a block: %d\n", prop.regsPerBlock);
    printf("recent: %d, with SMs: %d\n", prop.major >= 7, prop.multiProcessorCount > 0);

    size_t freeBytes, totalBytes;
    CHECK(cudaMemGetInfo(&freeBytes, &totalBytes));
    printf("some memory is free: %d\n", 0 < freeBytes && freeBytes <= totalBytes);

    const int n = 15000, bytes = n * sizeof(int);
    int *x_d, first;
    cudaFuncAttributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, reverse));
    printf("the kernel takes %d threads\n", attributes.maxThreadsPerBlock);
    CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, reverse, 128, 0));
    printf("a block fits: %d\n", blocks > 0);
    CHECK(cudaMalloc(&x_d, bytes));
    CHECK(cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    reverse<<<1, 128, bytes>>>(x_d, n);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(&first, x_d, sizeof(int), cudaMemcpyDeviceToHost));
    printf("x[0] = %d\n", first);
    CHECK(cudaFree(x_d));
}
