// FlashAttention-3. As in the GEMM's last rung, a producer has the TMA fill shared
// memory, consumers multiply with wgmma, and a block stays on its SM for tile after
// tile. Each consumer is a warpgroup with 64 queries.
//
// The new idea is to hide the softmax. The tensor cores are now so fast that the
// exponentials take half as long as the matmuls, or more. But a wgmma runs in the
// background, so a consumer takes one tile's softmax while the tile before is still
// being multiplied by V. And the consumers never wait for each other, so one's matmuls
// fill another's gaps.
#include "group_queries.cuh"

constexpr int THREADS = 128 * (CONSUMERS + 1);

// Calls work(n, head, first_query) for this block's tiles of queries, where n counts
// them. The longest come first, and are dealt to the blocks from left to right and then
// back, so that all blocks get about as much.
template <class Work>
__device__ inline void for_each_tile(Problem p, Work work) {
  int heads = p.batch * p.heads;
  int tiles = heads * ((p.q_len + BM - 1) / BM);
  for (int n = 0;; n++) {
    int tile = n * gridDim.x + (n % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    if (tile >= tiles) return;
    work(n, Head(tile % heads, nullptr, nullptr, p), (tiles - 1 - tile) / heads * BM);
  }
}

__device__ inline void produce(Shared& shared, const TensorMap& q, const TensorMap& k,
                               const TensorMap& v, Problem p) {
  unsigned kv = 0;  // Counts the tiles of K and V.
  for_each_tile(p, [&](int n, Head head, int first_query) {
    int kv_head = head.seq * p.kv_heads + head.kv_head;
    shared.q.load(n, q, head.number, first_query);
    int end = head.visible(first_query + BM - 1);
    for (int start = 0; start < end; start += BN) {
      shared.k.load(kv, k, kv_head, start);
      shared.v.load(kv, v, kv_head, start);
      kv++;
    }
  });
}

__device__ inline void consume(Shared& shared, const TensorMap& out, int warp,
                               Problem p) {
  int consumer = warp / 4;
  unsigned kv = 0;
  for_each_tile(p, [&](int n, Head head, int first_query) {
    GroupQueries mine;
    int my_first = first_query + 64 * consumer;
    int seen_by_all = head.visible(my_first);
    int end = my_first < p.q_len ? head.visible(my_first + 63) : 0;
    auto softmax = [&](int start) {
      fence_registers(flat(mine.scores));
      shared.k.release(kv);
      if (start + BN > seen_by_all) mine.mask(head, first_query, start);
      mine.softmax(p.scale);
      // Without these two here, the compiler would put the softmax after the next wait.
      fence_registers(flat(mine.scores));
      shared.v.wait(kv);
    };

    shared.q.wait(n);
    int start = 0;
    if (end > 0) {
      shared.k.wait(kv);
      mine.start_keys(shared.q[n], shared.k[kv], consumer);
      wgmma_wait<0>();
      softmax(0);
      mine.round_weights();
      kv++;
      for (start = BN; start < end; start += BN) {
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
      mine.start_values(shared.v[kv - 1]);
      wgmma_wait<0>();
      fence_registers(flat(mine.sum));
      shared.v.release(kv - 1);
    }
    if (end == 0) shared.q.release(n);
    // Tiles that only the later consumers need.
    for (; start < head.visible(first_query + BM - 1); start += BN) {
      shared.k.wait(kv);
      shared.k.release(kv);
      shared.v.wait(kv);
      shared.v.release(kv);
      kv++;
    }
    mine.finish();
    int row = first_query + 16 * warp;
#pragma unroll
    for (int dim = 0; dim < HEAD_DIM; dim += SLICE) {
      mine.store_slice(shared.out[warp], out, head.number, row, dim);
    }
  });
  tma_store_wait<0>();
}

__global__ void __launch_bounds__(THREADS, 1)
    hopper(const __grid_constant__ TensorMap q, const __grid_constant__ TensorMap k,
           const __grid_constant__ TensorMap v, const __grid_constant__ TensorMap out,
           Problem p) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  // The shuffle shows the compiler that all lanes agree.
  int warp = __shfl_sync(FULL_MASK, threadIdx.x / 32, 0);
  if (threadIdx.x == 0) {
    shared.q.init();
    shared.k.init();
    shared.v.init();
    mbarrier_init_fence();
  }
  __syncthreads();

  // The producer is one thread, but registers change hands by whole warpgroups.
  if (warp >= CONSUMER_WARPS) {
    lower_registers_to<CONSUMERS == 2 ? 24 : 32>();
    if (threadIdx.x % 128 == 0) produce(shared, q, k, v, p);
  } else {
    raise_registers_to<CONSUMERS == 2 ? 240 : 160>();
    consume(shared, out, warp, p);
  }
}
