// Events and devices that are used wrongly.
#include "common/show.h"

int main()
{
    cudaEvent_t start, stop, untimed;
    cudaDeviceProp properties;
    float ms;
    cudaEventCreate(&start);
    cudaEventCreate(&stop);
    cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
    cudaEventRecord(start);
    cudaEventRecord(untimed);
    cudaDeviceSynchronize();
    SHOW(cudaEventElapsedTime(&ms, start, stop));
    SHOW(cudaEventElapsedTime(&ms, start, untimed));
    SHOW(cudaEventSynchronize(stop));
    SHOW(cudaSetDevice(64));
    SHOW(cudaGetDeviceProperties(&properties, 64));
    SHOW(cudaGetLastError());
    cudaEventDestroy(start);
    cudaEventDestroy(stop);
    cudaEventDestroy(untimed);
}
