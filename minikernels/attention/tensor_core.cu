// FlashAttention-2. Both matmuls run on the tensor cores, and the scores between them
// never leave the registers. Each warp has WM queries of its own, so the warps share
// nothing but the tiles of K and V.
#include "warp_queries.cuh"

constexpr int THREADS = 128;
constexpr int BM = THREADS / 32 * WM;
constexpr int PIECES = WIDTH / 8;  // How many 16-byte pieces a padded head has.
// The threads that share a row. They are few, as each must look up the row's page.
constexpr int ROW_THREADS = PIECES < 8 ? PIECES : 8;

template <int ROWS>
struct Tile {
  uint4 pieces[ROWS][PIECES + 1];  // The padding keeps ldmatrix free of bank conflicts.

  __device__ uint4* at(int row, int dim) { return &pieces[row][dim / 8]; }

  // `row_at(i)` says where row i is. Rows from `end` on become zeros.
  template <class RowAt>
  __device__ void load(RowAt row_at, int start, int end) {
#pragma unroll
    for (int top = 0; top < ROWS; top += THREADS / ROW_THREADS) {
      int row = top + threadIdx.x / ROW_THREADS;
#pragma unroll
      for (int left = 0; left < PIECES; left += ROW_THREADS) {
        int dim = 8 * (left + threadIdx.x % ROW_THREADS);
        bool inside = start + row < end && dim < HEAD_DIM;
        *at(row, dim) = inside ? *(const uint4*)(row_at(start + row) + dim) : uint4{};
      }
    }
  }
};

struct Tiles {
  Tile<BM> q;
  Tile<BN> k;
  Tile<BN> v;
};

__global__ void __launch_bounds__(THREADS)
    tensor_core(const T* q, const T* k, const T* v, T* out, const int* block_table,
                const int* seq_lens, Problem p) {
  extern __shared__ Tiles memory[];
  Tiles& tiles = memory[0];
  Head head(head_of_block(p), block_table, seq_lens, p);
  int first_query = first_query_of_block(p, BM);
  auto query_row = [&](int query) { return q + head.query_at(query); };
  auto key_row = [&](int pos) { return k + head.key_at(pos); };
  auto value_row = [&](int pos) { return v + head.key_at(pos); };

  WarpQueries mine;
  int seen_by_all = head.visible(first_query);
  int end = head.visible(first_query + BM - 1);
  tiles.q.load(query_row, first_query, p.q_len);
  for (int start = 0; start < end; start += BN) {
    tiles.k.load(key_row, start, end);
    tiles.v.load(value_row, start, end);
    __syncthreads();
    mine.multiply_keys(tiles.q, tiles.k);
    if (start + BN > seen_by_all) mine.mask(head, first_query, start);
    mine.softmax(p.scale);
    mine.correct_sums();
    mine.multiply_values(tiles.v);
    __syncthreads();
  }
  mine.store(out, head, first_query);
}
