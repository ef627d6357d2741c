// A GEMM of up to BM rows, such as a layer's for one batch, on an H100.
//
// So few rows leave too few tiles of C to keep memory busy. So a cluster of SPLITS
// blocks takes a strip of BN columns, each block a part of k, and at the end they add
// up their sums through each other's shared memory, always in one order.
//
// The pipeline is that of ../hopper.cu, with two changes. If no kernel writes B, as
// with a model's weights, its first stages are fetched while the kernel before is still
// running. And a box of A has just its m rows, since the TMA is slow to fill in zeros.
// A wgmma then multiplies whatever lies below them too, into sums that nobody reads.
#include "../common.cuh"
#include "hopper.cuh"
#include "pack.cuh"
#include "pdl.cuh"

using T = ELEMENT;
constexpr int BK = 64;
constexpr int BOX = 64;  // A row of a box is 128 bytes, the width of the TMA's swizzle.
constexpr int CONSUMER_WARPS = (BM + 63) / 64 * 4;
constexpr int THREADS = (CONSUMER_WARPS + 1) * 32;
constexpr int SUMS = BN / 2;

struct Tiles {
  T a[BM][BK];
  T b[BN / BOX][BK][BOX];
};

struct __align__(1024) Shared {
  // The sums take the tiles' place once those are finished with.
  union {
    Tiles tiles[STAGES];
    float sums[BM][BN + 8];
  };
  MBarrier full[STAGES];
  MBarrier empty[STAGES];
};

// A block's part of the work: its columns, and `steps` of BK from `first_step` on.
struct Part {
  int rank = blockIdx.x % SPLITS;
  int col = blockIdx.x / SPLITS * BN;
  int first_step;
  int steps;

  __device__ Part(int k) {
    int all_steps = (k + BK - 1) / BK;
    first_step = all_steps * rank / SPLITS;
    steps = all_steps * (rank + 1) / SPLITS - first_step;
  }
};

__device__ inline void produce(Shared& shared, const TensorMap& a, const TensorMap& b,
                               int m, Part part) {
  auto load_b = [&](int step) {
    Tiles& tile = shared.tiles[step % STAGES];
    MBarrier& full = shared.full[step % STAGES];
    full.arrive_and_expect(m * sizeof(tile.a[0]) + sizeof(tile.b));
    for (int box = 0; box < BN / BOX; box++) {
      int row = (part.first_step + step) * BK;
      tma_load(tile.b[box], b, row, part.col + box * BOX, full);
    }
  };
  constexpr int EARLY_STEPS = B_IS_CONSTANT ? STAGES : 0;
  prefetch(b);
  for (int step = 0; step < min(EARLY_STEPS, part.steps); step++) {
    load_b(step);
  }
  prefetch(a);
  pdl_wait();
  for (int step = 0; step < part.steps; step++) {
    int stage = step % STAGES;
    if (step >= STAGES) shared.empty[stage].wait((step / STAGES - 1) % 2);
    if (step >= EARLY_STEPS) load_b(step);
    int col = (part.first_step + step) * BK;
    tma_load(shared.tiles[stage].a, a, 0, col, shared.full[stage]);
  }
}

__device__ inline void consume(Shared& shared, float (&sum)[SUMS], int warpgroup,
                               int steps) {
  for (int step = 0; step < steps; step++) {
    Tiles& tile = shared.tiles[step % STAGES];
    shared.full[step % STAGES].wait(step / STAGES % 2);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < BK; i += 16) {
      auto a = descriptor(&tile.a[warpgroup * 64][i], 0);
      auto b = descriptor(&tile.b[0][i][0], sizeof(tile.b[0]));
      wgmma<T>(sum, a, b, /*accumulate=*/step + i);
    }
    wgmma_commit();
    wgmma_wait<1>();  // The step before is done, and this one is under way.
    if (step > 0) shared.empty[(step - 1) % STAGES].arrive_as_warp();
  }
  wgmma_wait<0>();
  fence_registers(sum);
}

// A warp holds 16 rows. Of every 8 columns, a lane has two neighbours in row lane / 4,
// and the two 8 rows below them.
__device__ inline void share_sums(Shared& shared, const float (&sum)[SUMS], int m) {
  int lane = threadIdx.x % 32;
#pragma unroll
  for (int i = 0; i < SUMS; i += 2) {
    int row = threadIdx.x / 32 * 16 + i % 4 * 4 + lane / 4;
    int col = i / 4 * 8 + lane % 4 * 2;
    if (row < m) *(float2*)&shared.sums[row][col] = {sum[i], sum[i + 1]};
  }
}

// The cluster's threads take four results at a time.
__device__ inline void add_up(Shared& shared, T* c, int m, int n, const T* bias,
                              bool relu, Part part) {
  int first = part.rank * THREADS + threadIdx.x;
#pragma unroll 2
  for (int piece = first; piece < m * BN / 4; piece += SPLITS * THREADS) {
    int row = piece / (BN / 4);
    int col = piece % (BN / 4) * 4;
    if (part.col + col >= n) continue;
    float totals[4] = {};
#pragma unroll
    for (int rank = 0; rank < SPLITS; rank++) {
      float* sums = &shared.sums[row][col];
      auto theirs = load_pack<4>(SPLITS > 1 ? in_block(rank, sums) : sums);
      for (int i = 0; i < 4; i++) {
        totals[i] += theirs.at[i];
      }
    }
    Pack<T, 4> results;
    for (int i = 0; i < 4; i++) {
      results.at[i] = epilogue(totals[i], bias, part.col + col + i, relu);
    }
    store_pack(&c[offset(row, part.col + col, n)], results);
  }
}

// n and k are multiples of 8, and k has a step for each split.
__global__ void __launch_bounds__(THREADS, 1) __cluster_dims__(SPLITS)
    few_rows(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
             T* c, int m, int n, int k, const T* bias, bool relu) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  // The shuffle shows the compiler that all lanes agree.
  int warp = __shfl_sync(0xffffffff, threadIdx.x / 32, 0);
  Part part(k);
  if (threadIdx.x < STAGES) {
    shared.full[threadIdx.x].init(1);
    shared.empty[threadIdx.x].init(CONSUMER_WARPS);
    mbarrier_init_fence();
  }
  __syncthreads();
  pdl_launch_dependents();

  float sum[SUMS];
  if (warp < CONSUMER_WARPS) {
    consume(shared, sum, warp / 4, part.steps);
  } else if (threadIdx.x % 32 == 0) {
    produce(shared, a, b, m, part);
  }
  __syncthreads();
  if (warp < CONSUMER_WARPS) share_sums(shared, sum, m);
  SPLITS > 1 ? cluster_sync_memory() : __syncthreads();
  pdl_wait();
  add_up(shared, c, m, n, bias, relu, part);
  if (SPLITS > 1) cluster_sync();  // A block's sums must outlive their last reader.
}
