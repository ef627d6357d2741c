// The few tokens of a row that are worth a close look, and how to find a cut among them without a sort.
// Every thread of the block must make each call.
#pragma once
#include "fused_row.cuh"

constexpr int PICK_THREADS = 512, WARPS = PICK_THREADS / 32, GROUPS_AT_ONCE = 4;
constexpr int FEW = PICK_THREADS / 4;
static_assert(PICK_THREADS == BINS && PICK_THREADS * STRETCH >= 1 << 20, "a thread for each bin and for each stretch");
using BlockLine = Line<PICK_THREADS>;

struct alignas(8) Token {
    float logit;
    int id;
    __device__ u64 rank() const { return rank_of(logit, id); }
};

struct alignas(16) Entry {
    u64 key, amount;
};

struct Shortlist {
    int* opened;    // Room for every group, and for every token: a flat row needs it all. Most rows touch very little.
    Token* tokens;
    int count;
    u64 lowest_rank, highest_rank;

    // Lists the tokens whose depth is from `shallowest` to `deepest`, and passes those above to `keep`.
    // A group whose peak is too deep is not read at all.
    template <typename T, typename Keep>
    __device__ void gather(const Row<T>& row, float largest, int shallowest, int deepest, Keep keep) {
        __shared__ int opened_count, listed;
        if (threadIdx.x == 0) opened_count = listed = 0;
        __syncthreads();
        for_each<8>(row.groups, row.group_count, [&](Group group, int index) {
            if (depth_of(group.peak, largest) <= deepest) opened[atomicAdd(&opened_count, 1)] = index;
        });
        __syncthreads();

        // Each warp takes an equal part of the opened groups, with a lane for each token.
        int part = (opened_count + WARPS - 1) / WARPS, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
        int end = min((warp + 1) * part, opened_count);
        for (int first = warp * part; first < end; first += GROUPS_AT_ONCE) {
            int ids[GROUPS_AT_ONCE];
            float logits[GROUPS_AT_ONCE];
#pragma unroll
            for (int i = 0; i < GROUPS_AT_ONCE; i++) ids[i] = first + i < end ? opened[first + i] * GROUP + lane : INT_MAX;
            row.load_adjusted(ids, logits);
#pragma unroll
            for (int i = 0; i < GROUPS_AT_ONCE; i++) {
                int depth = depth_of(logits[i], largest);
                if (depth < shallowest) keep(Token{logits[i], ids[i]});
                else if (depth <= deepest) tokens[atomicAdd(&listed, 1)] = {logits[i], ids[i]};
            }
        }
        __syncthreads();
        count = listed;
        // A bin to spare on each side allows for rounding.
        lowest_rank = rank_of(largest - (deepest + 2) * (1.0f / BINS_A_UNIT), row.vocab_size);
        highest_rank = rank_of(largest - (shallowest - 1) * (1.0f / BINS_A_UNIT), 0);
    }

    template <typename Action>
    __device__ void visit(Action action) const {
        for_each<2>(tokens, count, [&](Token token, int) { action(token); });
    }

    template <typename Amount>
    __device__ u64 sum(Amount amount) const {
        u64 mine = 0;
        visit([&](Token token) { mine += amount(token); });
        return BlockLine(mine).total;
    }
};

__shared__ u64 search_bins[BINS], search_result;
__shared__ Entry few[FEW];
__shared__ int in_range;

// Going down from the highest key, the key at which the sum of the amounts reaches `wanted`. `measure` gives a token's
// key, which is from `low` to `high` and unlike any other, and its amount.
template <typename Measure>
__device__ u64 find_key(const Shortlist& list, u64 low, u64 high, u64 wanted, Measure measure) {
    // While the range holds many tokens, a histogram narrows it to one bin.
    while (true) {
        int shift = max(0, __clzll(BINS - 1) - __clzll(high - low));
        search_bins[threadIdx.x] = 0;
        if (threadIdx.x == 0) in_range = 0;
        __syncthreads();
        list.visit([&](Token token) {
            Entry entry = measure(token);
            if (entry.key < low || entry.key > high || entry.amount == 0) return;
            add_to(&search_bins[(high - entry.key) >> shift], entry.amount);
            if (int slot = atomicAdd(&in_range, 1); slot < FEW) few[slot] = entry;
        });
        __syncthreads();
        if (in_range <= FEW) break;
        high -= u64(BlockLine(search_bins[threadIdx.x]).locate(wanted)) << shift;
        low = high - min(high - low, (u64(1) << shift) - 1);
    }

    // Now they are few, and each can be compared with all the others. Four threads share that work.
    int slot = threadIdx.x / 4;
    Entry mine = slot < in_range ? few[slot] : Entry{};
    u64 above = 0;
    for (int other = threadIdx.x % 4; mine.amount && other < in_range; other += 4) {
        if (few[other].key > mine.key) above += few[other].amount;
    }
    for (int step = 1; step < 4; step *= 2) above += __shfl_xor_sync(~0u, above, step);
    if (threadIdx.x % 4 == 0 && above < wanted && wanted <= above + mine.amount) search_result = mine.key;
    __syncthreads();
    return search_result;
}

// The rank of the last token that a filter keeps.
template <typename Amount>
__device__ u64 find_last_kept(const Shortlist& list, u64 wanted, Amount amount) {
    return find_key(list, list.lowest_rank, list.highest_rank, wanted,
                    [&](Token token) { return Entry{token.rank(), amount(token)}; });
}
