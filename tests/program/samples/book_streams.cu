// Pinned memory, streams with priorities, an event between two streams, and callbacks.
#include "common/book.h"

const int nStreams = 3, chunk = 500, n = nStreams * chunk;

__global__ void square(int* x, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) x[i] *= x[i];
}

__global__ void total(const int* x, int count, unsigned long long* sum)
{
    for (int i = threadIdx.x; i < count; i += blockDim.x) atomicAdd(sum, (unsigned long long)x[i]);
}

void CUDART_CB announce(cudaStream_t stream, cudaError_t status, void* data)
{
    printf("callback: status %d, sum %llu\n", status, *(unsigned long long*)data);
}

void CUDART_CB sayDone(void* words) { printf("%s\n", (const char*)words); }

int main()
{
    int *x_h, *x_d, least, greatest;
    unsigned long long *sum_h, *sum_d;
    CHECK(cudaMallocHost((void**)&x_h, n * sizeof(int)));
    CHECK(cudaHostAlloc(&sum_h, sizeof(*sum_h), cudaHostAllocDefault));
    CHECK(cudaMalloc(&x_d, n * sizeof(int)));
    CHECK(cudaMalloc(&sum_d, sizeof(*sum_d)));
    for (int i = 0; i < n; i++) x_h[i] = i;

    cudaStream_t streams[nStreams], last;
    cudaEvent_t done[nStreams];
    CHECK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    CHECK(cudaStreamCreateWithPriority(&last, cudaStreamNonBlocking, greatest));
    CHECK(cudaMemsetAsync(sum_d, 0, sizeof(*sum_d), last));
    for (int s = 0; s < nStreams; s++)
    {
        int offset = s * chunk;
        CHECK(cudaStreamCreate(&streams[s]));
        CHECK(cudaEventCreateWithFlags(&done[s], cudaEventDisableTiming));
        CHECK(cudaMemcpyAsync(&x_d[offset], &x_h[offset], chunk * sizeof(int), cudaMemcpyHostToDevice, streams[s]));
        square<<<divUp(chunk, 128), 128, 0, streams[s]>>>(x_d + offset, chunk);
        CHECK(cudaMemcpyAsync(&x_h[offset], &x_d[offset], chunk * sizeof(int), cudaMemcpyDeviceToHost, streams[s]));
        CHECK(cudaEventRecord(done[s], streams[s]));
        CHECK(cudaStreamWaitEvent(last, done[s], 0));
    }
    total<<<1, 64, 0, last>>>(x_d, n, sum_d);
    CHECK(cudaMemcpyAsync(sum_h, sum_d, sizeof(*sum_h), cudaMemcpyDeviceToHost, last));
    CHECK(cudaStreamAddCallback(last, announce, sum_h, 0));
    CHECK(cudaLaunchHostFunc(last, sayDone, (void*)"host function: done"));
    while (cudaStreamQuery(last) == cudaErrorNotReady) {}
    CHECK(cudaStreamSynchronize(last));
    printf("x[7] = %d, x[%d] = %d, event %s\n", x_h[7], n - 1, x_h[n - 1], cudaGetErrorName(cudaEventQuery(done[0])));

    for (int s = 0; s < nStreams; s++)
    {
        CHECK(cudaStreamDestroy(streams[s]));
        CHECK(cudaEventDestroy(done[s]));
    }
    CHECK(cudaStreamDestroy(last));
    CHECK(cudaFreeHost(x_h));  CHECK(cudaFreeHost(sum_h));
    CHECK(cudaFree(x_d));  CHECK(cudaFree(sum_d));
    return 0;
}
