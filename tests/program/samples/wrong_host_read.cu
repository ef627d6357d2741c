// The host reads device memory, and the program crashes.
#include <stdio.h>

__global__ void fill(int *x) { x[threadIdx.x] = 7; }

int main()
{
    int *device;
    cudaMalloc(&device, 32 * sizeof(int));
    fill<<<1, 32>>>(device);
    cudaDeviceSynchronize();
    printf("before\n");
    fflush(stdout);
    printf("%d\n", device[0]);
    printf("after\n");
}
