// Flash-Decoding: attention for one new query in each sequence.
//
// There are too few queries to fill a GPU, so the keys are divided too, as in
// split-K. A block takes one split of a sequence, for GROUP query heads that have the
// same keys and so read them only once. Inside the block, each team of LANES lanes
// takes some of those keys, with eight dimensions in each lane.
#include "pack.cuh"
#include "partial.cuh"
#include "pdl.cuh"
#include "reduce.cuh"

constexpr int THREADS = 128;
constexpr int TEAMS = THREADS / LANES;
constexpr int AT_ONCE = 4;  // The keys that a team asks for before it uses any.

// One query head, as a lane sees it.
struct LaneQuery {
  float q[8] = {};
  float largest = LOWEST;
  float total = 0;
  float sum[8] = {};

  // Only the first `count` keys are real. Unless this lane `has_dims`, it adds nothing
  // to their scores.
  __device__ void add_keys(const Pack<T, 8> (&keys)[AT_ONCE],
                           const Pack<T, 8> (&values)[AT_ONCE], int count,
                           bool has_dims) {
    float scores[AT_ONCE];
    float new_largest = largest;
#pragma unroll
    for (int key = 0; key < AT_ONCE; key++) {
      float dot = 0;
      for (int i = 0; i < 8; i++) {
        dot += q[i] * float(keys[key].at[i]);
      }
      dot = warp_sum(has_dims ? dot : 0, LANES);
      scores[key] = key < count ? dot : -INFINITY;
      new_largest = fmaxf(new_largest, scores[key]);
    }
    float correction = __expf(largest - new_largest);
    largest = new_largest;
    total *= correction;
    for (int i = 0; i < 8; i++) {
      sum[i] *= correction;
    }
#pragma unroll
    for (int key = 0; key < AT_ONCE; key++) {
      float weight = __expf(scores[key] - largest);
      total += weight;
      for (int i = 0; i < 8; i++) {
        sum[i] += weight * float(values[key].at[i]);
      }
    }
  }
};

// The grid is (batch * heads / GROUP, splits).
__global__ void __launch_bounds__(THREADS)
    decode_split(const T* q, const T* k, const T* v, float2* stats, float* sums, T* out,
                 const int* block_table, const int* seq_lens, Problem p) {
  __shared__ TeamResults<TEAMS> results;
  pdl_launch_dependents();
  pdl_wait();
  Head head(blockIdx.x * GROUP, block_table, seq_lens, p);
  int team = threadIdx.x / LANES;
  int dim = threadIdx.x % LANES * 8;
  bool has_dims = 8 * LANES == HEAD_DIM || dim < HEAD_DIM;

  LaneQuery mine[GROUP];
#pragma unroll
  for (int member = 0; member < GROUP; member++) {
    if (!has_dims) break;
    Pack<T, 8> eight = load_pack<8>(q + head.query_at(0) + member * HEAD_DIM + dim);
    for (int i = 0; i < 8; i++) {
      mine[member].q[i] = p.scale * float(eight.at[i]);
    }
  }

  // The splits take turns along the sequence, so all get the same work at any length.
  constexpr int BN = TEAMS * AT_ONCE;
  for (int start = blockIdx.y * BN; start < head.length; start += gridDim.y * BN) {
    int first = start + team * AT_ONCE;
    int count = head.length - first;
    Pack<T, 8> keys[AT_ONCE];
    Pack<T, 8> values[AT_ONCE];
    // A lane with nothing to load repeats another's load. Behind an `if`, each load
    // would wait for the one before.
#pragma unroll
    for (int key = 0; key < AT_ONCE; key++) {
      size_t at = head.key_at(min(first + key, head.length - 1)) + (has_dims ? dim : 0);
      keys[key] = load_pack<8>(k + at);
      values[key] = load_pack<8>(v + at);
    }
#pragma unroll
    for (int member = 0; member < GROUP; member++) {
      mine[member].add_keys(keys, values, count, has_dims);
    }
  }

#pragma unroll
  for (int member = 0; member < GROUP; member++) {
    if (dim == 0)
      results.stats[team][member] = {mine[member].largest, mine[member].total};
    for (int i = 0; i < 8; i++) {
      if (has_dims) results.sums[team][member][dim + i] = mine[member].sum[i];
    }
  }
  __syncthreads();
  results.store(stats, sums, out, head);
}

// A block takes one head of one sequence, and a thread one dimension.
__global__ void decode_merge(const float2* stats, const float* sums, T* out,
                             int splits) {
  size_t head = blockIdx.x;
  int dim = threadIdx.x;
  pdl_launch_dependents();
  pdl_wait();
  Partial all;
#pragma unroll 16
  for (int i = 0; i < splits; i++) {
    size_t split = head * splits + i;
    float2 its = stats[split];
    all.merge({its.x, its.y, sums[split * HEAD_DIM + dim]});
  }
  out[head * HEAD_DIM + dim] = all.output();
}
