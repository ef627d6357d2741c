// The fused sampler's last kernel: top-k, top-p, min-p and the draw. One block takes a row.
//
// It reads the peaks, and opens only the groups whose peak is high enough to matter. Ranks, weights and the dart are
// those of the staged path, and every sum is exact, so the two pick the same token.
#include "fused_shortlist.cuh"

// The k highest peaks are k different tokens, so the k best tokens are no deeper than the k-th peak.
template <typename T>
__device__ u64 count_peaks_by_depth(const Row<T>& row, float largest) {
    __shared__ int peaks[BINS];
    peaks[threadIdx.x] = 0;
    __syncthreads();
    for_each<8>(row.groups, row.group_count, [&](Group group, int) {
        if (int depth = depth_of(group.peak, largest); depth < BINS) atomicAdd(&peaks[depth], 1);
    });
    __syncthreads();
    return peaks[threadIdx.x];
}

// With a k, every token that can be drawn is on the shortlist. `in_my_bin` counts tokens, or only peaks, by depth.
template <typename T>
__device__ void pick_with_k(const Row<T>& row, float largest, u64 k, u64 in_my_bin, Shortlist list, int* picked) {
    BlockLine by_depth(in_my_bin);
    u64 rest = k;
    list.gather(row, largest, 0, by_depth.total < k ? BINS - 1 : by_depth.locate(rest), [](Token) {});

    u64 cut = list.count <= k ? 0 : find_last_kept(list, k, [](Token) { return u64(1); });
    float min_p = 0.0f;
    auto weight = [&](Token token) { return token.rank() < cut ? 0 : weight_after(min_p, token.logit, largest); };
    if (row.top_p < 1.0) cut = find_last_kept(list, share_of(list.sum(weight), row.top_p), weight);
    min_p = row.min_p;

    // The draw is one more search, from the lowest id up.
    u64 last = row.vocab_size - 1, dart = dart_for(list.sum(weight), row.seed, row.step);
    u64 key = find_key(list, 0, last, dart + 1, [&](Token token) { return Entry{last - token.id, weight(token)}; });
    if (threadIdx.x == 0) *picked = last - key;
}

// With no k, top-p may keep most of the row. The bins above the cut are kept whole, so only the cut's own bin is
// listed. Returns the cut, and leaves the weight that is kept of stretch number threadIdx.x in `in_my_stretch`.
template <typename T>
__device__ u64 cut_by_weight(const Row<T>& row, float largest, u64 in_my_bin, u64& in_my_stretch, Shortlist list) {
    __shared__ u64 stretches[PICK_THREADS];
    stretches[threadIdx.x] = 0;
    u64 wanted = share_of(BlockLine(in_my_stretch).total, row.top_p);
    int bin = BlockLine(in_my_bin).locate(wanted);

    // A thread's tokens come in long runs from one stretch, and it needs only one atomic for each run.
    int stretch = 0;
    u64 run = 0;
    auto keep = [&](Token token) {
        if (token.id / STRETCH != stretch) add_to(&stretches[stretch], run), stretch = token.id / STRETCH, run = 0;
        run += weight_after(row.min_p, token.logit, largest);
    };
    list.gather(row, largest, bin, bin, keep);
    u64 cut = find_last_kept(list, wanted, [&](Token token) { return weight_of(token.logit, largest); });
    list.visit([&](Token token) {
        if (token.rank() >= cut) keep(token);
    });
    add_to(&stretches[stretch], run);
    __syncthreads();
    in_my_stretch = stretches[threadIdx.x];
    return cut;
}

// The dart first finds its stretch, and only that stretch is read again.
template <typename T>
__device__ void draw_by_stretches(const Row<T>& row, float largest, u64 cut, u64 in_my_stretch, int* picked) {
    BlockLine stretches(in_my_stretch);
    u64 wanted = dart_for(stretches.total, row.seed, row.step) + 1;
    int stretch = stretches.locate(wanted);

    constexpr int EACH = STRETCH / PICK_THREADS;
    int ids[EACH];
    float logits[EACH];
    u64 weights[EACH], mine = 0;
    for (int i = 0; i < EACH; i++) ids[i] = stretch * STRETCH + threadIdx.x * EACH + i;
    row.load_adjusted(ids, logits);
    for (int i = 0; i < EACH; i++) {
        mine += weights[i] = rank_of(logits[i], ids[i]) < cut ? 0 : weight_after(row.min_p, logits[i], largest);
    }
    u64 before = BlockLine(mine).before;
    for (int i = 0; i < EACH; before += weights[i++]) {
        if (before < wanted && wanted <= before + weights[i]) *picked = ids[i];
    }
}

// The minimum length has masked the last tokens left, so it yields, and the peaks must be found again.
template <typename T>
__device__ float release_end_tokens(Row<T>& row) {
    row.ends = 0;
    float largest = -INFINITY;
    for (int group = threadIdx.x; group < row.group_count; group += PICK_THREADS) {
        float peak = -INFINITY, logit[1];
        for (int token = group * GROUP; token < (group + 1) * GROUP; token++) {
            row.load_adjusted({token}, logit);
            peak = fmaxf(peak, logit[0]);
        }
        row.groups[group].peak = peak;
        largest = fmaxf(largest, peak);
    }
    return block_max<PICK_THREADS>(largest);
}

template <typename T>
__global__ void __launch_bounds__(PICK_THREADS)
pick(const T* logits, const float* bias, const Settings* settings, const int* steps, const int* end_ids,
     Group* groups, int* counts, Shape shape, const u64* sums, int* opened, Token* listed, int* tokens) {
    let_next_kernel_start();
    size_t y = blockIdx.x;
    Row<T> row(y, logits, bias, settings, steps, end_ids, groups, counts, shape);
    Shortlist list = {opened + y * row.group_count, listed + y * row.group_count * GROUP};
    wait_for_previous_kernel();

    u64 in_my_bin = 0, in_my_stretch = 0;
    if (!row.has_small_k()) {
        sums += y * (BINS + row.stretch_count);
        in_my_bin = sums[threadIdx.x];
        if (threadIdx.x < row.stretch_count) in_my_stretch = sums[BINS + threadIdx.x];
    }
    float largest = -INFINITY;
    for_each<8>(row.groups, row.group_count, [&](Group group, int) { largest = fmaxf(largest, group.peak); });
    largest = block_max<PICK_THREADS>(largest);
    bool yields = row.held_back() && largest <= lowest<float>();
    if (yields) largest = release_end_tokens(row);

    if (!isfinite(largest)) {
        if (threadIdx.x == 0) tokens[y] = -1;
    } else if (row.has_k() || yields) {  // Once the minimum length has yielded, the sums are out of date.
        if (row.has_small_k() || yields) in_my_bin = count_peaks_by_depth(row, largest);
        pick_with_k(row, largest, row.has_k() ? row.top_k : row.vocab_size, in_my_bin, list, &tokens[y]);
    } else {
        u64 cut = row.top_p < 1.0 ? cut_by_weight(row, largest, in_my_bin, in_my_stretch, list) : 0;
        draw_by_stretches(row, largest, cut, in_my_stretch, &tokens[y]);
    }
}
