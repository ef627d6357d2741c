// Attention as its formula reads, in three kernels that pass the whole matrix of scores
// through global memory. In each of them, a block takes one query.
#include "common.cuh"
#include "reduce.cuh"

// Where the query's row of `scores` begins. They are [batch, heads, q_len, kv_len].
__device__ inline size_t scores_at(const Head& head, int query) {
  return (size_t(head.number) * head.p.q_len + query) * head.p.kv_len;
}

// 1. scores = scale * Q K^T. A thread takes a key.
__global__ void naive_scores(const T* q, const T* k, float* scores,
                             const int* block_table, const int* seq_lens, Problem p) {
  Head head(head_of_block(p), block_table, seq_lens, p);
  int query = first_query_of_block(p, 1);
  const T* q_row = q + head.query_at(query);
  float* row = scores + scores_at(head, query);

  for (int pos = threadIdx.x; pos < head.visible(query); pos += blockDim.x) {
    const T* key = k + head.key_at(pos);
    float dot = 0;
    for (int dim = 0; dim < HEAD_DIM; dim++) {
      dot += float(q_row[dim]) * float(key[dim]);
    }
    row[pos] = p.scale * dot;
  }
}

// 2. The softmax of each row, in place. If every score is -inf, the weights are zeros.
__global__ void naive_softmax(float* scores, const int* block_table,
                              const int* seq_lens, Problem p) {
  Head head(head_of_block(p), block_table, seq_lens, p);
  int query = first_query_of_block(p, 1);
  int visible = head.visible(query);
  float* row = scores + scores_at(head, query);

  float largest = LOWEST;
  for (int pos = threadIdx.x; pos < visible; pos += blockDim.x) {
    largest = fmaxf(largest, row[pos]);
  }
  largest = block_max(largest);
  float total = 0;
  for (int pos = threadIdx.x; pos < visible; pos += blockDim.x) {
    total += expf(row[pos] - largest);
  }
  total = block_sum(total);
  for (int pos = threadIdx.x; pos < visible; pos += blockDim.x) {
    row[pos] = total == 0 ? 0 : expf(row[pos] - largest) / total;
  }
}

// 3. out = weights V. A thread takes a dimension.
__global__ void naive_output(const float* weights, const T* v, T* out,
                             const int* block_table, const int* seq_lens, Problem p) {
  Head head(head_of_block(p), block_table, seq_lens, p);
  int query = first_query_of_block(p, 1);
  const float* row = weights + scores_at(head, query);

  for (int dim = threadIdx.x; dim < HEAD_DIM; dim += blockDim.x) {
    float sum = 0;
    for (int pos = 0; pos < head.visible(query); pos++) {
      sum += row[pos] * float(v[head.key_at(pos) + dim]);
    }
    out[head.query_at(query) + dim] = T(sum);
  }
}
