// Each token looks back over its own sequence. For each head,
//   y = softmax(keys . query / sqrt(head_dim)) . values
//
// A block takes one head of one token, whose own key and value are in the cache
// already.
//   q, y                     [tokens, heads, head_dim]
//   key_cache, value_cache   [sequences, heads, capacity, head_dim]
//   seq_ids, positions       [tokens]
#include "reduce.cuh"

__global__ void causal_attention(const float* q, const float* key_cache,
                                 const float* value_cache, const int* seq_ids,
                                 const int* positions, int capacity, int head_dim,
                                 float* y) {
  extern __shared__ float scores[];  // One for each position.
  size_t token = blockIdx.x;
  size_t seq = seq_ids[token];
  int head = blockIdx.y;
  int heads = gridDim.y;

  const float* query = q + (token * heads + head) * head_dim;
  const float* keys = key_cache + (seq * heads + head) * capacity * head_dim;
  const float* values = value_cache + (seq * heads + head) * capacity * head_dim;
  int length = positions[token] + 1;  // This is all there is to the causal mask.

  // 1. Scores. A thread takes a position.
  float largest = -INFINITY;
  for (int pos = threadIdx.x; pos < length; pos += blockDim.x) {
    float dot = 0;
    for (int dim = 0; dim < head_dim; dim++) {
      dot += query[dim] * keys[pos * head_dim + dim];
    }
    scores[pos] = dot / sqrtf(head_dim);
    largest = fmaxf(largest, scores[pos]);
  }
  largest = block_max(largest);

  // 2. Softmax, in place.
  float total = 0;
  for (int pos = threadIdx.x; pos < length; pos += blockDim.x) {
    scores[pos] = expf(scores[pos] - largest);
    total += scores[pos];
  }
  total = block_sum(total);  // Its barrier also lets every thread see every score.

  // 3. The weighted sum of the values. A thread takes a dimension.
  for (int dim = threadIdx.x; dim < head_dim; dim += blockDim.x) {
    float sum = 0;
    for (int pos = 0; pos < length; pos++) {
      sum += scores[pos] * values[pos * head_dim + dim];
    }
    y[(token * heads + head) * head_dim + dim] = sum / total;
  }
}
