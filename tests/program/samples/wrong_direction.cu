// Copies whose direction contradicts their pointers.
#include "common/show.h"

int main()
{
    int host[4] = {1, 2, 3, 4}, back[4] = {0}, *device;
    cudaMalloc(&device, sizeof host);
    cudaMemset(device, 0, sizeof host);
    SHOW(cudaMemcpy(device, host, sizeof host, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(back, device, sizeof host, cudaMemcpyHostToDevice));
    SHOW(cudaGetLastError());
    SHOW(cudaMemcpy(back, device, sizeof host, cudaMemcpyDeviceToHost));
    printf("%d %d %d %d\n", back[0], back[1], back[2], back[3]);
    cudaFree(device);
}
