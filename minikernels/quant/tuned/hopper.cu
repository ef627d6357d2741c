// What tensor_core.cu computes, for many rows of x, with an H100's TMA and wgmma.
//
// A wgmma can take its A from registers. So the weights are the A, and the block works
// out a transposed tile of y. Each consumer, a warpgroup, unpacks the weights of 64
// outputs, and multiplies them by BM rows of x while it unpacks the next. With so
// many rows, scaling a group's sums would cost more than scaling its codes.
//
// Two producer threads keep two pipelines full, as in gemm/hopper.cu. The weights have
// their own, since they come from further away and need not wait for the kernel before.
//
// Where y has fewer tiles than the GPU has SMs, a cluster of SPLITS blocks takes a
// tile, and each block a part of k.
#include "hopper.cuh"
#include "pack.cuh"
#include "pdl.cuh"
#include "unpack_pairs.cuh"
#include "wgmma.cuh"

// A row of any box is 128 bytes, the width of the TMA's swizzle. It holds STEP inputs,
// BK codes or BOX_RANGES ranges.
constexpr int STEP = 64;
constexpr int BK = 32 * PER_WORD;
constexpr int BOX_RANGES = 32;
constexpr int CONSUMER_WARPS = BN / 16;
constexpr int THREADS = 32 * CONSUMER_WARPS + 128;
constexpr int SUMS = BM / 2;
// A bfloat16 cannot hold a scale times 2^133. So the weights are made this many times
// too small, which leaves room for scales below 2^35, and the sums are multiplied at
// the end.
constexpr float SUM_FACTOR = IS_HALF ? 1 : 0x1p40f;

struct alignas(1024) Weights {
  unsigned codes[BN][BK / PER_WORD];
  Range ranges[BN / BOX_RANGES][8][BOX_RANGES];  // The first GROUPS of the 8 are used.
};

struct alignas(1024) Inputs {
  T x[BM][STEP];
};

// Tiles are numbered along k, and take the stages in turn.
template <class Tile, int STAGES>
struct Pipeline {
  Tile tiles[STAGES];
  MBarrier full[STAGES];
  MBarrier empty[STAGES];

  __device__ void init() {
    if (threadIdx.x < STAGES) {
      full[threadIdx.x].init(1);
      empty[threadIdx.x].init(CONSUMER_WARPS);
    }
  }

  // Calls load(tile, landed) when the tile's stage is free, to copy this many bytes.
  template <class Load>
  __device__ void fill(unsigned index, int bytes, Load load) {
    int stage = index % STAGES;
    empty[stage].wait((index / STAGES + 1) % 2);  // The first lap does not wait.
    full[stage].arrive_and_expect(bytes);
    load(tiles[stage], full[stage]);
  }

  __device__ const Tile& wait_for(unsigned index) {
    full[index % STAGES].wait(index / STAGES % 2);
    return tiles[index % STAGES];
  }

  __device__ void release(unsigned index) { empty[index % STAGES].arrive_as_warp(); }
};

struct Shared {
  Pipeline<Weights, WEIGHT_STAGES> weights;
  Pipeline<Inputs, INPUT_STAGES> inputs;
};

// A block's part of the work: its columns, and `tiles` of BK inputs from `first` on.
struct Part {
  int rank = blockIdx.x % SPLITS;
  int col = blockIdx.x / SPLITS * BN;
  unsigned first;
  int tiles;

  __device__ Part(int k) {
    int all_tiles = (k + BK - 1) / BK;
    int first_tile = all_tiles * rank / SPLITS;
    first = first_tile * BK;
    tiles = all_tiles * (rank + 1) / SPLITS - first_tile;
  }
};

// The maps describe the codes and the ranges as matrices of 16-bit elements.
__device__ inline void produce_weights(Shared& shared, const TensorMap& packed,
                                       const TensorMap& ranges, Part part) {
  constexpr int BYTES = sizeof(Weights::codes) + GROUPS * BN * sizeof(Range);
  for (int index = 0; index < part.tiles; index++) {
    unsigned input = part.first + index * BK;
    shared.weights.fill(index, BYTES, [&](Weights& tile, MBarrier& landed) {
      tma_load(tile.codes, packed, part.col, input * BITS / 16, landed);
      for (int box = 0; box < BN / BOX_RANGES; box++) {
        int col = part.col + box * BOX_RANGES;
        tma_load(tile.ranges[box], ranges, input / GROUP_SIZE, 2 * col, landed);
      }
    });
  }
}

// The TMA is slow to fill in zeros, so a box of x has at most its m rows. Whatever lies
// below them is multiplied too, into sums that nobody reads.
__device__ inline void produce_inputs(Shared& shared, const TensorMap& x, int m,
                                      Part part) {
  int bytes = min(m, BM) * sizeof(Inputs::x[0]);
  for (int step = 0; step < part.tiles * BK / STEP; step++) {
    shared.inputs.fill(step, bytes, [&](Inputs& tile, MBarrier& landed) {
      tma_load(tile.x, x, blockIdx.y * BM, part.first + step * STEP, landed);
    });
  }
}

// Where the swizzle has put one of the 32 words of a box's row.
__device__ inline int swizzled(int row, int word) {
  return word ^ (row % 8 * 4);
}

// A lane has two of A's rows, 8 apart. They stand for this output and the next, so that
// its results are neighbours in y.
__device__ inline int my_col() {
  return threadIdx.x / 4 * 2;
}

// The two weights of one `pair` of neighbours, among the eight codes at `words`.
//
// Each code goes into one half of a word, by moving whole bytes. With four bits both
// halves get the same byte, so the second code is 16 times too large.
__device__ inline unsigned weight_pair(const unsigned* words, int pair, Range range) {
  constexpr float SECOND = BITS == 4 ? 16 : 1;
  constexpr unsigned CODES = BITS == 4 ? 0x00f0000f : 0x00ff00ff;
  unsigned bytes = BITS == 4 ? __byte_perm(words[0], 0, 0x0101 * pair)
                             : __byte_perm(words[0], words[1], 0x0100 + 0x0202 * pair);
  unsigned bits = and_or(bytes, CODES, IS_HALF ? 0x64006400 : 0);
  Pair codes = *(Pair*)&bits;
  Pair scale{range.scale, range.scale};
  Pair offset{range.offset, range.offset};
  if constexpr (IS_HALF) {
    codes = __hfma2(codes, pair_from(1, 1 / SECOND), pair_from(-BASE, -BASE / SECOND));
  } else {
    // The codes stay subnormal, and the range makes up for that once for each group.
    constexpr float FACTOR = 0x1p93f;  // 2^133 / SUM_FACTOR
    scale = __hmul2(scale, pair_from(FACTOR, FACTOR / SECOND));
    offset = __hmul2(offset, pair_from(1 / SUM_FACTOR, 1 / SUM_FACTOR));
  }
  Pair weights = __hfma2(codes, scale, offset);
  return *(unsigned*)&weights;
}

// This lane's part of two As: the 32 inputs from `first` on, which share their ranges.
__device__ inline void unpack(const Weights& tile, int first, int group, uint4* a) {
  int col = my_col();
  Pack<Range, 2> ranges = load_pack<2>(
      &tile.ranges[col / BOX_RANGES][group][swizzled(group, col % BOX_RANGES)]);
  unsigned pairs[2][4];
#pragma unroll
  for (int i = 0; i < 2; i++) {
#pragma unroll
    for (int j = 0; j < 4; j++) {
      int word = (first + 8 * j) / PER_WORD;
      auto piece = load_pack<4>(&tile.codes[col + i][swizzled(col + i, word / 4 * 4)]);
      pairs[i][j] = weight_pair(&piece.at[word % 4], threadIdx.x % 4, ranges.at[i]);
    }
  }
  a[0] = {pairs[0][0], pairs[1][0], pairs[0][1], pairs[1][1]};
  a[1] = {pairs[0][2], pairs[1][2], pairs[0][3], pairs[1][3]};
}

// Past the end of k the TMA gives zeros, so the last tile is like any other.
__device__ inline void consume_tile(Shared& shared, Part part, unsigned index,
                                    float (&sum)[SUMS]) {
  unsigned into_group = (part.first + index * BK) % GROUP_SIZE;
  const Weights& weights = shared.weights.wait_for(index);
  auto all_inputs = descriptor(shared.inputs.tiles, 0);
#pragma unroll
  for (int first = 0; first < BK; first += STEP) {
    uint4 a[STEP / 16];
#pragma unroll
    for (int i = 0; i < STEP; i += 32) {
      unpack(weights, first + i, (into_group + first + i) / GROUP_SIZE, &a[i / 16]);
    }

    unsigned step = index * (BK / STEP) + first / STEP;
    shared.inputs.wait_for(step);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < STEP; i += 16) {
      // A descriptor's low bits are the address, in units of 16 bytes.
      auto b = all_inputs + (step % INPUT_STAGES * sizeof(Inputs) + i * sizeof(T)) / 16;
      wgmma_by_rows<T>(sum, a[i / 16], b, /*accumulate=*/step > 0 || i > 0);
    }
    wgmma_commit();
    wgmma_wait<1>();  // The step before is done, and this one is under way.
    if (step > 0) shared.inputs.release(step - 1);
  }
  shared.weights.release(index);
}

// Every instruction counts. Unrolled, the stages' addresses are constants.
__device__ inline void consume(Shared& shared, Part part, float (&sum)[SUMS]) {
  constexpr int UNROLL = 4;
  for (unsigned round = 0; round * UNROLL < part.tiles; round++) {
#pragma unroll
    for (unsigned i = 0; i < UNROLL; i++) {
      unsigned index = round * UNROLL + i;
      if (i > 0 && index >= part.tiles) break;
      consume_tile(shared, part, index, sum);
    }
  }
  wgmma_wait<0>();
  fence_registers(sum);
}

// The cluster's first block adds the others' sums to its own, always in one order. The
// sums take the place of a block's weights, once all its consumers are done with those.
__device__ inline void add_up(Shared& shared, Part part, float (&sum)[SUMS]) {
  constexpr int CONSUMERS = 32 * CONSUMER_WARPS;
  static_assert(SPLITS == 1 || CONSUMERS * sizeof(sum) <= sizeof(shared.weights.tiles));
  float* mine = (float*)shared.weights.tiles + 4 * threadIdx.x;
  cluster_sync_memory();
#pragma unroll
  for (int i = 0; i < SUMS && part.rank > 0; i += 4) {
    store_pack(&mine[i * CONSUMERS],
               Pack<float, 4>{sum[i], sum[i + 1], sum[i + 2], sum[i + 3]});
  }
  cluster_sync_memory();
#pragma unroll
  for (int rank = 1; rank < SPLITS && part.rank == 0; rank++) {
#pragma unroll
    for (int i = 0; i < SUMS; i += 4) {
      Pack<float, 4> theirs = load_pack<4>(in_block(rank, mine) + i * CONSUMERS);
      for (int j = 0; j < 4; j++) {
        sum[i + j] += theirs.at[j];
      }
    }
  }
  cluster_sync();  // A block's sums must outlive their reader.
}

// Of every 8 rows of y, a lane has two neighbours.
__device__ inline void write_out(const float (&sum)[SUMS], const T* bias, T* y, int m,
                                 int n, Part part) {
  int col = part.col + my_col();
  if (col >= n || part.rank > 0) return;
  float left = bias ? float(bias[col]) : 0.0f;
  float right = bias ? float(bias[col + 1]) : 0.0f;
#pragma unroll
  for (int i = 0; i < SUMS / 2; i++) {
    int row = blockIdx.y * BM + i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
    int at = i / 2 * 4 + i % 2;
    unsigned pair =
        pair_of<T>(SUM_FACTOR * sum[at] + left, SUM_FACTOR * sum[at + 2] + right);
    if (row < m) *(unsigned*)&y[size_t(row) * n + col] = pair;
  }
}

// k has a tile for each split.
__global__ void __launch_bounds__(THREADS, 1) __cluster_dims__(SPLITS)
    hopper(const __grid_constant__ TensorMap x,
           const __grid_constant__ TensorMap packed,
           const __grid_constant__ TensorMap ranges, const T* bias, T* y, int m, int n,
           int k) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  // The shuffle shows the compiler that all lanes agree.
  int warp = __shfl_sync(0xffffffff, threadIdx.x / 32, 0);
  Part part(k);

  shared.weights.init();
  shared.inputs.init();
  mbarrier_init_fence();
  __syncthreads();
  pdl_launch_dependents();

  // With the most sums, the consumers need the producers' registers too.
  constexpr bool IS_TIGHT = BM == 256 && BN == 128;
  if (warp >= CONSUMER_WARPS) {
    if constexpr (IS_TIGHT) lower_registers_to<40>();
    if (threadIdx.x == 32 * CONSUMER_WARPS) {
      produce_weights(shared, packed, ranges, part);
    } else if (threadIdx.x == 32 * (CONSUMER_WARPS + 1)) {
      prefetch(x);
      pdl_wait();
      produce_inputs(shared, x, m, part);
    }
  } else {
    if constexpr (IS_TIGHT) raise_registers_to<232>();
    pdl_wait();
    float sum[SUMS];
    consume(shared, part, sum);
    if constexpr (SPLITS > 1) add_up(shared, part, sum);
    write_out(sum, bias, y, m, n, part);
  }
}
