/* Printing from the host and from a kernel. One thread prints at a time, so the order
   is fixed. */
#include <stdio.h>

__global__ void hello(int speaker)
{
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id == speaker)
        printf("Hello from block %d, thread %u (%s, %5.2f, %c, %lld)\n",
               blockIdx.x, threadIdx.x, "device", id / 3.0f, 'a' + id, 1LL << (32 + id));
}

int main(void)
{
    printf("Hello from the host\n");
    for (int speaker = 0; speaker < 8; speaker += 3) {
        hello<<<2, 4>>>(speaker);
        cudaDeviceSynchronize();
        printf("thread %d has spoken\n", speaker);
    }
    hello<<<1, 1>>>(0);
    cudaDeviceReset(); /* This waits too, and so shows the last line. */
    return 0;
}
