// Copies one sequence's keys and values out of the paged KV cache, into dense arrays of
// [tokens, kv_heads, head_dim]. The grid is (tokens, kv_heads), and a thread takes one
// dimension.
#include "kv_cache.cuh"

template <class T>
__global__ void load_kv(const T* k_cache, const T* v_cache, const int* pages, T* k,
                        T* v, int page_size) {
  size_t token = blockIdx.x;
  int head = blockIdx.y;
  int kv_heads = gridDim.y;
  int dim = threadIdx.x;
  int head_dim = blockDim.x;

  int slot = pages[token / page_size] * page_size + token % page_size;
  size_t from = cache_row(slot, head, kv_heads, page_size) * head_dim + dim;
  size_t to = (token * kv_heads + head) * head_dim + dim;
  k[to] = k_cache[from];
  v[to] = v_cache[from];
}
