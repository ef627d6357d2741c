// Online softmax for one query, all in one thread's registers.
#pragma once
#include "common.cuh"

struct OneQuery {
  float q[HEAD_DIM];
  float largest = LOWEST;    // The largest score so far.
  float total = 0;           // The sum of exp(score - largest),
  float sum[HEAD_DIM] = {};  // and of exp(score - largest) * value.

  __device__ void load(const T* q_row, float scale) {
#pragma unroll
    for (int dim = 0; dim < HEAD_DIM; dim++) {
      q[dim] = scale * float(q_row[dim]);
    }
  }

  template <class Element>
  __device__ void add_key(const Element* key, const Element* value) {
    float score = 0;
#pragma unroll
    for (int dim = 0; dim < HEAD_DIM; dim++) {
      score += q[dim] * float(key[dim]);
    }
    float new_largest = fmaxf(largest, score);
    float correction = expf(largest - new_largest);
    float weight = expf(score - new_largest);
    largest = new_largest;
    total = total * correction + weight;
#pragma unroll
    for (int dim = 0; dim < HEAD_DIM; dim++) {
      sum[dim] = sum[dim] * correction + weight * float(value[dim]);
    }
  }

  // A query that has seen no key gets zeros.
  __device__ void store(T* out_row) const {
    float factor = total == 0 ? 0 : 1 / total;
#pragma unroll
    for (int dim = 0; dim < HEAD_DIM; dim++) {
      out_row[dim] = T(sum[dim] * factor);
    }
  }
};
