// A kernel writes through a null pointer. Every later call gives its error.
#include "common/show.h"

__global__ void fill(float *x) { x[threadIdx.x] = 1; }

int main()
{
    float *never_allocated = NULL, *device, host;
    cudaMalloc(&device, 32 * sizeof(float));
    fill<<<1, 32>>>(never_allocated);
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaGetLastError());
    SHOW(cudaMemcpy(&host, device, sizeof host, cudaMemcpyDeviceToHost));
    SHOW(cudaMalloc(&never_allocated, 4));
    SHOW(cudaFree(device));
    return 3;
}
