// The fused sampler's second kernel, for rows that have no small k: it adds up the weights of all their tokens.
//
// A weight depends on the row's largest logit, which is why `find_peaks` cannot do this. The blocks take the same
// chunks as there. A row's `sums` are a histogram by depth, which tells `pick` in which bin to look for the cut, and
// then the weight of each stretch. They are integers, so the order in which the blocks add to them does not matter.
#include "fused_tile.cuh"

// The tokens below this bin are so light that all of them together weigh less than what top-p leaves out.
__device__ int deepest_for(double top_p, int vocab_size) {
    return top_p == 1.0 ? -1 : min(BINS - 1, int(logf(vocab_size / float(1.0 - top_p)) * BINS_A_UNIT) + 1);
}

template <typename T>
__global__ void __launch_bounds__(TILE_THREADS)
weigh(const T* logits, const float* bias, const Settings* settings, const int* steps, const int* end_ids,
      Group* groups, int* counts, Shape shape, const float* tops, u64* sums) {
    __shared__ u64 bins[BINS];
    let_next_kernel_start();
    size_t y = blockIdx.y;
    Row<T> row(y, logits, bias, settings, steps, end_ids, groups, counts, shape);
    if (row.has_small_k) return;
    int first_token = blockIdx.x * shape.chunk, size = min(shape.chunk, row.vocab_size - first_token);
    fill_tile(row, first_token, shape.chunk);
    for (int bin = threadIdx.x; bin < BINS; bin += TILE_THREADS) bins[bin] = 0;
    wait_for_previous_kernel();

    int group = first_token / GROUP + threadIdx.x, top_count = (row.group_count + 31) / 32;
    bool has_group = threadIdx.x * GROUP < size;
    unsigned seen = has_group ? row.groups[group].seen : 0;
    float largest = -INFINITY;
    for (int i = threadIdx.x; i < top_count; i += TILE_THREADS) largest = fmaxf(largest, tops[y * top_count + i]);
    largest = block_max<TILE_THREADS>(largest);
    if (!isfinite(largest)) return;
    if (has_group) adjust_line(row, tile[threadIdx.x], group, seen);
    __syncthreads();

    // With a k, the histogram counts tokens. Min-p comes after top-p, so it can be applied here only if there is none.
    int deepest = row.has_k ? BINS - 1 : deepest_for(row.top_p, row.vocab_size);
    float min_p = row.top_p == 1.0 ? row.min_p : 0.0f;
    sums += y * (BINS + row.stretch_count);
    for (int start = 0; start < size; start += STRETCH) {
        u64 total = 0;
        for (int line = (start + threadIdx.x) / GROUP; line * GROUP < min(start + STRETCH, size); line += TILE_THREADS / GROUP) {
            float logit = tile[line][threadIdx.x % GROUP];
            u64 weight = weight_after(min_p, logit, largest);
            total += weight;
            int depth = depth_of(logit, largest);
            if (depth <= deepest) add_to(&bins[depth], row.has_k ? 1 : weight);
        }
        total = warp_running_sum(total);
        if (threadIdx.x % 32 == 31 && total) atomicAdd(&sums[BINS + (first_token + start) / STRETCH], total);
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin <= deepest; bin += TILE_THREADS) {
        if (bins[bin]) atomicAdd(&sums[bin], bins[bin]);
    }
}
