// The fused sampler's last kernel: top-k, top-p, min-p and the draw. Row y of the grid takes row y of the logits.
//
// It works out how deep a kept token can be, opens only the groups whose peak is that high, and lists their best
// tokens. As a rule those are few, and one block does it all. If a row keeps many tokens, the row's other blocks help
// to read it. Ranks and weights are those of the staged path and every sum is exact, so the two pick the same token.
#include "fused_draw.cuh"

struct Plan {
    int deepest = BINS - 1;  // No deeper token is kept.
    int shallowest = 0;      // Tokens above this bin are all kept, so they need not be listed.
    u64 wanted = 0;          // The weight that top-p must find on the list, or 0 if that is not known yet.
    bool is_wide = false;    // Many groups will be opened.
};

// The threads' highest peaks are different tokens, so the k best tokens are no deeper than the k-th of those peaks.
__device__ Plan plan_from_peaks(u64 k, int my_depth) {
    __shared__ int peaks[BINS];
    peaks[threadIdx.x] = 0;
    __syncthreads();
    if (my_depth < BINS) atomicAdd(&peaks[my_depth], 1);
    __syncthreads();
    BlockLine by_depth(peaks[threadIdx.x]);
    return {by_depth.total < k ? BINS - 1 : by_depth.locate(k)};
}

// The histogram that `weigh` made says in which bin the cut is.
template <typename T>
__device__ Plan plan_from_sums(const Row<T>& row, u64 in_my_bin, u64 in_my_stretch, int my_depth) {
    BlockLine by_depth(in_my_bin);
    u64 wanted = row.has_k() ? min(u64(row.top_k), by_depth.total) : share_of(BlockLine(in_my_stretch).total, row.top_p);
    u64 in_last_bin = wanted;
    int bin = by_depth.locate(in_last_bin);
    bool is_wide = __syncthreads_count(my_depth <= bin) > FEW;
    if (row.has_k()) return {bin, 0, 0, is_wide};
    return is_wide ? Plan{bin, bin, in_last_bin, true} : Plan{bin, 0, wanted, false};
}

// The minimum length has masked the last tokens left, so it yields. Returns the best end token that this thread saw.
template <typename T>
__device__ float release_end_tokens(Row<T>& row) {
    int ends = row.ends;
    row.ends = 0;
    float best = -INFINITY, logit[1];
    for_each<1>(row.end_ids, ends, [&](int token, int) {
        row.load_adjusted({token < 0 ? INT_MAX : token}, logit);
        best = fmaxf(best, logit[0]);
    });
    return best;
}

// Whether the row's other blocks have all been here. If they have, this block can see what they wrote.
__device__ bool is_last_block(int* arrived) {
    __threadfence();
    __syncthreads();
    bool is_last = threadIdx.x == 0 && atomicAdd(arrived, 1) == gridDim.x - 1;
    __threadfence();
    return __syncthreads_or(is_last);
}

template <typename T>
__global__ void __launch_bounds__(PICK_THREADS, 1024 / PICK_THREADS)
pick(const T* logits, const float* bias, const Settings* settings, const int* steps, const int* end_ids,
     Group* groups, int* counts, Shape shape, u64* all_sums, Token* shortlists, int* tokens) {
    __shared__ u64 kept[PICK_THREADS];  // The weight of the kept tokens of each stretch.
    __shared__ int listed;
    let_next_kernel_start();
    size_t y = blockIdx.y;
    Row<T> row(y, logits, bias, settings, steps, end_ids, groups, counts, shape);
    Sums sums(all_sums, y, row.stretch_count);
    bool has_stretch = threadIdx.x < row.stretch_count;
    kept[threadIdx.x] = 0;
    if (threadIdx.x == 0) listed = 0;
    wait_for_previous_kernel();

    // 1. The largest logit.
    u64 in_my_bin = row.has_small_k() ? 0 : sums.by_depth[threadIdx.x];
    u64 in_my_stretch = row.has_k() || !has_stretch ? 0 : sums.by_stretch[threadIdx.x];
    float my_peak = -INFINITY;
    for_each<PEAKS_AT_ONCE>(row.groups, row.group_count, [&](Group group, int) { my_peak = fmaxf(my_peak, group.peak); });
    float largest = block_max<PICK_THREADS>(my_peak);
    bool yields = row.held_back() && largest <= lowest<float>();  // Then the peaks and the sums are out of date.
    if (yields) largest = block_max<PICK_THREADS>(fmaxf(largest, release_end_tokens(row)));
    if (!isfinite(largest)) {
        if (blockIdx.x == 0 && threadIdx.x == 0) tokens[y] = -1;
        return;
    }
    if (!row.has_k() && row.top_p == 1.0 && !yields) {  // There is no cut to find.
        if (blockIdx.x == 0) draw_by_stretches(row, largest, 0, in_my_stretch, &tokens[y]);
        return;
    }

    // 2. How deep to look.
    int my_depth = depth_of(my_peak, largest);
    Plan plan = yields ? Plan{}
              : row.has_small_k() ? plan_from_peaks(row.top_k, my_depth)
                                  : plan_from_sums(row, in_my_bin, in_my_stretch, my_depth);
    int blocks = plan.is_wide ? gridDim.x : 1;
    if (blockIdx.x >= blocks) return;

    // 3. The shortlist. A thread's tokens come in runs from one stretch, and it needs only one atomic for each run.
    unsigned stretch = 0;
    u64 run = 0;
    auto end_run = [&] { add_to(&kept[stretch], run), run = 0; };
    auto keep = [&](Token token) {
        if (unsigned(token.id) / STRETCH != stretch) end_run(), stretch = unsigned(token.id) / STRETCH;
        run += weight_after(row.min_p, token.logit, largest);
    };
    float floor = logit_at(plan.deepest + 2, largest), ceiling = logit_at(plan.shallowest - 1, largest);
    Shortlist list = {shortlists + y * row.group_count * GROUP, 0, rank_of(floor, row.vocab_size), rank_of(ceiling, 0)};
    int first = row.group_count * blockIdx.x / blocks, end = row.group_count * (blockIdx.x + 1) / blocks;
    open_groups(row, first, end, yields ? -INFINITY : floor, floor, [&](Token token) {
        int depth = depth_of(token.logit, largest);
        if (depth < plan.shallowest) keep(token);
        else if (depth <= plan.deepest) list.tokens[blocks > 1 ? atomicAdd(sums.listed, 1) : atomicAdd(&listed, 1)] = token;
    });
    list.count = listed;
    if (blocks > 1) {  // The block that finishes last goes on alone.
        end_run();
        __syncthreads();
        if (kept[threadIdx.x]) atomicAdd(&sums.kept[threadIdx.x], kept[threadIdx.x]);
        if (!is_last_block(sums.arrived)) return;
        kept[threadIdx.x] = has_stretch ? sums.kept[threadIdx.x] : 0;
        list.count = *sums.listed;
    }
    if (!plan.is_wide && list.count <= FEW) return draw_among_few(row, largest, list, plan.wanted, &tokens[y]);

    // 4. A long list: top-k, top-p and the draw.
    u64 cut = row.has_k() && row.top_k < list.count ? list.find_cut(row.top_k, [](Token) { return u64(1); }) : 0;
    if (row.top_p < 1.0) {
        auto weight = [&](Token token) { return token.rank() < cut ? 0 : weight_of(token.logit, largest); };
        u64 mine = 0;
        if (!plan.wanted) list.visit([&](Token token) { mine += weight(token); });
        cut = list.find_cut(plan.wanted ? plan.wanted : share_of(BlockLine(mine).total, row.top_p), weight);
    }
    __syncthreads();
    list.visit([&](Token token) {
        if (token.rank() >= cut) keep(token);
    });
    end_run();
    __syncthreads();
    draw_by_stretches(row, largest, cut, kept[threadIdx.x], &tokens[y]);
}
