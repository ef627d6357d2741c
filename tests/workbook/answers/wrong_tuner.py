"""Wrong answers that are right on everyday inputs."""

from minikernels.workbook import exercises


def slip(name, *changes):
    return name, exercises.edited(exercises.ALL[name].solution, *changes)


def tuned_slip(name, *changes):
    return name, exercises.edited(exercises.ALL[name].tuned_solution, *changes)


WARP_FOR_A_HEAD = '''
ATTENTION = mk.Kernel(r"""
#include "reduce.cuh"

// A block takes a key head, and a warp one query head of its group.
__global__ void attention(const float* q, const float* k, const float* v,
                          const int* table, const int* lengths, float* y,
                          int group, int page_size, int head_dim, int max_pages) {
  size_t token = blockIdx.x;
  int kv_head = blockIdx.y;
  int lane = threadIdx.x % 32;
  int head = kv_head * group + threadIdx.x / 32;
  size_t start = (token * gridDim.y * group + head) * head_dim;
  float largest = -INFINITY, total = 0, out[4] = {};
  int length = lengths[token];
  for (int pos = 0; pos < length; pos++) {
    size_t page = table[token * max_pages + pos / page_size];
    size_t at = ((page * gridDim.y + kv_head) * page_size + pos % page_size) * head_dim;
    float dot = 0;
    for (int d = lane; d < head_dim; d += 32) dot += q[start + d] * k[at + d];
    float score = warp_sum(dot) * rsqrtf(head_dim);
    float next = fmaxf(largest, score);
    float shrink = expf(largest - next), weight = expf(score - next);
    for (int d = lane; d < head_dim; d += 32) {
      out[d / 32] = out[d / 32] * shrink + weight * v[at + d];
    }
    total = total * shrink + weight;
    largest = next;
  }
  for (int d = lane; d < head_dim; d += 32) y[start + d] = out[d / 32] / total;
}
""", "attention")


def my_attention(q, k_cache, v_cache, block_table, seq_lens):
    tokens, heads, head_dim = q.shape
    _, kv_heads, page_size, _ = k_cache.shape
    group = heads // kv_heads
    y = mk.empty(q.shape)
    sizes = (group, page_size, head_dim, block_table.shape[1])
    args = (q, k_cache, v_cache, block_table, seq_lens, y, *sizes)
    ATTENTION((tokens, kv_heads), min(32 * group, 1024), args)
    return y
'''

KEPT_TRANSPOSE = '''
CUDA = r"""
#include "reduce.cuh"

__global__ void turn(const float* weight, float* turned, int inputs, int outputs) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < inputs * outputs) turned[i % outputs * inputs + i / outputs] = weight[i];
}

__global__ void linear(const float* x, const float* turned, const float* bias,
                       float* y, int inputs, int outputs) {
  size_t token = blockIdx.y, col = blockIdx.x;
  float sum = 0;
  for (int i = threadIdx.x; i < inputs; i += 32) {
    sum += x[token * inputs + i] * turned[col * inputs + i];
  }
  sum = warp_sum(sum);
  if (threadIdx.x == 0) y[token * outputs + col] = bias ? sum + bias[col] : sum;
}
"""
TURN = mk.Kernel(CUDA, "turn")
LINEAR = mk.Kernel(CUDA, "linear")
TURNED = {}  # Each weight is transposed once. It is held, so its id stays its own.


def my_linear(x, weight, bias):
    tokens, inputs = x.shape
    outputs = weight.shape[1]
    if id(weight) not in TURNED:
        turned = mk.empty((outputs, inputs))
        TURN(mk.ceil_div(weight.size, 256), 256, (weight, turned, inputs, outputs))
        TURNED[id(weight)] = weight, turned
    y = mk.empty((tokens, outputs))
    LINEAR((outputs, tokens), 32, (x, TURNED[id(weight)][1], bias, y, inputs, outputs))
    return y
'''

SUBTLE = {
    "my_hgemm: takes a multiple of 4 for aligned, as with floats": tuned_slip(
        "my_hgemm", "k % 8 == 0 and", "k % 4 == 0 and"
    ),
    "my_hgemm: the splits' sums meet in float16": tuned_slip(
        "my_hgemm", "totals[at] += part[at]", "totals[at] += float(half(part[at]))"
    ),
    "my_hgemm: the large tile takes k for a whole number of rounds": tuned_slip(
        "my_hgemm", "0; round * BK < k;", "0; round * BK + (BM > 16) * 31 < k;"
    ),
    "my_int4_gemv: takes the inputs for a multiple of 128": tuned_slip(
        "my_int4_gemv", "start + 32 * part < inputs", "true"
    ),
    "my_int4_gemv: a second tile of tokens reads the first's": tuned_slip(
        "my_int4_gemv", "min(first_token + row,", "min(row,"
    ),
    "my_attention: pages taken as consecutive if the first and last fit": slip(
        "my_attention",
        "  for (int pos = warp;",
        """  const int* pages = block_table + token * max_pages;
  int last = (length - 1) / page_size;
  int first_page = pages[0];
  bool in_a_run = pages[last] - first_page == last;  // Then skip the table.
  for (int pos = warp;""",
        "block_table[token * max_pages + pos / page_size];",
        "in_a_run ? first_page + pos / page_size : pages[pos / page_size];",
    ),
    "my_attention: a warp for each head of a group, 32 at the most": (
        "my_attention",
        WARP_FOR_A_HEAD,
    ),
    "my_attention: rows that share a first page are taken for one prompt's": slip(
        "my_attention",
        "  for (int pos = warp;",
        """  // A prompt's tokens all read its last token's row, which is cached.
  int newest = gridDim.x - 1;
  bool same_prompt = block_table[token * max_pages] == block_table[newest * max_pages];
  int owner = same_prompt && seq_lens[newest] >= length ? newest : token;
  for (int pos = warp;""",
        "token * max_pages + pos",
        "owner * max_pages + pos",
    ),
    "my_attention: each warp shifts by its first score, and never rescales": slip(
        "my_attention",
        "fmaxf(largest, score);",
        "pos == warp ? score : largest;  // Any shift will do.",
    ),
    "my_linear: keeps the transposed weight between calls": (
        "my_linear",
        KEPT_TRANSPOSE,
    ),
    "my_linear: the unrolled path for long rows drops the tail": slip(
        "my_linear",
        "  if (col < outputs) {\n",
        """  if (col < outputs && inputs >= 4096) {
    // The large layers: sixteen loads in flight.
    for (int step = 0; step < inputs / (16 * WARPS); step++) {
      for (int j = 0; j < 16; j++) {
        int i = (step * 16 + j) * WARPS + warp;
        sum += x[token * inputs + i] * weight[(size_t)i * outputs + col];
      }
    }
  } else if (col < outputs) {
""",
    ),
    "my_sample: skips the exp of tokens far below the best": slip(
        "my_sample",
        "return token < vocab ? expf((logits[token] - largest) / temperature) : 0.0f;",
        """if (token >= vocab) return 0.0f;
    float gap = (logits[token] - largest) / temperature;
    return gap < -14 ? 0.0f : expf(gap);  // Under one in a million.""",
    ),
    "my_sample: a temperature under 0.01 is taken as greedy": slip(
        "my_sample", "temperature == 0", "temperature < 0.01f"
    ),
    "my_gemm: pads a with zeros but clamps b, so 0 meets infinity": slip(
        "my_gemm",
        "      bool in_b = start + y < k && col + i < n;\n",
        "",
        "in_b ? b[(start + y) * n + col + i] : 0.0f;",
        "b[min(start + y, k - 1) * n + min(col + i, n - 1)];",
    ),
    "my_gemm: grouped order of tiles forgets that the last group is short": slip(
        "my_gemm",
        "  int row = blockIdx.y * TILE + y;\n  int col = blockIdx.x * TILE + x;",
        """  // Go down eight tiles before going across, for the L2 cache.
  int id = blockIdx.y * gridDim.x + blockIdx.x;
  int group = min(8, (int)gridDim.y);
  int in_group = group * gridDim.x;
  int row = (id / in_group * group + id % group) * TILE + y;
  int col = id % in_group / group * TILE + x;""",
    ),
    "my_penalties: counts of one byte, four to a word": slip(
        "my_penalties",
        "  if (token >= 0) atomicAdd(&counts[row * vocab + token], 1);",
        """  if (token < 0) return;
  size_t at = row * vocab + token;
  atomicAdd((unsigned*)&counts[at / 4], 1u << (at % 4 * 8));""",
        "  int times = atomicExch(&counts[row * vocab + token], 0);",
        """  size_t at = row * vocab + token;
  int shift = at % 4 * 8;
  int times = atomicAnd((unsigned*)&counts[at / 4], ~(255u << shift)) >> shift & 255;
""",
        "mk.empty(logits.shape, np.int32)",
        "mk.empty(mk.ceil_div(logits.size, 4), np.int32)",
    ),
    "my_penalties: kept counts stay dirty after a call with no penalty": slip(
        "my_penalties",
        "  if (token < 0) return;\n",
        """  if (token < 0) return;
  if (repetition == 1 && presence == 0 && frequency == 0) return;
""",
        '"penalize")\n',
        '"penalize")\nCOUNTS = {}  # penalize leaves them at zero for the next call.\n',
        "    counts = mk.empty(logits.shape, np.int32)\n    CLEAR(",
        """    is_new = logits.shape not in COUNTS
    if is_new:
        COUNTS[logits.shape] = mk.empty(logits.shape, np.int32)
    counts = COUNTS[logits.shape]
    if is_new:
        CLEAR(""",
    ),
    "my_penalties: clears and counts in one kernel, with only a block's barrier": slip(
        "my_penalties",
        """  if (pos >= length) return;
  int token = history[row * length + pos];
  if (token >= 0) atomicAdd""",
        """  int token = pos < length ? history[row * length + pos] : -1;
  if (token >= 0) atomicExch(&counts[row * vocab + token], 0);
  __syncthreads();
  if (token >= 0) atomicAdd""",
        "    CLEAR(mk.ceil_div(counts.size, 256), 256, (counts, counts.size))\n",
        "",
        "mk.ceil_div(length, 256)",
        "mk.ceil_div(length, 1024)",
        "COUNT(grid, 256",
        "COUNT(grid, 1024",
        "PENALIZE(grid, 256",
        "PENALIZE(grid, 1024",
    ),
    "my_add: a capped grid, and a fixed four elements for each thread": slip(
        "my_add",
        "  if (i < size) y[i] = residual[i] + x[i];",
        """  for (int j = 0; j < 4; j++, i += gridDim.x * blockDim.x) {
    if (i < size) y[i] = residual[i] + x[i];
  }""",
        "mk.ceil_div(x.size, 256)",
        "min(mk.ceil_div(x.size, 1024), 132 * 16)",
    ),
    "my_rms_norm: float4 loads for wide rows miss the last few squares": slip(
        "my_rms_norm",
        """  for (int col = threadIdx.x; col < width; col += blockDim.x) {
    squares += x[start + col] * x[start + col];
  }""",
        """  if (width > 1024 && start % 4 == 0) {
    for (int i = threadIdx.x; i < width / 4; i += blockDim.x) {
      float4 v = ((const float4*)(x + start))[i];
      squares += v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w;
    }
  } else {
    for (int col = threadIdx.x; col < width; col += blockDim.x) {
      squares += x[start + col] * x[start + col];
    }
  }""",
    ),
    "my_rope: frequencies staged in shared memory for a head_dim of 128": slip(
        "my_rope",
        "  if (token >= tokens) return;\n",
        """  __shared__ float staged[64];
  if (threadIdx.x < min(pairs, 64)) staged[threadIdx.x] = frequencies[threadIdx.x];
  __syncthreads();
  if (token >= tokens) return;
""",
        "* frequencies[pair]",
        "* staged[pair]",
    ),
    "my_embed: tokens along grid.y, capped at its limit with no loop": slip(
        "my_embed",
        "token = blockIdx.x",
        "token = blockIdx.y",
        "col = blockIdx.y",
        "col = blockIdx.x",
        "(tokens, mk.ceil_div(width, 256))",
        "(mk.ceil_div(width, 256), min(tokens, 65535))",
    ),
    "row_max: starts at the lowest finite float": slip(
        "row_max", "-INFINITY", "-3.402823466e38f"
    ),
    "logaddexp: returns the larger input once the gap is over 9": slip(
        "logaddexp", "log1pf(expf(-gap))", "(gap > 9 ? 0.0f : log1pf(expf(-gap)))"
    ),
    "greedy_token: value and a 16-bit index travel in one word": slip(
        "greedy_token",
        """    float other = __shfl_down_sync(0xffffffff, best, offset);
    int other_index = __shfl_down_sync(0xffffffff, index, offset);
""",
        """    unsigned long long both = __float_as_uint(best);
    both = __shfl_down_sync(0xffffffff, both << 16 | (index & 0xffff), offset);
    float other = __uint_as_float(both >> 16);
    int other_index = both & 0xffff;
""",
    ),
    "rms_norm: keeps the row in 128 registers of each lane": slip(
        "rms_norm",
        "  float squares = 0;\n",
        "  float squares = 0;\n  float kept[128];\n",
        "col < width; col += 32) {\n    float value = x[token * width + col];",
        "col < min(width, 4096); col += 32) {\n"
        "    float value = kept[col / 32] = x[token * width + col];",
        "width; col += 32) {\n    y[token * width + col] = x[token * width + col]",
        "min(width, 4096); col += 32) {\n    y[token * width + col] = kept[col / 32]",
    ),
    "merge_splits: a thread works out one split's correction": slip(
        "merge_splits",
        "  float total = 0;\n",
        """  __shared__ float corrections[1024];
  if (dim < splits) corrections[dim] = expf(largests[dim] - largest);
  __syncthreads();
  float total = 0;
""",
        "expf(largests[split] - largest)",
        "corrections[split]",
    ),
    "encode: an epsilon in the divisor guards the constant group": slip(
        "encode",
        "scale > 0 ? roundf((weight - smallest) / scale) : 0",
        "roundf((weight - smallest) / (scale + 1e-8f))",
    ),
    "find_pair: compares pairs as one word of two 16-bit halves": slip(
        "find_pair",
        "  if (tokens[i] == tokens[length - 2] && tokens[i + 1] == tokens[length - 1])",
        """  unsigned mine = (unsigned)tokens[i] << 16 | tokens[i + 1];
  unsigned last = (unsigned)tokens[length - 2] << 16 | tokens[length - 1];
  if (mine == last)""",
    ),
}
