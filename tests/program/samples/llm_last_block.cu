// The last block to finish adds up the others' sums, ordered by cuda::atomic_ref.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda/atomic>
#include "llm_utils.cuh"
namespace cg = cooperative_groups;

__global__ void norm_kernel(int* result, int* partial, unsigned* finished, int* largest, const int* x, int n) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    int sum = 0;
    for (int i = blockIdx.x * 32 + warp.thread_rank(); i < n; i += gridDim.x * 32) {
        sum += x[i] * x[i];
        cuda::atomic_ref<int, cuda::thread_scope_device>(*largest).fetch_max(x[i], cuda::memory_order_relaxed);
    }
    sum = cg::reduce(warp, sum, cg::plus<int>{});
    if (warp.thread_rank() != 0) { return; }
    partial[blockIdx.x] = sum;
    cuda::atomic_ref<unsigned, cuda::thread_scope_device> counter(*finished);
    if (counter.fetch_add(1, cuda::std::memory_order_acq_rel) == gridDim.x - 1) {
        for (int b = 0; b < gridDim.x; b++) { *result += partial[b]; }
    }
}

int main() {
    const int n = 2000, blocks = 7;
    int *x = managed<int>(n), *scratch = managed<int>(blocks + 2), expected = 0;
    unsigned* finished = managed<unsigned>(1);
    for (int i = 0; i < n; i++) { x[i] = noise(i, 40); expected += x[i] * x[i]; }
    norm_kernel<<<blocks, 32>>>(scratch, scratch + 2, finished, scratch + 1, x, n);
    cudaCheck(cudaDeviceSynchronize());
    printf("%u blocks: %d (expected %d), largest %d\n", *finished, scratch[0], expected, scratch[1]);
    cudaFree(x); cudaFree(scratch); cudaFree(finished);
}
