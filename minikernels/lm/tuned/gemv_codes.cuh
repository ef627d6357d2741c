// A thread's share of a small quantised matrix, for gemv.cuh.
//
// A thread has one column, and every SPLITS-th word of it. It unpacks them all while
// the kernel before is still running, so the few bits cost the step no time.
#pragma once
#include "../../quant/codes.cuh"
#include "pack.cuh"

using Word = unsigned;
constexpr int TN = 1;
constexpr int WORDS = IN_FEATURES / PER_WORD;

struct MyWeights {
  int split = threadIdx.x / LANES;
  float weights[DEPTH][PER_WORD];

  __device__ void fetch(const Word* packed, const Range* ranges, int, int column) {
    Word words[DEPTH];
    Range my_ranges[DEPTH];
#pragma unroll
    for (int i = 0; i < DEPTH; i++) {
      int word = min(split + i * SPLITS, WORDS - 1);
      words[i] = packed[column * words_for(IN_FEATURES) + word];
      my_ranges[i] = ranges[word * PER_WORD / GROUP_SIZE * OUT_FEATURES + column];
    }
    float total = 0;
#pragma unroll
    for (int i = 0; i < DEPTH; i++) {
#pragma unroll
      for (int j = 0; j < PER_WORD; j++) {
        float code = (words[i] >> (j * BITS)) & MASK;
        weights[i][j] = code * float(my_ranges[i].scale) + float(my_ranges[i].offset);
        total += weights[i][j];
      }
    }
    // Nobody reads this. Without it, the compiler unpacks only after the wait.
    __shared__ volatile float totals[THREADS];
    totals[threadIdx.x] = total;
  }

  template <class Input>
  __device__ void multiply(const Input* x, float (&sum)[TN]) {
    float sums[4] = {};  // So that a multiply-add need not wait for the one before.
#pragma unroll
    for (int i = 0; i < DEPTH; i++) {
      int word = split + i * SPLITS;
      if (i == DEPTH - 1 && word >= WORDS) break;
#pragma unroll
      for (int first = 0; first < PER_WORD; first += 4) {
        Pack<Input, 4> inputs = load_pack<4>(&x[word * PER_WORD + first]);
        for (int j = 0; j < 4; j++) {
          sums[j] += float(inputs.at[j]) * weights[i][first + j];
        }
      }
    }
    sum[0] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
};
