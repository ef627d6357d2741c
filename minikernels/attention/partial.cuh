// Merging the online softmaxes that were taken over different keys.
#pragma once
#include "common.cuh"

// The state of an online softmax, for one dimension of the output.
struct Partial {
  float largest = LOWEST;
  float total = 0;
  float sum = 0;

  // Takes in the state that other keys led to.
  __device__ void merge(Partial other) {
    float new_largest = fmaxf(largest, other.largest);
    float mine = __expf(largest - new_largest);
    float theirs = __expf(other.largest - new_largest);
    largest = new_largest;
    total = total * mine + other.total * theirs;
    sum = sum * mine + other.sum * theirs;
  }

  __device__ T output() const { return T(total == 0 ? 0 : sum / total); }
};

// What each of a block's TEAMS found, for the GROUP query heads that share its keys.
template <int TEAMS>
struct TeamResults {
  float2 stats[TEAMS][GROUP];  // The largest score and the total.
  float sums[TEAMS][GROUP][HEAD_DIM];

  // The whole block merges them, and stores its split's state. If there is only one
  // split, that is the output.
  //   split_stats   [batch, heads, splits]
  //   split_sums    [batch, heads, splits, HEAD_DIM]
  __device__ void store(float2* split_stats, float* split_sums, T* out, Head head) {
    for (int at = threadIdx.x; at < GROUP * HEAD_DIM; at += blockDim.x) {
      int member = at / HEAD_DIM;
      int dim = at % HEAD_DIM;
      Partial all;
      for (int team = 0; team < TEAMS; team++) {
        float2 its = stats[team][member];
        all.merge({its.x, its.y, sums[team][member][dim]});
      }
      size_t split = size_t(head.number + member) * gridDim.y + blockIdx.y;
      if (gridDim.y == 1) {
        out[split * HEAD_DIM + dim] = all.output();
      } else {
        split_sums[split * HEAD_DIM + dim] = all.sum;
        if (dim == 0) split_stats[split] = {all.largest, all.total};
      }
    }
  }
};
