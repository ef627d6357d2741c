// A softmax with CUB's block reduction, and a stream compaction with its block scan.
#include <cfloat>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>
#include "llm_utils.cuh"

struct MaxOp {
    __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

template<int kThreads>
__global__ void softmax_kernel(float* out, const float* inp, int C) {
    using BlockReduce = cub::BlockReduce<float, kThreads>;
    __shared__ typename BlockReduce::TempStorage storage;
    __shared__ float row_max, row_sum;
    inp += blockIdx.x * C;
    out += blockIdx.x * C;

    float value = -FLT_MAX;
    for (int i = threadIdx.x; i < C; i += kThreads) { value = fmaxf(value, inp[i]); }
    value = BlockReduce(storage).Reduce(value, MaxOp{});
    if (threadIdx.x == 0) { row_max = value; }
    __syncthreads();

    value = 0.0f;
    for (int i = threadIdx.x; i < C; i += kThreads) { value += expf(inp[i] - row_max); }
    value = BlockReduce(storage).Sum(value);
    if (threadIdx.x == 0) { row_sum = value; }
    __syncthreads();
    for (int i = threadIdx.x; i < C; i += kThreads) { out[i] = expf(inp[i] - row_max) / row_sum; }
}

__global__ void keep_likely_kernel(int* kept, int* counts, const float* probs, float floor) {
    typedef cub::BlockScan<int, 96> BlockScan;
    typedef cub::WarpReduce<int> WarpReduce;
    __shared__ BlockScan::TempStorage scan_storage;
    __shared__ WarpReduce::TempStorage warp_storage[3];
    int is_kept = probs[threadIdx.x] > floor, place, total;
    BlockScan(scan_storage).ExclusiveSum(is_kept, place, total);
    if (is_kept) { kept[place] = threadIdx.x; }
    int in_warp = WarpReduce(warp_storage[threadIdx.x / 32]).Sum(is_kept);
    if (threadIdx.x % 32 == 0) { counts[threadIdx.x / 32] = in_warp; }
    if (threadIdx.x == 95) { counts[3] = total; }
}

int main() {
    int B = 3, C = 333;
    float *inp = managed<float>(B * C), *out = managed<float>(B * C);
    int *kept = managed<int>(96), *counts = managed<int>(4);
    for (int i = 0; i < B * C; i++) { inp[i] = noise(i, 12) / 4.0f; }
    softmax_kernel<128><<<B, 128>>>(out, inp, C);
    keep_likely_kernel<<<1, 96>>>(kept, counts, out, 0.01f);
    cudaCheck(cudaDeviceSynchronize());
    for (int b = 0; b < B; b++) { printf("row %d: %.5f %.5f\n", b, out[b * C], out[b * C + C - 1]); }
    printf("%d + %d + %d = %d kept:", counts[0], counts[1], counts[2], counts[3]);
    for (int i = 0; i < counts[3]; i++) { printf(" %d", kept[i]); }
    printf("\n");
    cudaFree(inp); cudaFree(out); cudaFree(kept); cudaFree(counts);
}
