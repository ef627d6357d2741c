// Copies that run past an array's end, or that have no valid pointer or direction.
#include "common/show.h"

__constant__ float table[4];

int main()
{
    static float host[1024];
    float *device;
    cudaMalloc(&device, 100 * sizeof(float));
    SHOW(cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice));
    SHOW(cudaGetLastError());
    SHOW(cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost));
    SHOW(cudaMemset(device, 0, sizeof host));
    SHOW(cudaMemcpy(NULL, host, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, host, 4, (cudaMemcpyKind)7));
    SHOW(cudaMemcpyToSymbol(table, host, 5 * sizeof(float)));
    SHOW(cudaMemcpy(device, host, 100 * sizeof(float), cudaMemcpyHostToDevice));
    SHOW(cudaFree(device));
}
