// One row of logits, as the three kernels see it. The adjusted logits (after bias,
// temperature, penalties and minimum length) are never written to global memory: a
// kernel that wants one works it out again, with the arithmetic of the staged path.
#pragma once
#include "../repetition.cu"  // For `penalize` and `saturate`.
#include "block.cuh"
#include "pdl.cuh"

// Neighbouring tokens that share a maximum: 128 bytes of float32 logits.
constexpr int GROUP = 32;
// Neighbouring tokens that share a sum of weights.
constexpr int SEGMENT = 2048;
constexpr int NO_TOKEN = INT_MAX;
constexpr int TILE_THREADS = 256;  // In a block of the first two kernels.

// Histograms go by how far a logit is below the row's largest, which is in bin 0. The
// bins span 28.4, and a token that is further down has a weight of 0.
constexpr int BINS = 512;
constexpr int BINS_PER_UNIT = 18;

__device__ int bin_of(float logit, float largest) {
  return int(fminf((largest - logit) * BINS_PER_UNIT, BINS));
}

// The logit at the top of a bin. Both ways round there is rounding, so a bound made
// with this leaves a bin to spare.
__device__ float logit_at(int bin, float largest) {
  return largest - bin * (1.0f / BINS_PER_UNIT);
}

// launch.py packs these two structs, with the fields in this order.
struct Settings {
  u64 seed;
  double top_p;
  float factor;  // What the temperature multiplies a logit by.
  float min_p;
  float repetition_penalty;
  float presence_penalty;
  float frequency_penalty;
  int top_k;
  int min_length;
};
struct Shape {
  int vocab_size;
  int width;
  int bias_stride;  // 0 if all rows have the same bias,
  int step_stride;  // or the same step.
  int ends;         // End tokens in a row.
  int length;       // Of a row's history.
  int small_k;      // The largest k for which the group maxima give the threshold.
};

struct alignas(8) Group {
  float maximum;  // The largest adjusted logit, or +inf if there is a NaN.
  unsigned seen;  // A bit for each token: is it in the history?
};

// What several blocks add up for one row. `group_maxima` clears it.
struct Sums {
  int size;
  // From `weight_histogram`:
  u64* by_bin;
  u64* by_segment;
  // From `select_and_draw`:
  u64* kept_by_segment;
  int* candidate_count;
  int* arrived;

  __device__ Sums(u64* all, size_t row, int segments) : size(BINS + 2 * segments + 1) {
    by_bin = all + row * size;
    by_segment = by_bin + BINS;
    kept_by_segment = by_segment + segments;
    candidate_count = reinterpret_cast<int*>(kept_by_segment + segments);
    arrived = candidate_count + 1;
  }
};

template <typename T>
struct Row : Settings {
  const T* logits;
  const float* bias;
  const int* end_ids;
  Group* groups;
  int* counts;  // Of the history's tokens. Null if no row's penalties need them.
  int vocab_size;
  int group_count;
  int segment_count;
  int ends;
  int small_k;
  int step;

  __device__ Row(size_t row, const T* all_logits, const float* all_bias,
                 const Settings* settings, const int* steps, const int* all_end_ids,
                 Group* all_groups, int* all_counts, Shape shape)
      : Settings(settings[row]),
        vocab_size(shape.vocab_size),
        ends(shape.ends),
        small_k(shape.small_k) {
    group_count = (vocab_size + GROUP - 1) / GROUP;
    segment_count = (vocab_size + SEGMENT - 1) / SEGMENT;
    step = steps[row * shape.step_stride];
    logits = all_logits + row * shape.width;
    bias = all_bias ? all_bias + row * shape.bias_stride : nullptr;
    end_ids = all_end_ids + row * ends;
    groups = all_groups + row * group_count;
    counts = all_counts ? all_counts + row * group_count * GROUP : nullptr;
  }

  __device__ bool has_k() const { return top_k > 0 && top_k < vocab_size; }
  __device__ bool has_small_k() const { return has_k() && top_k <= small_k; }
  // How many of `end_ids` the minimum length masks.
  __device__ int masked_ends() const { return step < min_length ? ends : 0; }

  // Bias and temperature, for N logits. The i-th is that of `token(i)`.
  template <int N, typename TokenOf>
  __device__ void scale(const T (&stored)[N], TokenOf token, float (&scaled)[N]) const {
#pragma unroll
    for (int i = 0; i < N; i++) {
      scaled[i] = float(stored[i]);
    }
    if (bias) {
#pragma unroll
      for (int i = 0; i < N; i++) {
        scaled[i] += token(i) < vocab_size ? bias[token(i)] : 0.0f;
      }
    }
#pragma unroll
    for (int i = 0; i < N; i++) {
      scaled[i] = saturate<float>(scaled[i], scaled[i] * factor);
    }
  }

  // The three penalties, for a token of the history.
  __device__ float penalized(float logit, int token) const {
    logit = saturate<float>(logit, penalize<MULTIPLICATIVE>(logit, repetition_penalty));
    if (counts && counts[token] == 0) return logit;  // It is only in the prompt.
    logit = saturate<float>(logit, penalize<ADDITIVE>(logit, presence_penalty));
    if (!counts) return logit;
    return saturate<float>(logit, fmaf(-frequency_penalty, counts[token], logit));
  }

  // Every adjustment, for N tokens from anywhere in the row. An id past its end gets
  // -inf.
  template <int N>
  __device__ void load_adjusted(const int (&tokens)[N], float (&adjusted)[N]) const {
    T stored[N];
    unsigned seen[N];
#pragma unroll
    for (int i = 0; i < N; i++) {
      stored[i] = tokens[i] < vocab_size ? logits[tokens[i]] : T(-INFINITY);
      seen[i] = tokens[i] < vocab_size ? groups[unsigned(tokens[i]) / GROUP].seen : 0;
    }
    scale(stored, [&](int i) { return tokens[i]; }, adjusted);
#pragma unroll
    for (int i = 0; i < N; i++) {
      unsigned member = unsigned(tokens[i]) % GROUP;
      if ((seen[i] >> member) & 1) adjusted[i] = penalized(adjusted[i], tokens[i]);
    }
    for (int end = 0; end < masked_ends(); end++) {
#pragma unroll
      for (int i = 0; i < N; i++) {
        if (tokens[i] == end_ids[end]) {
          adjusted[i] = saturate<float>(adjusted[i], -INFINITY);
        }
      }
    }
  }
};

// A token's weight, or 0 if min-p drops it.
__device__ u64 weight_after(float min_p, float logit, float largest) {
  return expf(logit - largest) < min_p ? 0 : weight_of(logit, largest);
}
