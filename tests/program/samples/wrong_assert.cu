// An assertion fails in a kernel.
#include <assert.h>
#include "common/show.h"

__global__ void check(int limit) { assert(threadIdx.x < limit); }

int main()
{
    check<<<1, 4>>>(4);
    SHOW(cudaDeviceSynchronize());
    check<<<1, 4>>>(3);
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaDeviceSynchronize());
}
