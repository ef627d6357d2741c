// Tiles go straight from global to shared memory, several of them at a time.
//
// An asynchronous copy passes through no register, so the block can run STAGES - 1 tiles ahead, round a ring of stages.
// But it cannot transpose. So a thread reads A four steps at a time, 16 bytes along each of its rows, and neighbouring
// lanes take neighbouring rows, which the padding puts in different banks.
#include "async_copy.cuh"

constexpr int THREADS = (BM / TM) * (BN / TN);
constexpr int WM = 4 * TM, WN = 8 * TN;  // A warp's tile: 4 x 8 patches.
constexpr int ROW_GAP = 4, COL_GAP = 8 * 4;
using APieces = Pieces<BM, BK, 4, THREADS>;
using BPieces = Pieces<BK, BN, 4, THREADS>;

struct __align__(16) Tiles {
  float a[BM][BK + 4];
  float b[BK][BN];
};

__global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
pipelined(const float* a, const float* b, float* c, int m, int n, int k, const float* bias, bool relu) {
  extern __shared__ Tiles tiles[];

  int block_row = blockIdx.y * BM, block_col = blockIdx.x * BN;
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  int warp_row = warp / (BN / WN) * WM, warp_col = warp % (BN / WN) * WN;
  int patch_row = warp_row + lane / 16 * 2 + lane % 2, patch_col = warp_col + lane / 2 % 8 * 4;

  auto fetch = [&](Tiles& tile, int start) {
    APieces::each([&](int, int row, int col) { copy_async(&tile.a[row][col], a, m, k, block_row + row, start + col); });
    BPieces::each([&](int, int row, int col) { copy_async(&tile.b[row][col], b, k, n, start + row, block_col + col); });
    __pipeline_commit();
  };

  float sum[TM][TN] = {};
  for (int stage = 0; stage < STAGES - 1; stage++) fetch(tiles[stage], stage * BK);
  for (int start = 0, stage = 0; start < k; start += BK, stage = (stage + 1) % STAGES) {
    Tiles& tile = tiles[stage];
    __pipeline_wait_prior(STAGES - 2);  // This thread's pieces of the tile have landed,
    __syncthreads();                    // and so have everyone's. Nobody still reads the stage before.
    fetch(tiles[(stage + STAGES - 1) % STAGES], start + (STAGES - 1) * BK);

    float a_values[TM][4], b_values[TN];
#pragma unroll
    for (int step = 0; step < BK; step++) {
      if (step % 4 == 0)
        for (int i = 0; i < TM; i++) read_wide(a_values[i], &tile.a[patch_row + i * ROW_GAP][step]);
      for (int j = 0; j < TN; j += 4) read_wide(&b_values[j], &tile.b[step][patch_col + j / 4 * COL_GAP]);
      for (int i = 0; i < TM; i++)
        for (int j = 0; j < TN; j++) sum[i][j] += a_values[i][step % 4] * b_values[j];
    }
  }

#pragma unroll
  for (int i = 0; i < TM; i++)
#pragma unroll
    for (int j = 0; j < TN; j += 4)
      store_wide(c, m, n, block_row + patch_row + i * ROW_GAP, block_col + patch_col + j / 4 * COL_GAP, &sum[i][j],
                 bias, relu);
}
