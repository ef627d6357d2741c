// Templated kernels, launched from a macro and through a table of function pointers.
#include "common/book.h"

template <typename T, unsigned int blockSize>
__global__ void reduceTree(const T* in, T* out, int n)
{
    __shared__ T partial[blockSize];
    unsigned int tid = threadIdx.x, i = blockIdx.x * blockSize + tid;
    partial[tid] = i < n ? in[i] : T(0);
    for (unsigned int stride = blockSize / 2; stride >= 1; stride /= 2)
    {
        __syncthreads();
        if (tid < stride) partial[tid] += partial[tid + stride];
    }
    if (tid == 0) atomicAdd(out, partial[0]);
}

template <typename T>
static __global__ void reduceShuffle(const T* in, T* out, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    T sum = i < n ? in[i] : 0;
    #pragma unroll
    for (int offset = warpSize / 2; offset > 0; offset >>= 1)
        sum += __shfl_down_sync(0xFFFFFFFF, sum, offset);
    if (threadIdx.x % warpSize == 0) atomicAdd(out, sum);
}

#define LAUNCH(size) case size: reduceTree<T, size><<<divUp(n, size), size>>>(in_d, out_d, n); break

template <typename T>
T takeResult(T* out_d)
{
    T result;
    CHECK(cudaPeekAtLastError());
    CHECK(cudaMemcpy(&result, out_d, sizeof(T), cudaMemcpyDeviceToHost));
    CHECK(cudaMemset(out_d, 0, sizeof(T)));
    return result;
}

template <typename T>
void run(const char* name)
{
    const int n = 1000;
    T in_h[n], *in_d, *out_d;
    for (int i = 0; i < n; i++) in_h[i] = nextRandom(100);
    CHECK(cudaMalloc(&in_d, sizeof in_h));
    CHECK(cudaMalloc(&out_d, sizeof(T)));
    CHECK(cudaMemset(out_d, 0, sizeof(T)));
    CHECK(cudaMemcpy(in_d, in_h, sizeof in_h, cudaMemcpyHostToDevice));
    for (int threads = 64; threads <= 256; threads *= 4)
    {
        switch (threads) { LAUNCH(64); LAUNCH(256); }
        printf("%s, a tree of %d: %.0f\n", name, threads, (double)takeResult(out_d));
    }
    void (*kernels[])(const T*, T*, int) = {reduceShuffle<T>, reduceTree<T, 64>};
    for (int k = 0; k < 2; k++)
    {
        kernels[k]<<<divUp(n, 64), 64>>>(in_d, out_d, n);
        printf("%s, kernel %d: %.0f\n", name, k, (double)takeResult(out_d));
    }
    CHECK(cudaFree(in_d));
    CHECK(cudaFree(out_d));
}

int main()
{
    run<int>("int");
    run<float>("float");
}
