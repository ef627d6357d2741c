// The second kernel, for rows that have no small k: it adds up their tokens' weights.
//
// A weight depends on the row's largest logit, which is why `group_maxima` cannot do
// this. The blocks take the same chunks as there. They make a histogram, which tells
// `select_and_draw` in which bin the cutoff is, and find the weight of each segment.
// These are integers, so the order in which the blocks add to them does not matter.
#include "piece.cuh"

// The tokens past this bin are so light that all of them together weigh less than what
// top-p leaves out.
__device__ int last_bin_for(double top_p, int vocab_size) {
  if (top_p == 1.0) return -1;
  float distance = __logf(vocab_size) - __logf(1.0 - top_p);
  return min(BINS - 1, int(distance * BINS_PER_UNIT) + 1);
}

// A weight is a float's 24 bits, shifted, so all of a bin's weights end in this many
// zeros. Without them a weight fits the 32 bits that one shared atomic adds.
__device__ int zeros_in(unsigned bin) {
  return max(0, 15 - int(bin * 21 / 256));  // Weights halve every 12.5 bins.
}

template <typename T, int CHUNK>
__global__ void __launch_bounds__(TILE_THREADS, 4)
    weight_histogram(const T* logits, const float* bias, const Settings* settings,
                     const int* steps, const int* end_ids, Group* groups, int* counts,
                     Shape shape, const float* warp_maxima, u64* all_sums) {
  constexpr int PER_LANE = CHUNK / TILE_THREADS;
  __shared__ float tile[PER_LANE][TILE_THREADS];  // Registers cannot be indexed.
  // The two halves of each bin's sum. One more bin takes the tokens that weigh nothing.
  __shared__ unsigned lows[BINS + 1];
  __shared__ unsigned highs[BINS + 1];
  pdl_launch_dependents();
  // The rows that were read last are still in the cache.
  size_t y = gridDim.y - 1 - blockIdx.y;
  Row<T> row(y, logits, bias, settings, steps, end_ids, groups, counts, shape);
  if (row.has_small_k()) return;
  Piece<T, PER_LANE> piece(row, blockIdx.x * CHUNK + threadIdx.x / 32 * 32 * PER_LANE);
#pragma unroll 1
  for (int bin = threadIdx.x; bin <= BINS; bin += TILE_THREADS) {
    lows[bin] = highs[bin] = 0;
  }
  int last_bin = row.has_k() ? BINS - 1 : last_bin_for(row.top_p, row.vocab_size);
  pdl_wait();

  unsigned seen = piece.load_seen(row);  // It travels together with the maxima.
  int warp_count = (row.group_count + 31) / 32;
  float largest = -INFINITY;
  for_each<1>(warp_maxima + y * warp_count, warp_count,
              [&](float maximum, int) { largest = fmaxf(largest, maximum); });
  piece.adjust(row, seen);
  largest = block_max(largest);  // Its barrier also completes the clearing of the bins.
  if (!isfinite(largest)) return;

  float threshold = logit_at(last_bin + 2, largest);
  // A bit for each of this lane's tokens that is still to be binned.
  unsigned left = 0;
#pragma unroll
  for (int i = 0; i < PER_LANE; i++) {
    tile[i][threadIdx.x] = piece.logits[i];
    if (piece.logits[i] >= threshold) left |= 1u << i;
  }

  u64 total = 0;
  // With few tokens to a lane, the loop below is as quick as the path for flat rows.
  bool is_flat = PER_LANE > 4 && !row.has_k() && row.top_p != 1.0 &&
                 __any_sync(FULL_MASK, __popc(left) > PER_LANE / 2);
  if (row.top_p == 1.0) {
    // Min-p comes after top-p, so only with no top-p can it be applied here.
#pragma unroll
    for (float logit : piece.logits) {
      total += weight_after(row.min_p, logit, largest);
    }
  } else if (!is_flat) {
#pragma unroll
    for (float logit : piece.logits) {
      total += weight_of(logit, largest);
    }
  } else {
    // Every token is binned at once, with no branch. Only the rare carries are left.
    left = 0;
#pragma unroll
    for (int i = 0; i < PER_LANE; i++) {
      u64 weight = weight_of(piece.logits[i], largest);
      total += weight;
      unsigned bin = bin_of(piece.logits[i], largest);
      unsigned amount = weight >> zeros_in(bin);
      if (atomicAdd(&lows[bin], amount) + amount < amount) left |= 1u << i;
    }
  }
  // These atomics queue up on a few addresses, and drain while the bins are filled.
  total = warp_sum(total);
  Sums sums(all_sums, y, row.segment_count);
  if (threadIdx.x % 32 == 0 && total) {
    atomicAdd(&sums.by_segment[piece.first / SEGMENT], total);
  }

  // As a rule few tokens are left, so they get a loop of their own. Each iteration
  // clears the lowest bit. With a k, the histogram is of counts.
  for (; left; left &= left - 1) {
    float logit = tile[__ffs(left) - 1][threadIdx.x];
    unsigned bin = bin_of(logit, largest);
    unsigned amount = row.has_k() ? 1 : weight_of(logit, largest) >> zeros_in(bin);
    if (is_flat || atomicAdd(&lows[bin], amount) + amount < amount)
      atomicAdd(&highs[bin], 1);
  }
  __syncthreads();
#pragma unroll 1
  for (int bin = threadIdx.x; bin <= last_bin; bin += TILE_THREADS) {
    u64 sum = (u64(highs[bin]) << 32 | lows[bin]) << (row.has_k() ? 0 : zeros_in(bin));
    if (sum) atomicAdd(&sums.by_bin[bin], sum);
  }
}
