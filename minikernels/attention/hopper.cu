// FlashAttention-3. As in the GEMM's last rung, a producer has the TMA fill shared
// memory, consumers multiply with wgmma, and a block stays on its SM for tile after
// tile. Each consumer is a warpgroup with 64 queries.
//
// The new idea is to hide the softmax. The tensor cores are now so fast that the
// exponentials take half as long as the matmuls, or more. But a wgmma runs in the
// background, so a consumer takes one tile's softmax while the tile before is still
// being multiplied by V. And the consumers never wait for each other, so one's matmuls
// fill another's gaps.
#include "fast_softmax.cuh"
#include "hopper.cuh"

constexpr int BM = 64 * CONSUMERS;
constexpr int BOX = 64;  // A row of a box is 128 bytes, the width of the TMA's swizzle.
constexpr int CONSUMER_WARPS = 4 * CONSUMERS;
constexpr int THREADS = 128 * (CONSUMERS + 1);
// The output is summed and stored in slices of this many dimensions, as shared memory
// has no room for the whole output of a wide head.
constexpr int SLICE = HEAD_DIM % 128 == 0 ? 128 : 64;

template <int ROWS, int DIMS = HEAD_DIM>
struct __align__(1024) Tile {
  T boxes[DIMS / BOX][ROWS][BOX];

  // A descriptor ends in an address, in units of 16 bytes.
  __device__ uint64_t operand_at(int row, int dim) const {
    unsigned elements = (dim / BOX * ROWS + row) * BOX + dim % BOX;
    return descriptor(boxes, sizeof(boxes[0])) + elements / 8;
  }
};

// The tiles that pass through are numbered, and tile n is in stage n % DEPTH.
template <int ROWS, int DEPTH>
struct Pipeline {
  Tile<ROWS> tiles[DEPTH];
  MBarrier full[DEPTH];
  MBarrier empty[DEPTH];

  __device__ void init() {
    for (int stage = 0; stage < DEPTH; stage++) {
      full[stage].init(1);
      empty[stage].init(CONSUMER_WARPS);
    }
  }

  __device__ void load(unsigned n, const TensorMap& map, int head, int row) {
    unsigned stage = n % DEPTH;
    empty[stage].wait(n / DEPTH % 2 ^ 1);  // The lap before, if there was one.
    full[stage].arrive_and_expect(sizeof(Tile<ROWS>));
    for (int box = 0; box < HEAD_DIM / BOX; box++) {
      tma_load(tiles[stage].boxes[box], map, head, row, box * BOX, full[stage]);
    }
  }

  __device__ void wait(unsigned n) { full[n % DEPTH].wait(n / DEPTH % 2); }

  __device__ const Tile<ROWS>& operator[](unsigned n) { return tiles[n % DEPTH]; }

  __device__ void release(unsigned n) { empty[n % DEPTH].arrive_as_warp(); }
};

struct Shared {
  Pipeline<BM, Q_STAGES> q;
  Pipeline<BN, STAGES> k;
  Pipeline<BN, STAGES> v;
  Tile<16, SLICE> out[CONSUMER_WARPS];
};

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

// wgmma takes a lane's results as one row.
template <int COUNT>
__device__ inline auto& flat(float (&results)[1][COUNT][4]) {
  return reinterpret_cast<float (&)[4 * COUNT]>(results);
}

struct GroupQueries : FastWarpQueries {
  uint4 weights[BN / 16];  // Rounded to 16 bits. `scores` is then free again.

  // A lane's sums for the slice that begins at `dim`, as one row.
  __device__ auto& slice_at(int dim) {
    return reinterpret_cast<float (&)[SLICE / 2]>(sum[0][dim / 8]);
  }

  __device__ void start_keys(const Tile<BM>& q, const Tile<BN>& k, int consumer) {
    wgmma_fence();
#pragma unroll
    for (int dim = 0; dim < HEAD_DIM; dim += 16) {
      auto a = q.operand_at(64 * consumer, dim);
      wgmma<T, true>(flat(scores), a, k.operand_at(0, dim), /*accumulate=*/dim);
    }
    wgmma_commit();
  }

  __device__ void start_values(const Tile<BN>& v) {
    wgmma_fence();
#pragma unroll
    for (int key = 0; key < BN; key += 16) {
#pragma unroll
      for (int dim = 0; dim < HEAD_DIM; dim += SLICE) {
        wgmma<T>(slice_at(dim), weights[key / 16], v.operand_at(key, dim));
      }
    }
    wgmma_commit();
  }

  __device__ void round_weights() {
#pragma unroll
    for (int key = 0; key < BN; key += 16) {
      weights[key / 16] = weights_as_a(0, key);
    }
  }

  // A warp puts a slice of its 16 rows in shared memory, swizzled, and the TMA takes
  // it on.
  __device__ void store_slice(Tile<16, SLICE>& buffer, const TensorMap& out, int head,
                              int row, int first_dim) {
    if (lane == 0) tma_store_wait<0>();
    __syncwarp();
#pragma unroll
    for (int dim = 0; dim < SLICE; dim += 16) {
      int piece = (dim % BOX / 8 + lane / 16) ^ (lane % 8);
      int left = (first_dim + dim) / 8;
      uint4 squares = as_a<T>(sum[0][left], sum[0][left + 1]);
      stmatrix(&buffer.boxes[dim / BOX][lane % 16][8 * piece], squares);
    }
    tma_store_fence();
    __syncwarp();
    for (int box = 0; box < SLICE / BOX; box++) {
      if (lane == 0)
        tma_store(out, head, row, first_dim + box * BOX, buffer.boxes[box]);
    }
  }
};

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
