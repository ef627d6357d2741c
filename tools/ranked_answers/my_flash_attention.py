"""Right answers to `my_flash_attention`, from slow to fast."""

from minikernels.workbook import exercises
from minikernels.workbook.exercises import edited

PROJECT = exercises.PROJECTS["my_flash_attention"]
PLAIN = PROJECT.solution
TUNED = PROJECT.tuned_solution or ""

THREAD_A_QUERY = '''
SOURCE = r"""
#include <cuda_fp16.h>
#include "pack.cuh"

__global__ void online(const half* q, const half* k, const half* v, half* out,
                       int queries, int keys, int kv_heads) {
  int head = blockIdx.y;
  int kv_head = head / (gridDim.y / kv_heads);
  int query = blockIdx.x * blockDim.x + threadIdx.x;
  bool has_query = query < queries;
  int at = (query * gridDim.y + head) * DIM;
  float mine[DIM];
  float sum[DIM] = {};
  if (has_query) {
    for (int dim = 0; dim < DIM; dim++) mine[dim] = float(q[at + dim]);
  }
  float largest = -INFINITY;
  float total = 0;
  auto add_key = [&](auto* key, auto* value) {
    float score = 0;
#pragma unroll
    for (int dim = 0; dim < DIM; dim++) score += mine[dim] * float(key[dim]);
    score *= rsqrtf(DIM);
    float new_largest = fmaxf(largest, score);
    float correction = expf(largest - new_largest);
    float weight = expf(score - new_largest);
    largest = new_largest;
    total = total * correction + weight;
#pragma unroll
    for (int dim = 0; dim < DIM; dim++) {
      sum[dim] = sum[dim] * correction + weight * float(value[dim]);
    }
  };
  int visible = has_query ? keys - queries + query + 1 : 0;
  for (int pos = 0; pos < visible; pos++) {
    int row = (pos * kv_heads + kv_head) * DIM;
    add_key(k + row, v + row);
  }
  if (!has_query) return;
  for (int dim = 0; dim < DIM; dim++) out[at + dim] = half(sum[dim] / total);
}
"""
ONLINE = {dim: mk.Kernel(SOURCE, "online", {"DIM": dim}) for dim in (64, 128)}

def my_flash_attention(q, k, v):
    queries, heads, head_dim = q.shape
    out = mk.empty(q.shape, np.float16)
    args = (q, k, v, out, queries, *k.shape[:2])
    ONLINE[head_dim]((mk.ceil_div(queries, 64), heads), 64, args)
    return out
'''

# Chapter 13's rung 3, in this project's layout.
TILES = edited(
    THREAD_A_QUERY,
    """  for (int pos = 0; pos < visible; pos++) {
    int row = (pos * kv_heads + kv_head) * DIM;
    add_key(k + row, v + row);
  }
""",
    """  __shared__ __align__(16) float k_tile[32][DIM];
  __shared__ __align__(16) float v_tile[32][DIM];
  int end = min(keys, keys - queries + int(blockIdx.x + 1) * 64);
  for (int start = 0; start < end; start += 32) {
    for (int i = threadIdx.x; i < min(32, end - start) * DIM; i += blockDim.x) {
      int from = ((start + i / DIM) * kv_heads + kv_head) * DIM + i % DIM;
      k_tile[i / DIM][i % DIM] = float(k[from]);
      v_tile[i / DIM][i % DIM] = float(v[from]);
    }
    __syncthreads();
    for (int row = 0; row < min(32, visible - start); row++) {
      add_key(k_tile[row], v_tile[row]);
    }
    __syncthreads();
  }
""",
)

TILES_AND_PACKS = edited(
    TILES,
    "for (int dim = 0; dim < DIM; dim++) mine[dim] = float(q[at + dim]);",
    """for (int dim = 0; dim < DIM; dim += 8) {
      Pack<half, 8> pack = load_pack<8>(q + at + dim);
      for (int i = 0; i < 8; i++) mine[dim + i] = float(pack.at[i]);
    }""",
    "for (int dim = 0; dim < DIM; dim++) out[at + dim] = half(sum[dim] / total);",
    """for (int dim = 0; dim < DIM; dim += 8) {
    Pack<half, 8> pack;
    for (int i = 0; i < 8; i++) pack.at[i] = half(sum[dim + i] / total);
    store_pack(out + at + dim, pack);
  }""",
)

STORED_SCORES = '''
SOURCE = r"""
#include <cuda_fp16.h>
#include "reduce.cuh"

// The grid is (queries, heads) in both kernels.
__global__ void weigh(const half* q, const half* k, float* weights, int keys,
                      int kv_heads, int head_dim) {
  int row = blockIdx.x * gridDim.y + blockIdx.y;
  int kv_head = blockIdx.y / (gridDim.y / kv_heads);
  int visible = keys - gridDim.x + blockIdx.x + 1;
  weights += size_t(row) * keys;
  float largest = -INFINITY;
  for (int pos = threadIdx.x; pos < visible; pos += blockDim.x) {
    const half* key = k + (pos * kv_heads + kv_head) * head_dim;
    float dot = 0;
    for (int dim = 0; dim < head_dim; dim++) {
      dot += float(q[row * head_dim + dim]) * float(key[dim]);
    }
    weights[pos] = dot * rsqrtf(head_dim);
    largest = fmaxf(largest, weights[pos]);
  }
  largest = block_max(largest);
  for (int pos = threadIdx.x; pos < visible; pos += blockDim.x) {
    weights[pos] = expf(weights[pos] - largest);
  }
}

__global__ void mix(const float* weights, const half* v, half* out, int keys,
                    int kv_heads) {
  int row = blockIdx.x * gridDim.y + blockIdx.y;
  int kv_head = blockIdx.y / (gridDim.y / kv_heads);
  int visible = keys - gridDim.x + blockIdx.x + 1;
  float total = 0;
  float sum = 0;
  for (int pos = 0; pos < visible; pos++) {
    float weight = weights[size_t(row) * keys + pos];
    total += weight;
    sum += weight * float(v[(pos * kv_heads + kv_head) * blockDim.x + threadIdx.x]);
  }
  out[row * blockDim.x + threadIdx.x] = half(sum / total);
}
"""
WEIGH = mk.Kernel(SOURCE, "weigh")
MIX = mk.Kernel(SOURCE, "mix")

def my_flash_attention(q, k, v):
    queries, heads, head_dim = q.shape
    keys, kv_heads, _ = k.shape
    weights = mk.empty((queries, heads, keys))
    out = mk.empty(q.shape, np.float16)
    WEIGH((queries, heads), 64, (q, k, weights, keys, kv_heads, head_dim))
    MIX((queries, heads), head_dim, (weights, v, out, keys, kv_heads))
    return out
'''

WARP_A_QUERY = '''
ONLINE = mk.Kernel(r"""
#include <cuda_fp16.h>
#include "reduce.cuh"

__global__ void online(const half2* q, const half2* k, const half2* v, half2* out,
                       int queries, int keys, int kv_heads, int pairs) {
  int query = blockIdx.x * 4 + threadIdx.x / 32;
  if (query >= queries) return;
  int lane = threadIdx.x % 32;
  int kv_head = blockIdx.y / (gridDim.y / kv_heads);
  int at = (query * gridDim.y + blockIdx.y) * pairs + lane;
  float2 mine[2] = {};
  float2 sum[2] = {};
  for (int i = 0; i < 2; i++) {
    if (32 * i < pairs) mine[i] = __half22float2(q[at + 32 * i]);
  }
  float largest = -INFINITY;
  float total = 0;
  for (int pos = 0; pos <= keys - queries + query; pos++) {
    int row = (pos * kv_heads + kv_head) * pairs + lane;
    float dot = 0;
    for (int i = 0; i < 2 && 32 * i < pairs; i++) {
      float2 key = __half22float2(k[row + 32 * i]);
      dot += mine[i].x * key.x + mine[i].y * key.y;
    }
    float score = warp_sum(dot) * rsqrtf(2 * pairs);
    float new_largest = fmaxf(largest, score);
    float correction = __expf(largest - new_largest);
    float weight = __expf(score - new_largest);
    largest = new_largest;
    total = total * correction + weight;
    for (int i = 0; i < 2 && 32 * i < pairs; i++) {
      float2 value = __half22float2(v[row + 32 * i]);
      sum[i].x = sum[i].x * correction + weight * value.x;
      sum[i].y = sum[i].y * correction + weight * value.y;
    }
  }
  for (int i = 0; i < 2 && 32 * i < pairs; i++) {
    out[at + 32 * i] = __floats2half2_rn(sum[i].x / total, sum[i].y / total);
  }
}
""", "online")

def my_flash_attention(q, k, v):
    queries, heads, head_dim = q.shape
    out = mk.empty(q.shape, np.float16)
    args = (q, k, v, out, queries, *k.shape[:2], head_dim // 2)
    ONLINE((mk.ceil_div(queries, 4), heads), 128, args)
    return out
'''

# The tiles come by plain loads, as in rung 4.
WAITS_FOR_TILES = edited(
    TUNED,
    "__pipeline_memcpy_async(&pieces[row][piece], from, 16);",
    "pieces[row][piece] = *(const uint4*)from;",
)

ANSWERS = {
    "a thread for each query": THREAD_A_QUERY,
    "stored scores": STORED_SCORES,
    "a warp for each query": WARP_A_QUERY,
    "tiles, and a thread for each query": TILES_AND_PACKS,
    "64 queries in a block": edited(PLAIN, "teams = 16", "teams = 64"),
    "plain": PLAIN,
    "tensor cores, tiles of 16 keys": edited(TUNED, "BN = 64;", "BN = 16;"),
    "tensor cores, no padding": edited(TUNED, "PIECES + 1]", "PIECES]"),
    "tensor cores, waiting for tiles": WAITS_FOR_TILES,
    "tuned": TUNED,
}
