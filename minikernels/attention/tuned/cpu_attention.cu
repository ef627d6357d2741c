// A model's attention on the CPU device: ../online.cu, in loops that a compiler can
// vectorise.
//
// A block is one thread, and takes one query. It goes through the keys BN at a time, so
// it rescales its sums once for each tile, and takes many exponentials at once. Queries
// share nothing, so a token has the same bits in prefill and in decode, in any batch.
#include "../common.cuh"
#include "cpu_math.cuh"

constexpr int BN = 64;

__global__ void cpu_attention(const T* q, const T* k, const T* v, T* out,
                              const int* block_table, const int* seq_lens, Problem p) {
  // Blocks that follow each other have the same head, whose keys stay in the cache.
  int tokens = p.batch * p.q_len;
  int seq = blockIdx.x % tokens / p.q_len;
  int query = blockIdx.x % p.q_len;
  Head head(seq * p.heads + blockIdx.x / tokens, block_table, seq_lens, p);
  int visible = head.visible(query);

  float mine[HEAD_DIM];
  for (int dim = 0; dim < HEAD_DIM; dim++) {
    mine[dim] = p.scale * float(q[head.query_at(query) + dim]);
  }
  float largest = LOWEST;
  float total = 0;
  float sum[HEAD_DIM] = {};

  size_t key_at[BN];
  LaneSums dots[BN];
  float scores[BN];
  float weights[BN];
  for (int first = 0; first < visible; first += BN) {
    int keys = min(BN, visible - first);
    for (int j = 0; j < keys; j++) {
      key_at[j] = head.key_at(first + j);
      const T* key = k + key_at[j];
      dots[j] =
          lane_sums(HEAD_DIM, [&](int dim) { return mine[dim] * float(key[dim]); });
    }
    for (int j = 0; j < BN; j++) {
      float score = dots[j].sum();
      scores[j] = j < keys ? score : -INFINITY;
    }

    float new_largest = largest;
    for (int j = 0; j < BN; j++) {
      new_largest = scores[j] > new_largest ? scores[j] : new_largest;
    }
    float correction = exp_of_negative(largest - new_largest);
    largest = new_largest;
    for (int j = 0; j < BN; j++) {
      weights[j] = exp_of_negative(scores[j] - largest);
    }
    total = total * correction + lane_sums(BN, [&](int j) { return weights[j]; }).sum();
    for (int dim = 0; dim < HEAD_DIM; dim++) {
      sum[dim] *= correction;
    }
    for (int j = 0; j < keys; j++) {
      for (int dim = 0; dim < HEAD_DIM; dim++) {
        sum[dim] += weights[j] * float(v[key_at[j] + dim]);
      }
    }
  }

  // A query that has seen no key gets zeros.
  float factor = total == 0 ? 0 : 1 / total;
  for (int dim = 0; dim < HEAD_DIM; dim++) {
    out[head.query_at(query) + dim] = T(sum[dim] * factor);
  }
}
