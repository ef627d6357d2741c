// Launches that a GPU refuses. Each error is given once, and later launches work.
#include "common/show.h"

__global__ void mark(int *x) { if (threadIdx.x == 0) *x += 1; }
__global__ void __launch_bounds__(64) bounded(int *x) { if (threadIdx.x == 0) *x += 1; }

int main()
{
    int *x, launches;
    cudaMalloc(&x, sizeof(int));
    cudaMemset(x, 0, sizeof(int));

    mark<<<1, 2048>>>(x);
    SHOW(cudaPeekAtLastError());
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    mark<<<0, 32>>>(x);
    show("an empty grid", cudaGetLastError());
    mark<<<1, dim3(1, 1, 65)>>>(x);
    show("a deep block", cudaGetLastError());
    mark<<<dim3(1, 65536), 1>>>(x);
    show("a tall grid", cudaGetLastError());
    mark<<<1, 32, 49 * 1024>>>(x);
    show("49 KiB of shared memory", cudaGetLastError());
    bounded<<<1, 128>>>(x);
    show("past the launch bounds", cudaGetLastError());

    mark<<<1, 32>>>(x);
    SHOW(cudaMemcpy(&launches, x, sizeof(int), cudaMemcpyDeviceToHost));
    printf("%d ran\n", launches);
    cudaFree(x);
}
