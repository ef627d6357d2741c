"""Wrong answers that a learner might write, each right on everyday inputs."""

from minikernels.workbook import exercises


def slip(name, *changes):
    """An exercise's name, and its solution with each old piece replaced by its new."""
    return name, exercises.edited(exercises.ALL[name].solution, *changes)


BYTE_COUNTS = '''
CUDA = r"""
// A count is a byte, four to a word, so that there is less to clear.
__global__ void clear(unsigned* counts, int size) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size) counts[i] = 0;
}

__global__ void count(const int* history, unsigned* counts, int words, int length) {
  size_t row = blockIdx.y;
  int pos = blockIdx.x * blockDim.x + threadIdx.x;
  if (pos >= length) return;
  int token = history[row * length + pos];
  if (token >= 0) atomicAdd(&counts[row * words + token / 4], 1u << (token % 4 * 8));
}

__global__ void penalize(float* logits, const int* history, unsigned* counts, int vocab,
                         int words, int length, float repetition, float presence,
                         float frequency) {
  size_t row = blockIdx.y;
  int pos = blockIdx.x * blockDim.x + threadIdx.x;
  if (pos >= length) return;
  int token = history[row * length + pos];
  if (token < 0) return;
  int shift = token % 4 * 8;
  unsigned word = atomicAnd(&counts[row * words + token / 4], ~(255u << shift));
  int times = (word >> shift) & 255;
  if (times == 0) return;
  float logit = logits[row * vocab + token];
  logit = logit < 0 ? logit * repetition : logit / repetition;
  logits[row * vocab + token] = logit - presence - frequency * times;
}
"""
CLEAR = mk.Kernel(CUDA, "clear")
COUNT = mk.Kernel(CUDA, "count")
PENALIZE = mk.Kernel(CUDA, "penalize")


def my_penalties(logits, history, repetition, presence, frequency):
    rows, vocab = logits.shape
    length = history.shape[1]
    words = mk.ceil_div(vocab, 4)
    counts = mk.empty((rows, words), np.uint32)
    CLEAR(mk.ceil_div(counts.size, 256), 256, (counts, counts.size))
    grid = (mk.ceil_div(length, 256), rows)
    COUNT(grid, 256, (history, counts, words, length))
    penalties = (repetition, presence, frequency)
    PENALIZE(grid, 256, (logits, history, counts, vocab, words, length, *penalties))
    return logits
'''

SHARED_BITMAP = '''
PENALIZE = mk.Kernel(r"""
constexpr int WORDS = 4096;  // A bit for each token: enough for Llama 3.

// A block takes a row.
__global__ void penalize(float* logits, const int* history, int vocab, int length,
                         float repetition, float presence, float frequency) {
  __shared__ unsigned seen[WORDS];
  logits += (size_t)blockIdx.x * vocab;
  history += (size_t)blockIdx.x * length;
  for (int i = threadIdx.x; i < WORDS; i += blockDim.x) seen[i] = 0;
  __syncthreads();
  for (int pos = threadIdx.x; pos < length; pos += blockDim.x) {
    int token = history[pos];
    if (token < 0) continue;
    unsigned bit = 1u << (token % 32);
    if (atomicOr(&seen[token / 32], bit) & bit) continue;
    float logit = logits[token];
    logits[token] = (logit < 0 ? logit * repetition : logit / repetition) - presence;
  }
  __syncthreads();
  for (int pos = threadIdx.x; pos < length; pos += blockDim.x) {
    if (history[pos] >= 0) atomicAdd(&logits[history[pos]], -frequency);
  }
}
""", "penalize")


def my_penalties(logits, history, repetition, presence, frequency):
    rows, vocab = logits.shape
    sizes = (vocab, history.shape[1])
    PENALIZE(rows, 1024, (logits, history, *sizes, repetition, presence, frequency))
    return logits
'''

THREAD_FOR_EACH_FOUR = '''
CUDA = r"""
// A block takes a token, and a thread four of its columns.
__global__ void wide(const int* ids, const float4* table, float4* y, int fours) {
  size_t token = blockIdx.x;
  size_t id = ids[token];
  y[token * fours + threadIdx.x] = table[id * fours + threadIdx.x];
}

__global__ void narrow(const int* ids, const float* table, float* y, int width) {
  size_t token = blockIdx.x;
  size_t id = ids[token];
  for (int col = threadIdx.x; col < width; col += blockDim.x) {
    y[token * width + col] = table[id * width + col];
  }
}
"""
WIDE = mk.Kernel(CUDA, "wide")
NARROW = mk.Kernel(CUDA, "narrow")


def my_embed(ids, table):
    width = table.shape[1]
    y = mk.empty((len(ids), width))
    if width % 4 == 0:
        WIDE(len(ids), min(width // 4, 1024), (ids, table, y, width // 4))
    else:
        NARROW(len(ids), 256, (ids, table, y, width))
    return y
'''

WARP_FOR_EACH_MEMBER = '''
ATTENTION = mk.Kernel(r"""
#include "reduce.cuh"

// A block takes a key head of one token, and a warp one of the query heads that use it.
__global__ void attention(const float* q, const float* k_cache, const float* v_cache,
                          const int* block_table, const int* seq_lens, float* y,
                          int group, int page_size, int head_dim, int max_pages) {
  int token = blockIdx.x;
  int kv_head = blockIdx.y;
  int kv_heads = gridDim.y;
  int lane = threadIdx.x % 32;
  int member = threadIdx.x / 32;
  if (member >= group) return;
  size_t start = ((size_t)(token * kv_heads + kv_head) * group + member) * head_dim;

  float query[4];
  for (int dim = lane; dim < head_dim; dim += 32) query[dim / 32] = q[start + dim];
  float largest = -INFINITY;
  float total = 0;
  float out[4] = {};
  int length = seq_lens[token];
  for (int pos = 0; pos < length; pos++) {
    size_t page = block_table[token * max_pages + pos / page_size];
    size_t at = ((page * kv_heads + kv_head) * page_size + pos % page_size) * head_dim;
    float dot = 0;
    for (int dim = lane; dim < head_dim; dim += 32) {
      dot += query[dim / 32] * k_cache[at + dim];
    }
    float score = warp_sum(dot) * rsqrtf(head_dim);
    float new_largest = fmaxf(largest, score);
    float shrink = expf(largest - new_largest);
    float weight = expf(score - new_largest);
    for (int dim = lane; dim < head_dim; dim += 32) {
      out[dim / 32] = out[dim / 32] * shrink + weight * v_cache[at + dim];
    }
    total = total * shrink + weight;
    largest = new_largest;
  }
  for (int dim = lane; dim < head_dim; dim += 32) {
    y[start + dim] = out[dim / 32] / total;
  }
}
""", "attention")


def my_attention(q, k_cache, v_cache, block_table, seq_lens):
    tokens, heads, head_dim = q.shape
    _, kv_heads, page_size, _ = k_cache.shape
    y = mk.empty(q.shape)
    sizes = (heads // kv_heads, page_size, head_dim, block_table.shape[1])
    args = (q, k_cache, v_cache, block_table, seq_lens, y, *sizes)
    ATTENTION((tokens, kv_heads), 256, args)
    return y
'''

EARLY_TICKET = '''
RMS_NORM = mk.Kernel(r"""
#include "reduce.cuh"

// A block sums 1,024 columns of a token, and the last one to arrive scales the row.
__global__ void rms_norm(const float* x, const float* gain, float* y, float* totals,
                         int* arrived, int width, float epsilon) {
  __shared__ bool is_last;
  __shared__ float total;
  int token = blockIdx.x;
  size_t start = (size_t)token * width;
  if (threadIdx.x == 0) is_last = atomicAdd(&arrived[token], 1) == gridDim.y - 1;

  int end = min(width, (int)(blockIdx.y + 1) * 1024);
  float squares = 0;
  for (int col = blockIdx.y * 1024 + threadIdx.x; col < end; col += blockDim.x) {
    squares += x[start + col] * x[start + col];
  }
  squares = block_sum(squares);
  if (threadIdx.x == 0) total = atomicAdd(&totals[token], squares) + squares;
  __syncthreads();
  if (!is_last) return;

  float scale = rsqrtf(total / width + epsilon);
  for (int col = threadIdx.x; col < width; col += blockDim.x) {
    y[start + col] = x[start + col] * scale * gain[col];
  }
}
""", "rms_norm")


def my_rms_norm(x, gain, epsilon):
    tokens, width = x.shape
    y = mk.empty(x.shape)
    totals = mk.asarray(np.zeros(tokens, np.float32))
    arrived = mk.asarray(np.zeros(tokens, np.int32))
    grid = (tokens, mk.ceil_div(width, 1024))
    RMS_NORM(grid, 256, (x, gain, y, totals, arrived, width, epsilon))
    return y
'''

ROWS_OF_HEADS = '''
ROPE = mk.Kernel(r"""
// A row of blocks takes one head of one token, and a thread one of its pairs.
__global__ void rope(const float* x, const int* positions, const float* frequencies,
                     float* y, int heads, int pairs) {
  int pair = blockIdx.x * blockDim.x + threadIdx.x;
  if (pair >= pairs) return;
  size_t at = (size_t)blockIdx.y * 2 * pairs + pair;
  float first = x[at];
  float second = x[at + pairs];
  float angle = positions[blockIdx.y / heads] * frequencies[pair];
  y[at] = first * cosf(angle) - second * sinf(angle);
  y[at + pairs] = second * cosf(angle) + first * sinf(angle);
}
""", "rope")


def my_rope(x, positions, frequencies):
    tokens, heads, head_dim = x.shape
    y = mk.empty(x.shape)
    grid = (mk.ceil_div(head_dim // 2, 32), tokens * heads)
    ROPE(grid, 32, (x, positions, frequencies, y, heads, head_dim // 2))
    return y
'''

FOURS_OF_THE_WHOLE_ROW = '''
CUDA = r"""
__device__ float gated(float gate, float up) { return gate / (1 + expf(-gate)) * up; }

__global__ void wide(const float4* gate_up, float4* y, int fours) {
  size_t token = blockIdx.x;
  int col = blockIdx.y * blockDim.x + threadIdx.x;
  if (col >= fours) return;
  float4 g = gate_up[token * 2 * fours + col];
  float4 u = gate_up[token * 2 * fours + fours + col];
  y[token * fours + col] =
      make_float4(gated(g.x, u.x), gated(g.y, u.y), gated(g.z, u.z), gated(g.w, u.w));
}

__global__ void narrow(const float* gate_up, float* y, int inner) {
  size_t token = blockIdx.x;
  int col = blockIdx.y * blockDim.x + threadIdx.x;
  if (col >= inner) return;
  const float* row = &gate_up[token * 2 * inner];
  y[token * inner + col] = gated(row[col], row[inner + col]);
}
"""
WIDE = mk.Kernel(CUDA, "wide")
NARROW = mk.Kernel(CUDA, "narrow")


def my_swiglu(gate_up):
    tokens, width = gate_up.shape
    inner = width // 2
    y = mk.empty((tokens, inner))
    if width % 4 == 0:
        WIDE((tokens, mk.ceil_div(inner, 512)), 128, (gate_up, y, inner // 4))
    else:
        NARROW((tokens, mk.ceil_div(inner, 256)), 256, (gate_up, y, inner))
    return y
'''

SUBTLE = {
    "my_add caps its grid at 4,096 blocks, and has no loop": slip(
        "my_add",
        "mk.ceil_div(x.size, 256)",
        "min(mk.ceil_div(x.size, 256), 4096)",
    ),
    "my_add keeps one result for each shape, and writes over it": slip(
        "my_add",
        "def my_add(residual, x):\n    y = mk.empty(x.shape)",
        "RESULTS = {}  # Allocating is slow.\n\n\n"
        "def my_add(residual, x):\n"
        "    if x.shape not in RESULTS:\n"
        "        RESULTS[x.shape] = mk.empty(x.shape)\n"
        "    y = RESULTS[x.shape]",
    ),
    "my_sample takes a tiny temperature for 0": slip(
        "my_sample",
        "if (temperature == 0)",
        "if (temperature < 1e-4f)",
    ),
    "my_sample takes a seed of 0 for no seed": slip(
        "my_sample",
        "uniform(each.seed, int(step))",
        "uniform(each.seed or 1234, int(step))",
    ),
    "my_penalties counts in bytes": ("my_penalties", BYTE_COUNTS),
    "my_penalties has bits for 131,072 tokens": ("my_penalties", SHARED_BITMAP),
    "my_penalties skips its work when the penalties are rewards": slip(
        "my_penalties",
        "    rows, vocab = logits.shape\n",
        "    if not (repetition > 1 or presence > 0 or frequency > 0):\n"
        "        return logits  # All three are off.\n"
        "    rows, vocab = logits.shape\n",
    ),
    "my_gemm drops the guards of whole tiles, and forgets k": slip(
        "my_gemm",
        "  float sums[EACH][EACH] = {};",
        "  bool is_whole = m % TILE == 0 && n % TILE == 0;\n"
        "  float sums[EACH][EACH] = {};",
        "row + i < m && start + x < k;",
        "is_whole || (row + i < m && start + x < k);",
        "start + y < k && col + i < n;",
        "is_whole || (start + y < k && col + i < n);",
    ),
    "my_gemm orders its blocks in bands of 8, and the last band may be short": slip(
        "my_gemm",
        "  int row = blockIdx.y * TILE + y;\n  int col = blockIdx.x * TILE + x;",
        "  int band = min(8, (int)gridDim.y);\n"
        "  int block = blockIdx.y * gridDim.x + blockIdx.x;\n"
        "  int in_band = block % (band * gridDim.x);\n"
        "  int first = block / (band * gridDim.x) * band;\n"
        "  int row = (first + in_band % band) * TILE + y;\n"
        "  int col = in_band / band * TILE + x;",
    ),
    "my_linear has the first split set what the others add to": slip(
        "my_linear",
        "for (int i = warp; i < inputs; i += WARPS) {",
        "int end = min(inputs, (int)(blockIdx.z + 1) * 256);\n"
        "    for (int i = blockIdx.z * 256 + warp; i < end; i += WARPS) {",
        "  y[token * outputs + col] = bias ? sum + bias[col] : sum;",
        "  float* out = &y[token * outputs + col];\n"
        "  if (blockIdx.z == 0) atomicExch(out, bias ? sum + bias[col] : sum);\n"
        "  else atomicAdd(out, sum);",
        "32), tokens)",
        "32), tokens, mk.ceil_div(inputs, 256))",
    ),
    "my_linear splits long sums, and loses the remainder": slip(
        "my_linear",
        "for (int i = warp; i < inputs; i += WARPS) {",
        "int share = inputs / gridDim.z;\n"
        "    int first = blockIdx.z * share;\n"
        "    for (int i = first + warp; i < first + share; i += WARPS) {",
        "  y[token * outputs + col] = bias ? sum + bias[col] : sum;",
        "  if (bias && blockIdx.z == 0) sum += bias[col];\n"
        "  atomicAdd(&y[token * outputs + col], sum);",
        "mk.empty((tokens, outputs))",
        "mk.asarray(np.zeros((tokens, outputs), np.float32))",
        "32), tokens)",
        "32), tokens, mk.ceil_div(inputs, 2048))",
    ),
    "my_tiles shrinks its tiles at an edge, and never restores them": slip(
        "my_tiles",
        "                for tile in x_tile, skip_tile, total, scratch:\n"
        "                    pl.set_validshape(tile, valid)",
        "                if valid != [ROWS, COLS]:\n"
        "                    for tile in x_tile, skip_tile, total, scratch:\n"
        "                        pl.set_validshape(tile, valid)",
    ),
    "my_embed copies at most 1,024 float4s of a row": (
        "my_embed",
        THREAD_FOR_EACH_FOUR,
    ),
    "my_attention finds a page's row with a mask": slip(
        "my_attention",
        "+ pos % page_size;",
        "+ (pos & (page_size - 1));",
    ),
    "my_attention has warps for 8 query heads of a group": (
        "my_attention",
        WARP_FOR_EACH_MEMBER,
    ),
    "my_attention lets a warp with no key offer a maximum of 0": slip(
        "my_attention",
        "  float shrink = expf(largest - block_max(largest));",
        "  if (warp >= length) largest = 0;  // Keep infinities out of the sums.\n"
        "  float shrink = expf(largest - block_max(largest));",
    ),
    "my_rms_norm writes epsilon into its source with six decimals": slip(
        "my_rms_norm",
        'RMS_NORM = mk.Kernel(r"""',
        'import functools\n\nCUDA = r"""',
        "int width,\n                         float epsilon)",
        "int width)",
        "width + epsilon",
        "width + EPSILON",
        '""", "rms_norm")',
        '"""\n\n\n'
        "@functools.cache\n"
        "def kernel(epsilon):\n"
        '    return mk.Kernel(CUDA.replace("EPSILON", f"{epsilon:f}f"), "rms_norm")',
        "RMS_NORM(tokens, 256, (x, gain, y, width, epsilon))",
        "kernel(epsilon)(tokens, 256, (x, gain, y, width))",
    ),
    "my_rms_norm takes the last block to start for the last to finish": (
        "my_rms_norm",
        EARLY_TICKET,
    ),
    "my_rope has a row of blocks for every head of every token": (
        "my_rope",
        ROWS_OF_HEADS,
    ),
    "my_rope wraps its angle with six digits of pi": slip(
        "my_rope",
        "positions[token] * frequencies[pair];",
        "fmodf(positions[token] * frequencies[pair], 2 * 3.14159f);",
    ),
    "my_swiglu takes float4s if the whole row divides by 4": (
        "my_swiglu",
        FOURS_OF_THE_WHOLE_ROW,
    ),
    "row_max starts from the lowest finite float": slip(
        "row_max",
        "-INFINITY",
        "-FLT_MAX",
    ),
    "throw_dart sums whole numbers in a float": slip(
        "throw_dart",
        "int prefix_sum",
        "float prefix_sum",
    ),
    "long_history claims a token with its position, which may be 0": slip(
        "long_history",
        "atomicExch(&claimed[token], 1)",
        "atomicExch(&claimed[token], position)",
    ),
    "mark_seen assumes that a chunk starts on a word": slip(
        "mark_seen",
        "atomicOr(&seen[token / 32], 1u << (token % 32));",
        "int local = token - first;\n"
        "    atomicOr(&seen[first / 32 + local / 32], 1u << (local % 32));",
    ),
    "confidence counts tied winners once": slip(
        "confidence",
        "float total = 0;",
        "float total = 1;  // The winner's own weight.",
        "total += expf(scores[row * 10 + i] - largest);",
        "float score = scores[row * 10 + i];\n"
        "    if (score < largest) total += expf(score - largest);",
    ),
    "merge_splits needs a thread for each split": slip(
        "merge_splits",
        "  float total = 0;",
        "  __shared__ float corrections[1024];\n"
        "  if (dim < splits) corrections[dim] = expf(largests[dim] - largest);\n"
        "  __syncthreads();\n"
        "  float total = 0;",
        "correction = expf(largests[split] - largest);",
        "correction = corrections[split];",
    ),
    "encode takes a group of tiny weights for a constant one": slip(
        "encode",
        "scale > 0 ?",
        "scale > 1e-6f ?",
    ),
    "find_pair packs a pair of ids into 32 bits": slip(
        "find_pair",
        "  if (tokens[i] == tokens[length - 2]"
        " && tokens[i + 1] == tokens[length - 1]) {",
        "  unsigned last = (unsigned)tokens[length - 2] << 16 | tokens[length - 1];\n"
        "  if (((unsigned)tokens[i] << 16 | tokens[i + 1]) == last) {",
    ),
    "residual adds an epsilon to its total": slip(
        "residual",
        "0) / total;",
        "0) / (total + 1e-6f);",
    ),
}
