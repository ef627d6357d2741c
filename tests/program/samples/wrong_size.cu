// The allocation has n bytes where n floats were meant. A GPU does not notice.
#include "common/show.h"

__global__ void fill(float *x, int n) { if (threadIdx.x < n) x[threadIdx.x] = threadIdx.x; }

int main()
{
    const int n = 32;
    float *device;
    SHOW(cudaMalloc(&device, n));
    fill<<<1, n>>>(device, n);
    SHOW(cudaGetLastError());
    cudaDeviceSynchronize();
    cudaFree(device);
}
