// One row of logits, as the fused sampler's three kernels see it. The adjusted logits are never written to global
// memory: a kernel that wants one works it out again, with the same arithmetic as the staged path.
#pragma once
#include "fused_block.cuh"
#include "repetition.cu"
#include "temperature.cu"

constexpr int GROUP = 32;      // Neighbouring tokens that share a peak: 128 bytes of float32 logits.
constexpr int STRETCH = 2048;  // Neighbouring tokens that share a sum of weights.
constexpr int BINS = 512, BINS_A_UNIT = 18;

// How far a logit is below the largest, in bins. The bins span 28.4, and a token that is deeper has a weight of 0.
__device__ int depth_of(float logit, float largest) {
    return int(fminf((largest - logit) * BINS_A_UNIT, BINS));
}

// fused.py has the same fields for these two.
struct Settings {
    u64 seed;
    double top_p;
    float temperature, min_p, repetition_penalty, presence_penalty, frequency_penalty;
    int top_k, min_length;
};
struct Shape {
    int vocab_size, width, bias_stride, step_stride, ends, length, chunk, small_k;
};

struct alignas(8) Group {
    float peak;     // The largest adjusted logit, or +inf if there is a NaN.
    unsigned seen;  // A bit for each token: is it in the history?
};

template <typename T>
struct Row : Settings {
    const T* logits;
    const float* bias;
    const int* end_ids;
    Group* groups;
    int* counts;  // How often each token is in the history. Only the entries of seen tokens mean anything.
    int vocab_size, group_count, stretch_count, step, held_back;
    bool has_k, has_small_k;
    float factor;

    __device__ Row(size_t row, const T* all_logits, const float* all_bias, const Settings* settings, const int* steps,
                   const int* all_end_ids, Group* all_groups, int* all_counts, Shape shape)
        : Settings(settings[row]), vocab_size(shape.vocab_size), step(steps[row * shape.step_stride]) {
        group_count = (vocab_size + GROUP - 1) / GROUP, stretch_count = (vocab_size + STRETCH - 1) / STRETCH;
        logits = all_logits + row * shape.width;
        bias = all_bias ? all_bias + row * shape.bias_stride : nullptr;
        end_ids = all_end_ids + row * shape.ends;
        groups = all_groups + row * group_count;
        counts = all_counts && frequency_penalty != 0.0f ? all_counts + row * group_count * GROUP : nullptr;
        held_back = step < min_length ? shape.ends : 0;
        has_k = top_k > 0 && top_k < vocab_size, has_small_k = has_k && top_k <= shape.small_k;
        factor = factor_for(temperature);
    }

    // Bias and temperature, for N tokens whose loads all travel at once. A token from `end` on gets -inf.
    template <int N>
    __device__ void load_scaled(const int (&tokens)[N], int end, float (&scaled)[N]) const {
        T stored[N];
#pragma unroll
        for (int i = 0; i < N; i++) stored[i] = tokens[i] < end ? logits[tokens[i]] : T(-INFINITY);
#pragma unroll
        for (int i = 0; i < N; i++) scaled[i] = float(stored[i]);
        if (bias) {
#pragma unroll
            for (int i = 0; i < N; i++) scaled[i] += tokens[i] < end ? bias[tokens[i]] : 0.0f;
        }
#pragma unroll
        for (int i = 0; i < N; i++) scaled[i] = saturate<float>(scaled[i], scaled[i] * factor);
    }

    // The three penalties, for a token of the history.
    __device__ float penalized(float logit, int token) const {
        logit = saturate<float>(logit, penalize<MULTIPLICATIVE>(logit, repetition_penalty));
        logit = saturate<float>(logit, penalize<ADDITIVE>(logit, presence_penalty));
        return counts ? saturate<float>(logit, fmaf(-frequency_penalty, counts[token], logit)) : logit;
    }

    // Every adjustment, for N tokens from anywhere in the row.
    template <int N>
    __device__ void load_adjusted(const int (&tokens)[N], float (&adjusted)[N]) const {
        unsigned seen[N];
#pragma unroll
        for (int i = 0; i < N; i++) seen[i] = tokens[i] < vocab_size ? groups[tokens[i] / GROUP].seen : 0;
        load_scaled(tokens, vocab_size, adjusted);
#pragma unroll
        for (int i = 0; i < N; i++) {
            if (seen[i] >> tokens[i] % GROUP & 1) adjusted[i] = penalized(adjusted[i], tokens[i]);
        }
        for (int end = 0; end < held_back; end++) {
#pragma unroll
            for (int i = 0; i < N; i++) {
                if (tokens[i] == end_ids[end]) adjusted[i] = saturate<float>(adjusted[i], -INFINITY);
            }
        }
    }
};

// A token's weight, or 0 if min-p cuts it.
__device__ u64 weight_after(float min_p, float logit, float largest) {
    return expf(logit - largest) < min_p ? 0 : weight_of(logit, largest);
}
