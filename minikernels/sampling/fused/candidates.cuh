// The candidates, which are the tokens of a row that reach a threshold, and how to find
// a cutoff among them without a sort. Every thread of the block must make each call.
#pragma once
#include "adjusted_row.cuh"

constexpr int SELECT_THREADS = 512;
constexpr int SELECT_WARPS = SELECT_THREADS / 32;
static_assert(SELECT_THREADS == BINS && SELECT_THREADS * SEGMENT >= 1 << 20,
              "a thread for each bin and for each segment");

// How many loads a thread has in flight.
constexpr int MAXIMA_AT_ONCE = 8;
constexpr int GROUPS_AT_ONCE = 4;

struct alignas(8) Token {
  float logit;
  int id;
  __device__ u64 key() const { return key_of(logit, id); }
};

// Reads those of the groups from `first` to `end` whose maximum reaches
// `group_threshold`, and calls `action` for each of their tokens that reaches
// `threshold`.
template <typename T, typename Action>
__device__ void for_each_candidate(const Row<T>& row, int first, int end,
                                   float group_threshold, float threshold,
                                   Action action) {
  constexpr int ROUND = MAXIMA_AT_ONCE * SELECT_THREADS;
  __shared__ int to_read[ROUND];
  __shared__ int count;
  for (; first < end; first += ROUND) {
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    unsigned high = 0;  // A bit for each of this thread's groups.
    auto mark_if_high = [&](Group group, unsigned index) {
      if (group.maximum >= group_threshold) high |= 1u << (index / SELECT_THREADS);
    };
    for_each<MAXIMA_AT_ONCE>(row.groups + first, min(end - first, ROUND), mark_if_high);
    for (; high; high &= high - 1) {  // Each iteration clears the lowest bit.
      int group = first + (__ffs(high) - 1) * SELECT_THREADS + threadIdx.x;
      to_read[atomicAdd(&count, 1)] = group;
    }
    __syncthreads();

    // Each warp takes an equal share of those groups, with a lane for each token.
    int share = (count + SELECT_WARPS - 1) / SELECT_WARPS;
    int warp = threadIdx.x / 32;
    int lane = threadIdx.x % 32;
    int start = warp * share;
    int stop = min(start + share, count);
    for (int next = start; next < stop; next += GROUPS_AT_ONCE) {
      int ids[GROUPS_AT_ONCE];
      float logits[GROUPS_AT_ONCE];
#pragma unroll
      for (int i = 0; i < GROUPS_AT_ONCE; i++) {
        ids[i] = next + i < stop ? to_read[next + i] * GROUP + lane : NO_TOKEN;
      }
      row.load_adjusted(ids, logits);
#pragma unroll
      for (int i = 0; i < GROUPS_AT_ONCE; i++) {
        if (logits[i] >= threshold) action(Token{logits[i], ids[i]});
      }
    }
    __syncthreads();
  }
}

// In a short list, each entry can be compared with all the others. A few neighbouring
// lanes share that work for each entry.
constexpr int LANES_PER_ENTRY = 4;
constexpr int MAX_ENTRIES = SELECT_THREADS / LANES_PER_ENTRY;

struct alignas(16) Entry {
  u64 key;
  u64 amount;
};
__shared__ Entry entries[MAX_ENTRIES];

// What a sort by key and a prefix sum would say of an entry.
struct Rank {
  int place = 0;   // How many entries have a higher key.
  u64 before = 0;  // The sum of their amounts.
  u64 total = 0;   // The sum of all amounts.
};

// The rank of entries[threadIdx.x / LANES_PER_ENTRY] among the first `count`.
__device__ Rank rank_by_counting(int count) {
  Rank rank;
  if (threadIdx.x / LANES_PER_ENTRY < count) {
    u64 key = entries[threadIdx.x / LANES_PER_ENTRY].key;
#pragma unroll 4
    for (int i = threadIdx.x % LANES_PER_ENTRY; i < count; i += LANES_PER_ENTRY) {
      Entry other = entries[i];
      rank.total += other.amount;
      if (other.key > key) {
        rank.place++;
        rank.before += other.amount;
      }
    }
  }
  rank.place = warp_sum(rank.place, LANES_PER_ENTRY);
  rank.before = warp_sum(rank.before, LANES_PER_ENTRY);
  rank.total = warp_sum(rank.total, LANES_PER_ENTRY);
  return rank;
}

struct Candidates {
  Token* tokens;  // There is room for the whole row, since a flat row needs it.
  int count;
  float largest;
  int first_bin;  // No token is outside these bins.
  int last_bin;

  // Cuts those bins into BINS equal slices.
  __device__ int slice_of(Token token) const {
    float bins = (largest - token.logit) * BINS_PER_UNIT - first_bin;
    return int(fminf(bins * (BINS / (last_bin - first_bin + 1)), BINS - 1));
  }

  template <typename Action>
  __device__ void visit(Action action) const {
    for_each<1>(tokens, count, [&](Token token, int) { action(token); });
  }

  // Going down from the best token, the key of the one at which the sum of
  // `amount(token)` reaches `wanted`.
  template <typename Amount>
  __device__ u64 radix_select(u64 wanted, Amount amount) const {
    __shared__ u64 bins[BINS];
    __shared__ u64 cutoff;
    __shared__ int in_range;
    // Keys crowd together near a logit of 0, so the first histogram is of slices.
    int slice = -1;
    if (count > MAX_ENTRIES) {
      bins[threadIdx.x] = 0;
      __syncthreads();
      visit([&](Token token) {
        shared_atomic_add(&bins[slice_of(token)], amount(token));
      });
      __syncthreads();
      slice = search_scan(block_scan<SELECT_THREADS>(bins[threadIdx.x]), wanted);
    }
    // While the range of keys holds many tokens, a histogram narrows it to one bin.
    u64 low = key_of(logit_at(last_bin + 2, largest), ID_MASK);
    u64 high = key_of(logit_at(first_bin - 1, largest), 0);
    while (true) {
      int shift = max(0, __clzll(BINS - 1) - __clzll(high - low));
      bins[threadIdx.x] = 0;
      if (threadIdx.x == 0) in_range = 0;
      __syncthreads();
      visit([&](Token token) {
        if (slice >= 0 && slice_of(token) != slice) return;
        if (token.key() < low || token.key() > high) return;
        Entry entry = {token.key(), amount(token)};
        shared_atomic_add(&bins[(high - entry.key) >> shift], entry.amount);
        int slot = atomicAdd(&in_range, 1);
        if (slot < MAX_ENTRIES) entries[slot] = entry;
      });
      __syncthreads();
      if (in_range <= MAX_ENTRIES) break;
      int bin = search_scan(block_scan<SELECT_THREADS>(bins[threadIdx.x]), wanted);
      high -= u64(bin) << shift;
      low = high - min(high - low, (u64(1) << shift) - 1);
    }
    u64 before = rank_by_counting(in_range).before;
    int slot = threadIdx.x / LANES_PER_ENTRY;
    if (threadIdx.x % LANES_PER_ENTRY == 0 && slot < in_range) {
      if (before < wanted && wanted <= before + entries[slot].amount) {
        cutoff = entries[slot].key;
      }
    }
    __syncthreads();
    return cutoff;
  }
};
