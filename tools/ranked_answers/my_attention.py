"""Answers to my_attention, which divide the keys and the heads in many ways."""

from minikernels.workbook.exercises import PROJECTS, edited

PLAIN = PROJECTS["my_attention"].solution
TUNED = PROJECTS["my_attention"].tuned_solution

WITH_STORED_SCORES = '''
CUDA = r"""
#include "reduce.cuh"

// A block takes one head of one token, in both kernels.
__device__ size_t query() { return (size_t)blockIdx.x * gridDim.y + blockIdx.y; }

__device__ size_t row_of(const int* block_table, int pos, int kv_heads, int page_size,
                         int max_pages) {
  size_t page = block_table[blockIdx.x * max_pages + pos / page_size];
  int kv_head = blockIdx.y / (gridDim.y / kv_heads);
  return (page * kv_heads + kv_head) * page_size + pos % page_size;
}

__global__ void weigh(const float* q, const float* k_cache, const int* block_table,
                      const int* seq_lens, float* scores, int kv_heads, int page_size,
                      int head_dim, int max_pages) {
  scores += query() * max_pages * page_size;
  int length = seq_lens[blockIdx.x];
  float largest = -INFINITY;
  for (int pos = threadIdx.x; pos < length; pos += blockDim.x) {
    size_t row = row_of(block_table, pos, kv_heads, page_size, max_pages);
    float dot = 0;
    for (int dim = 0; dim < head_dim; dim++) {
      dot += q[query() * head_dim + dim] * k_cache[row * head_dim + dim];
    }
    scores[pos] = dot * rsqrtf(head_dim);
    largest = fmaxf(largest, scores[pos]);
  }
  largest = block_max(largest);
  for (int pos = threadIdx.x; pos < length; pos += blockDim.x) {
    scores[pos] = expf(scores[pos] - largest);
  }
}

__global__ void mix(const float* weights, const float* v_cache, const int* block_table,
                    const int* seq_lens, float* y, int kv_heads, int page_size,
                    int head_dim, int max_pages) {
  weights += query() * max_pages * page_size;
  int length = seq_lens[blockIdx.x];
  float sum = 0;
  float total = 0;
  for (int pos = 0; pos < length; pos++) {
    size_t row = row_of(block_table, pos, kv_heads, page_size, max_pages);
    sum += weights[pos] * v_cache[row * head_dim + threadIdx.x];
    total += weights[pos];
  }
  y[query() * head_dim + threadIdx.x] = sum / total;
}
"""
WEIGH = mk.Kernel(CUDA, "weigh")
MIX = mk.Kernel(CUDA, "mix")


def my_attention(q, k_cache, v_cache, block_table, seq_lens):
    tokens, heads, head_dim = q.shape
    _, kv_heads, page_size, _ = k_cache.shape
    max_pages = block_table.shape[1]
    scores = mk.empty((tokens, heads, max_pages * page_size))
    y = mk.empty(q.shape)
    sizes = (kv_heads, page_size, head_dim, max_pages)
    WEIGH((tokens, heads), 256, (q, k_cache, block_table, seq_lens, scores, *sizes))
    MIX((tokens, heads), head_dim, (scores, v_cache, block_table, seq_lens, y, *sizes))
    return y
'''


def with_warps(warps: int) -> str:
    block = f"heads), {32 * warps}"
    return edited(PLAIN, "WARPS = 16", f"WARPS = {warps}", "heads), 512", block)


def with_most_splits(splits: int) -> str:
    return edited(TUNED, "32), 32)", f"32), {splits})")


ANSWERS = {
    "stored scores": WITH_STORED_SCORES,
    "each lane does the whole dot product": edited(
        PLAIN,
        "dim = lane; dim < head_dim; dim += 32) {\n      dot",
        "dim = 0; dim < head_dim; dim++) {\n      dot",
        *("warp_sum(dot)", "dot"),
    ),
    "4 warps": with_warps(4),
    "plain": PLAIN,
    "32 warps": with_warps(32),
    "tuned, with 1 split": with_most_splits(1),
    "tuned, with 4 splits": with_most_splits(4),
    "tuned, always with many splits": edited(TUNED, "min(wanted, ", "min("),
    "tuned, with a head for each block": edited(
        TUNED, "HEADS = 4", "HEADS = 1", "(group, 4)", "(group, 1)"
    ),
    "tuned": TUNED,
}
