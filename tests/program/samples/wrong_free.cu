// Frees of what is not an allocation, and an allocation that no GPU has room for.
#include "common/show.h"

int main()
{
    float *device, *pinned, *huge = NULL, *host = (float *)malloc(64);
    cudaMalloc(&device, 64);
    cudaMallocHost(&pinned, 64);
    SHOW(cudaFree(NULL));
    SHOW(cudaFree(device + 1));
    SHOW(cudaFree(host));
    SHOW(cudaFreeHost(device));
    SHOW(cudaFree(device));
    SHOW(cudaFree(device));
    SHOW(cudaFreeHost(pinned));
    SHOW(cudaMalloc(&huge, (size_t)1 << 46));
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    free(host);
}
