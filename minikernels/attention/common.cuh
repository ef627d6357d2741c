// What every rung shares: the sizes of a call, and where a block's data is.
//
//   q, out   [batch, heads, q_len, HEAD_DIM]
//   k, v     [batch, kv_heads, kv_len, HEAD_DIM], or a paged cache:
//            [pages, kv_heads, PAGE_SIZE, HEAD_DIM]
//
// The macros are ELEMENT, HEAD_DIM, PAGE_SIZE, which is 0 if there are no pages, and
// BY_TOKEN, which makes q and out [batch, q_len, heads, HEAD_DIM], as a model has them.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

using T = ELEMENT;

// Where the search for the largest score starts. If it started from -INFINITY, a score
// of -INFINITY could lead to exp(-inf - -inf), which is NaN.
constexpr float LOWEST = -FLT_MAX;

struct Problem {
  int batch;
  int heads;
  int kv_heads;
  int q_len;
  int kv_len;  // With pages, the most that a row of the block table has room for.
  int causal;
  float scale;
};

// One query head of one sequence. They are numbered as they lie in q.
struct Head {
  Problem p;
  int number;
  int seq;
  int kv_head;
  int length;  // How many keys this sequence has.
  const int* block_table;

  __device__ Head(int number, const int* block_table, const int* seq_lens, Problem p)
      : p(p), number(number), block_table(block_table) {
    seq = number / p.heads;
    kv_head = number % p.heads / (p.heads / p.kv_heads);
    length = PAGE_SIZE ? seq_lens[seq] : p.kv_len;
  }

  // Where a query's row begins, in q or in out.
  __device__ size_t query_at(int query) const {
#if BY_TOKEN
    return ((size_t(seq) * p.q_len + query) * p.heads + number % p.heads) * HEAD_DIM;
#else
    return (size_t(number) * p.q_len + query) * HEAD_DIM;
#endif
  }

  // Where a position's row begins, in k or in v.
  __device__ size_t key_at(int pos) const {
#if PAGE_SIZE
    size_t page = block_table[size_t(seq) * (p.kv_len / PAGE_SIZE) + pos / PAGE_SIZE];
    return ((page * p.kv_heads + kv_head) * PAGE_SIZE + pos % PAGE_SIZE) * HEAD_DIM;
#else
    return ((size_t(seq) * p.kv_heads + kv_head) * p.kv_len + pos) * HEAD_DIM;
#endif
  }

  // A query sees this many keys, from the first. The last query sees them all.
  __device__ int visible(int query) const {
    int later_queries = max(0, p.q_len - 1 - query);
    return p.causal ? max(0, length - later_queries) : length;
  }
};

// The grid is one row, with a block for each head and each tile of its queries. Late
// queries see the most keys, so their blocks go first, and the short ones fill the gaps
// at the end.
__device__ inline int head_of_block(Problem p) {
  return blockIdx.x % (p.batch * p.heads);
}

__device__ inline int first_query_of_block(Problem p, int queries_in_a_block) {
  return (gridDim.x - 1 - blockIdx.x) / (p.batch * p.heads) * queries_in_a_block;
}
