// A filter in constant memory, and device variables that the host reads and writes.
#include "common/book.h"

#define RADIUS 2
__constant__ int F[2 * RADIUS + 1];
__constant__ int bias = 100;
__device__ int largest;
__device__ int firstFew[4] = {-1, -2, -3, -4};
__managed__ int launches = 0;

__global__ void convolve(const int* in, int* out, int n);

int main()
{
    const int n = 300;
    int in_h[n], out_h[n], F_h[] = {1, -2, 3, -2, 1}, *in_d, *out_d;
    for (int i = 0; i < n; i++) in_h[i] = nextRandom(50);
    CHECK(cudaMalloc(&in_d, sizeof(in_h)));
    CHECK(cudaMalloc(&out_d, sizeof(out_h)));
    CHECK(cudaMemcpy(in_d, in_h, sizeof(in_h), cudaMemcpyDefault));
    CHECK(cudaMemcpyToSymbol(F, F_h, sizeof(F_h)));

    for (int round = 0; round < 2; round++)
    {
        int value = 0, few[4];
        CHECK(cudaMemcpyToSymbol(largest, &value, sizeof(int), 0, cudaMemcpyHostToDevice));
        convolve<<<divUp(n, 128), 128>>>(in_d, out_d, n);
        CHECK(cudaDeviceSynchronize());
        CHECK(cudaMemcpyFromSymbol(&value, largest, sizeof(int)));
        CHECK(cudaMemcpyFromSymbol(few, firstFew, sizeof(few)));
        CHECK(cudaMemcpy(out_h, out_d, sizeof(out_h), cudaMemcpyDefault));
        printf("launch %d: largest %d, first %d %d %d %d, last %d\n", launches, value,
               few[0], few[1], few[2], few[3], out_h[n - 1]);

        int centre = 10;
        CHECK(cudaMemcpyToSymbol(F, &centre, sizeof(int), RADIUS * sizeof(int)));
    }

    void* address;
    size_t size;
    int second;
    CHECK(cudaGetSymbolAddress(&address, firstFew));
    CHECK(cudaGetSymbolSize(&size, firstFew));
    CHECK(cudaMemcpy(&second, (int*)address + 1, sizeof(int), cudaMemcpyDeviceToHost));
    printf("firstFew has %zu bytes, and its second is %d\n", size, second);
    CHECK(cudaFree(in_d));
    CHECK(cudaFree(out_d));
    return 0;
}

__global__ void convolve(const int* in, int* out, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int sum = bias;
    for (int j = -RADIUS; j <= RADIUS; j++)
        if (i + j >= 0 && i + j < n) sum += F[j + RADIUS] * in[i + j];
    out[i] = sum;
    atomicMax(&largest, sum);
    if (i < 3) firstFew[i] = sum;
    if (i == 0) launches++;
}
