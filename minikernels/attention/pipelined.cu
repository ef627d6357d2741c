// The loads move into the background. K is idle while a warp multiplies by V, and V
// while it multiplies by K, so each is refilled by cp.async while the other is in use.
// That takes no second stage. A swizzle takes the padding's place, and with the shared
// memory that is saved, a warp can have more queries for each key that it loads.
#include "fast_softmax.cuh"
#include "swizzled_tile.cuh"

constexpr int THREADS = 128;
constexpr int BM = THREADS / 32 * WM;

struct Tiles {
  SwizzledTile<BM, THREADS> q;
  SwizzledTile<BN, THREADS> k;
  SwizzledTile<BN, THREADS> v;
};

__global__ void __launch_bounds__(THREADS)
    pipelined(const T* q, const T* k, const T* v, T* out, const int* block_table,
              const int* seq_lens, Problem p) {
  extern __shared__ Tiles memory[];
  Tiles& tiles = memory[0];
  Head head(head_of_block(p), block_table, seq_lens, p);
  int first_query = first_query_of_block(p, BM);
  auto query_row = [&](int query) { return q + head.query_at(query); };
  auto key_row = [&](int pos) { return k + head.key_at(pos); };
  auto value_row = [&](int pos) { return v + head.key_at(pos); };

  FastWarpQueries mine;
  int seen_by_all = head.visible(first_query);
  int end = head.visible(first_query + BM - 1);
  tiles.q.load(query_row, first_query, p.q_len);
  if (end > 0) tiles.k.load(key_row, 0, end);
  for (int start = 0; start < end; start += BN) {
    __pipeline_wait_prior(0);
    __syncthreads();  // K has landed, and everyone is done with V.
    tiles.v.load(value_row, start, end);
    mine.multiply_keys(tiles.q, tiles.k);

    __pipeline_wait_prior(0);
    __syncthreads();  // V has landed, and everyone is done with K.
    if (start + BN < end) tiles.k.load(key_row, start + BN, end);
    if (start + BN > seen_by_all) mine.mask(head, first_query, start);
    mine.softmax(p.scale);
    mine.correct_sums();
    mine.multiply_values(tiles.v);
  }
  mine.store(out, head, first_query);
}
