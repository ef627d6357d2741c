// ../hopper.cu for a model's prompts: the keys are in pages, and the queries come in
// tiles of 64 tokens, each with a row of the block table and a length of its own.
//
// A block's consumers take the same tile for different heads of one group. So they
// share every key, and all stop at the same place. Q, K and V each have a producer
// warp, so that none holds another up. Its lanes each look up a page, for the TMA to
// fetch.
#include "../group_queries.cuh"
#include "pdl.cuh"

constexpr int PIECES = BN / PIECE_ROWS;  // A piece is the rows of a tile in one page.
constexpr int THREADS = 128 * (CONSUMERS + 1);

// Calls work(n, head, count) for this block's jobs, where n counts them. A job is a
// tile, for `count` heads from `head` on. As in hopper.cu, the last tiles come first.
template <class Work>
__device__ inline void for_each_job(const int* block_table, const int* seq_lens,
                                    Problem p, Work work) {
  int group = p.heads / p.kv_heads;
  int in_group = (group + CONSUMERS - 1) / CONSUMERS;
  int in_tile = p.kv_heads * in_group;
  for (int n = 0;; n++) {
    int job = n * gridDim.x + (n % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    if (job >= p.batch * in_tile) return;
    int tile = p.batch - 1 - job / in_tile;
    int member = job % in_group * CONSUMERS;
    int number = tile * p.heads + job % in_tile / in_group * group + member;
    work(n, Head(number, block_table, seq_lens, p), min(CONSUMERS, group - member));
  }
}

// Keeps the pipeline of K or of V full.
__device__ inline void produce_cached(Pipeline<BN, STAGES>& pipeline,
                                      const TensorMap& cache, const int* block_table,
                                      const int* seq_lens, Problem p) {
  int lane = threadIdx.x % 32;
  unsigned n = 0;  // Counts the tiles.
  for_each_job(block_table, seq_lens, p, [&](int, Head head, int) {
    for (int start = 0; start < head.length; start += BN, n++) {
      int pos = start + lane * PIECE_ROWS;
      bool is_needed = lane < PIECES && pos < head.length;
      // Before the cache's first row, the TMA reads zeros.
      int row = is_needed ? head.key_at(pos) / HEAD_DIM : -PIECE_ROWS;

      unsigned stage = n % STAGES;
      pipeline.empty[stage].wait(n / STAGES % 2 ^ 1);
      if (lane == 0) pipeline.full[stage].arrive_and_expect(sizeof(Tile<BN>));
      __syncwarp();
      for (int box = 0; box < HEAD_DIM / BOX && lane < PIECES; box++) {
        void* to = pipeline.tiles[stage].boxes[box][lane * PIECE_ROWS];
        tma_load(to, cache, row, box * BOX, pipeline.full[stage]);
      }
    }
  });
}

// If the group has too few heads left, the spare consumers repeat its last.
__device__ inline void produce_queries(Pipeline<BM, Q_STAGES>& pipeline,
                                       const TensorMap& q, const int* seq_lens,
                                       Problem p) {
  for_each_job(nullptr, seq_lens, p, [&](int n, Head head, int count) {
    unsigned stage = n % Q_STAGES;
    pipeline.empty[stage].wait(n / Q_STAGES % 2 ^ 1);
    pipeline.full[stage].arrive_and_expect(sizeof(Tile<BM>));
    for (int consumer = 0; consumer < CONSUMERS; consumer++) {
      int row = head.number % p.heads + min(consumer, count - 1);
      for (int box = 0; box < HEAD_DIM / BOX; box++) {
        void* to = pipeline.tiles[stage].boxes[box][64 * consumer];
        tma_load(to, q, 64 * head.seq, row, box * BOX, pipeline.full[stage]);
      }
    }
  });
}

// The rest of the last page may hold anything, and a weight of zero times NaN is NaN.
// Each warp clears those rows itself, so that none has to wait for another.
__device__ inline void clear_from(Tile<BN>& values, int first_row) {
  int end = (first_row + PIECE_ROWS - 1) / PIECE_ROWS * PIECE_ROWS;
  int lane = threadIdx.x % 32;
  for (int row = first_row + lane / 8; row < end; row += 4) {
    for (int box = 0; box < HEAD_DIM / BOX; box++) {
      *(uint4*)&values.boxes[box][row][lane % 8 * 8] = {};
    }
  }
  tma_store_fence();
  __syncwarp();
}

__device__ inline void consume(Shared& shared, const TensorMap& out, int warp,
                               const int* block_table, const int* seq_lens, Problem p) {
  int consumer = warp / 4;
  unsigned kv = 0;
  for_each_job(block_table, seq_lens, p, [&](int n, Head head, int count) {
    GroupQueries mine;
    mine.first_row = warp % 4 * 16;
    // The shuffle shows the compiler that all lanes agree.
    int end = __shfl_sync(FULL_MASK, head.length, 0);
    int seen_by_all = end - 63;
    auto softmax = [&](int start) {
      fence_registers(flat(mine.scores));
      shared.k.release(kv);
      if (start + BN > seen_by_all) mine.mask(head, 0, start);
      mine.softmax(p.scale);
      fence_registers(flat(mine.scores));
      shared.v.wait(kv);
    };

    shared.q.wait(n);
    if (end > 0) {
      shared.k.wait(kv);
      mine.start_keys(shared.q[n], shared.k[kv], consumer);
      wgmma_wait<0>();
      softmax(0);
      mine.round_weights();
      kv++;
      for (int start = BN; start < end; start += BN) {
        shared.k.wait(kv);
        mine.start_keys(shared.q[n], shared.k[kv], consumer);
        mine.start_values(shared.v[kv - 1]);

        wgmma_wait<1>();  // The scores are ready, and the values still under way.
        softmax(start);

        wgmma_wait<0>();
        fence_registers(flat(mine.sum));
        shared.v.release(kv - 1);
        mine.correct_sums();
        mine.round_weights();
        kv++;
      }
      shared.q.release(n);
      clear_from(shared.v.tiles[(kv - 1) % STAGES], (end - 1) % BN + 1);
      mine.start_values(shared.v[kv - 1]);
      wgmma_wait<0>();
      fence_registers(flat(mine.sum));
      shared.v.release(kv - 1);
    } else {
      shared.q.release(n);
    }
    if (consumer >= count) return;
    mine.finish();
    int token = 64 * head.seq + mine.first_row;
    int row = head.number % p.heads + consumer;
#pragma unroll
    for (int dim = 0; dim < HEAD_DIM; dim += SLICE) {
      mine.store_slice(shared.out[warp], out, token, row, dim);
    }
  });
  tma_store_wait<0>();
}

// q and out have a matrix for each token, with a row for each head, and a box takes one
// row from each of many matrices. k and v have a row for each key. The TMA pads a head
// with zeros, to HEAD_DIM.
__global__ void __launch_bounds__(THREADS, CONSUMERS == 1 ? 2 : 1)
    paged_prefill(const __grid_constant__ TensorMap q,
                  const __grid_constant__ TensorMap k,
                  const __grid_constant__ TensorMap v,
                  const __grid_constant__ TensorMap out, const int* block_table,
                  const int* seq_lens, Problem p) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  int warp = __shfl_sync(FULL_MASK, threadIdx.x / 32, 0);
  if (threadIdx.x == 0) {
    shared.q.init();
    shared.k.init();
    shared.v.init();
    mbarrier_init_fence();
  }
  __syncthreads();
  pdl_wait();
  pdl_launch_dependents();

  if (warp >= CONSUMER_WARPS) {
    lower_registers_to<CONSUMERS == 3 ? 32 : 40>();
    int producer = warp - CONSUMER_WARPS;
    if (producer == 0) produce_cached(shared.k, k, block_table, seq_lens, p);
    if (producer == 1) produce_cached(shared.v, v, block_table, seq_lens, p);
    if (threadIdx.x == THREADS - 1) produce_queries(shared.q, q, seq_lens, p);
  } else {
    raise_registers_to<CONSUMERS == 1 ? 216 : CONSUMERS == 2 ? 232 : 160>();
    consume(shared, out, warp, block_table, seq_lens, p);
  }
}
