// The last kernel: top-k, top-p, min-p and the draw. Row y of the grid takes row y of
// the logits.
//
// It works out a threshold that every kept token reaches, reads only the groups whose
// maximum is that high, and lists the candidates in them. As a rule those are few, and
// one block does it all. If a row keeps many tokens, the row's other blocks help to
// read it. Keys and weights are those of the staged path and every sum is exact, so the
// two draw the same token.
#include "draw.cuh"
#include "flat_row.cuh"

// Which bins hold the candidates, and how much of the row must be read to find them.
struct CandidateBins {
  int last_bin = BINS - 1;  // No token past this bin is kept.
  int first_bin = 0;        // Tokens before this bin are all kept, and are not listed.
  u64 wanted = 0;           // The weight that top-p keeps of the list, or 0 if unknown.
  bool is_wide = false;     // Many groups will be read.
  bool is_flat = false;     // So many that it is quicker to read them all.
};

// Each thread brings the bin of its highest group maximum. Those are different tokens,
// so the k best tokens of the row are in no later bin than the k-th of them.
__device__ CandidateBins bins_from_maxima(u64 k, int my_bin) {
  __shared__ int histogram[BINS];
  histogram[threadIdx.x] = 0;
  __syncthreads();
  if (my_bin < BINS) atomicAdd(&histogram[my_bin], 1);
  __syncthreads();
  Scan by_bin = block_scan<SELECT_THREADS>(histogram[threadIdx.x]);
  return {by_bin.total < k ? BINS - 1 : search_scan(by_bin, k)};
}

// The sums from `weight_histogram` say in which bin the cutoff is. Thread i brings the
// sums of bin i and of segment i, and the bin of its highest group maximum.
template <typename T>
__device__ CandidateBins bins_from_sums(const Row<T>& row, u64 bin_sum, u64 segment_sum,
                                        int my_bin) {
  Scan by_bin = block_scan<SELECT_THREADS>(bin_sum);
  u64 wanted;
  if (row.has_k()) {
    wanted = min(u64(row.top_k), by_bin.total);
  } else {
    wanted = top_p_target(block_scan<SELECT_THREADS>(segment_sum).total, row.top_p);
  }
  u64 in_last_bin = wanted;
  int bin = search_scan(by_bin, in_last_bin);
  int reached = __syncthreads_count(my_bin <= bin);
  bool is_wide = reached > MAX_ENTRIES;
  if (row.has_k()) return {bin, 0, 0, is_wide};
  if (!is_wide) return {bin, 0, wanted};
  return {bin, bin, in_last_bin, true, reached > SELECT_THREADS - 16};
}

// Lifts the minimum length. Returns the best end token's logit that this thread saw.
template <typename T>
__device__ float unmask_end_tokens(Row<T>& row) {
  row.min_length = 0;
  float best = -INFINITY;
  float logit[1];
  for_each<1>(row.end_ids, row.ends, [&](int token, int) {
    row.load_adjusted({token < 0 ? NO_TOKEN : token}, logit);
    best = fmaxf(best, logit[0]);
  });
  return best;
}

// Top-k and top-p on any number of candidates: the key of the last token that is kept.
template <typename T>
__device__ u64 find_cutoff(const Row<T>& row, float largest,
                           const Candidates& candidates, u64 wanted) {
  u64 cutoff = 0;
  if (row.has_k()) {
    auto one = [](Token) { return u64(1); };
    cutoff = candidates.radix_select(min(row.top_k, candidates.count), one);
  }
  if (row.top_p == 1.0) return cutoff;
  auto weight = [=](Token token) {
    return token.key() < cutoff ? 0 : weight_of(token.logit, largest);
  };
  if (wanted == 0) {
    u64 mine = 0;
    candidates.visit([&](Token token) { mine += weight(token); });
    wanted = top_p_target(block_scan<SELECT_THREADS>(mine).total, row.top_p);
  }
  return candidates.radix_select(wanted, weight);
}

template <typename T>
__global__ void __launch_bounds__(SELECT_THREADS, 2)
    select_and_draw(const T* logits, const float* bias, const Settings* settings,
                    const int* steps, const int* end_ids, Group* groups, int* counts,
                    Shape shape, u64* all_sums, Token* all_candidates, int* tokens) {
  __shared__ int candidate_count;
  size_t y = blockIdx.y;
  Row<T> row(y, logits, bias, settings, steps, end_ids, groups, counts, shape);
  Sums sums(all_sums, y, row.segment_count);
  bool has_segment = threadIdx.x < row.segment_count;
  kept_by_segment[threadIdx.x] = 0;
  if (threadIdx.x == 0) candidate_count = 0;
  pdl_wait();
  u64 bin_sum = row.has_small_k() ? 0 : sums.by_bin[threadIdx.x];
  u64 segment_sum = row.has_k() || !has_segment ? 0 : sums.by_segment[threadIdx.x];

  // 1. The largest logit.
  float my_maximum = -INFINITY;
  for_each<MAXIMA_AT_ONCE>(row.groups, row.group_count, [&](Group group, int) {
    my_maximum = fmaxf(my_maximum, group.maximum);
  });
  float largest = block_max(my_maximum);
  // If the minimum length has masked the last tokens left, it gives way. The group
  // maxima and the sums are then out of date.
  bool only_ends = row.masked_ends() && largest <= lowest<float>();
  if (only_ends) largest = block_max(fmaxf(largest, unmask_end_tokens(row)));
  if (!isfinite(largest)) {
    if (blockIdx.x == 0 && threadIdx.x == 0) tokens[y] = -1;
    return;
  }
  if (!row.has_k() && row.top_p == 1.0 && !only_ends) {  // There is no cutoff to find.
    if (blockIdx.x == 0) draw_by_segments(row, largest, 0, segment_sum, &tokens[y]);
    return;
  }

  // 2. In which bins to look, and with how many blocks.
  int my_bin = bin_of(my_maximum, largest);
  CandidateBins bins;
  if (!only_ends && row.has_small_k()) {
    bins = bins_from_maxima(row.top_k, my_bin);
  } else if (!only_ends) {
    bins = bins_from_sums(row, bin_sum, segment_sum, my_bin);
  }
  int blocks = bins.is_wide ? gridDim.x : 1;
  if (blockIdx.x >= blocks) return;

  // 3. The candidates.
  float threshold = logit_at(bins.last_bin + 2, largest);
  Candidates candidates = {all_candidates + y * row.group_count * GROUP, 0, largest,
                           bins.first_bin, bins.last_bin};
  KeptWeight kept = {row.min_p, largest};
  int first = row.group_count * blockIdx.x / blocks;
  int end = row.group_count * (blockIdx.x + 1) / blocks;
  float group_threshold = only_ends ? -INFINITY : threshold;
  // Two calls, so that the compiler knows which is on shared memory.
  auto take_slots = [&](int count) {
    return blocks > 1 ? atomicAdd(sums.candidate_count, count)
                      : atomicAdd(&candidate_count, count);
  };
  if (bins.is_flat) {
    read_flat_row(row, largest, bins.last_bin, candidates.tokens, take_slots);
  } else {
    for_each_candidate(row, first, end, group_threshold, threshold, [&](Token token) {
      int bin = bin_of(token.logit, largest);
      if (bin > bins.last_bin) return;
      if (bin < bins.first_bin) {
        kept.add(token);
      } else {
        candidates.tokens[take_slots(1)] = token;
      }
    });
  }
  candidates.count = candidate_count;
  if (blocks > 1) {  // The block that finishes last goes on alone.
    u64 weight = kept.finish();
    if (weight) atomicAdd(&sums.kept_by_segment[threadIdx.x], weight);
    if (!is_last_block(sums.arrived)) return;
    kept_by_segment[threadIdx.x] = has_segment ? sums.kept_by_segment[threadIdx.x] : 0;
    candidates.count = *sums.candidate_count;
    __syncthreads();
  }

  // 4. The filters and the draw.
  if (!bins.is_wide && candidates.count <= MAX_ENTRIES) {
    draw_among_few(row, largest, candidates, bins.wanted, &tokens[y]);
    return;
  }
  u64 cutoff = find_cutoff(row, largest, candidates, bins.wanted);
  candidates.visit([&](Token token) {
    if (token.key() >= cutoff) kept.add(token);
  });
  draw_by_segments(row, largest, cutoff, kept.finish(), &tokens[y]);
}
