"""Right answers to the projects that are unlike the book's."""

from tools.ranked_answers import my_int4_gemv

ADD_IN_FOURS = '''
ADD = mk.Kernel(r"""
__global__ void add(const float* a, const float* b, float* y, int size) {
  int first = blockIdx.x * blockDim.x + threadIdx.x;
  for (int i = first; i < size / 4; i += gridDim.x * blockDim.x) {
    float4 p = ((const float4*)a)[i];
    float4 q = ((const float4*)b)[i];
    ((float4*)y)[i] = make_float4(p.x + q.x, p.y + q.y, p.z + q.z, p.w + q.w);
  }
  int tail = size / 4 * 4 + first;
  if (tail < size) y[tail] = a[tail] + b[tail];
}
""", "add")


def my_add(residual, x):
    y = mk.empty(x.shape)
    ADD(min(mk.ceil_div(x.size, 1024), 1024), 256, (residual, x, y, x.size))
    return y
'''

SAMPLE_BY_ONE_THREAD = '''
from minikernels.sampling.reference import uniform

SAMPLE = mk.Kernel(r"""
__global__ void sample(const float* logits, const float* temperatures, const float* us,
                       int* tokens, int rows, int vocab) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  const float* x = logits + (size_t)row * vocab;
  int pick = 0;
  float largest = x[0];
  for (int i = 1; i < vocab; i++) {
    if (x[i] > largest) {
      largest = x[i];
      pick = i;
    }
  }
  float temperature = temperatures[row];
  if (temperature != 0) {
    float total = 0;
    for (int i = 0; i < vocab; i++) total += expf((x[i] - largest) / temperature);
    float target = us[row] * total;
    float sum = 0;
    for (int i = 0; i < vocab; i++) {
      sum += expf((x[i] - largest) / temperature);
      if (sum > target) {
        pick = i;
        break;
      }
    }
  }
  tokens[row] = pick;
}
""", "sample")


def my_sample(logits, params, history, steps):
    rows, vocab = logits.shape
    us = [uniform(p.seed, int(step)) for p, step in zip(params, mk.asnumpy(steps))]
    us = mk.asarray(us, np.float32)
    temperatures = mk.asarray([p.temperature for p in params], np.float32)
    tokens = mk.empty(rows, np.int32)
    SAMPLE(mk.ceil_div(rows, 32), 32, (logits, temperatures, us, tokens, rows, vocab))
    return tokens
'''

SAMPLE_IN_THREE_LAUNCHES = '''
from minikernels.sampling.reference import uniform

CUDA = r"""
#include "reduce.cuh"

__global__ void best(const float* logits, int* tokens, float* largests, int vocab) {
  __shared__ int lowest;
  const float* x = logits + (size_t)blockIdx.x * vocab;
  if (threadIdx.x == 0) lowest = vocab;
  float mine = -INFINITY;
  int token = vocab;
  for (int i = threadIdx.x; i < vocab; i += blockDim.x) {
    if (x[i] > mine) {
      mine = x[i];
      token = i;
    }
  }
  float largest = block_max(mine);
  if (mine == largest) atomicMin(&lowest, token);
  __syncthreads();
  if (threadIdx.x > 0) return;
  tokens[blockIdx.x] = lowest;
  largests[blockIdx.x] = largest;
}

__global__ void weigh(const float* logits, const float* temperatures,
                      const float* largests, float* sums, int vocab) {
  size_t row = blockIdx.x;
  float temperature = temperatures[row];
  if (temperature == 0) return;
  int token = blockIdx.y * 256 + threadIdx.x;
  float weight = 0;
  if (token < vocab) {
    weight = expf((logits[row * vocab + token] - largests[row]) / temperature);
  }
  weight = block_sum(weight);
  if (threadIdx.x == 0) sums[row * gridDim.y + blockIdx.y] = weight;
}

__global__ void draw(const float* logits, const float* temperatures, const float* us,
                     const float* largests, const float* sums, int* tokens, int chunks,
                     int vocab) {
  size_t row = blockIdx.x;
  float temperature = temperatures[row];
  if (temperature == 0) return;
  sums += row * chunks;
  double total = 0;
  for (int chunk = 0; chunk < chunks; chunk++) total += sums[chunk];
  double left = us[row] * total;
  int chunk = 0;
  while (chunk < chunks && sums[chunk] <= left) left -= sums[chunk++];
  for (int token = chunk * 256; token < vocab; token++) {
    left -= expf((logits[row * vocab + token] - largests[row]) / temperature);
    if (left < 0) {
      tokens[row] = token;
      return;
    }
  }
}
"""
BEST, WEIGH, DRAW = (mk.Kernel(CUDA, name) for name in ("best", "weigh", "draw"))


def my_sample(logits, params, history, steps):
    rows, vocab = logits.shape
    us = [uniform(p.seed, int(step)) for p, step in zip(params, mk.asnumpy(steps))]
    us = mk.asarray(us, np.float32)
    temperatures = mk.asarray([p.temperature for p in params], np.float32)
    chunks = mk.ceil_div(vocab, 256)
    tokens = mk.empty(rows, np.int32)
    largests = mk.empty(rows)
    sums = mk.empty((rows, chunks))
    BEST(rows, 256, (logits, tokens, largests, vocab))
    WEIGH((rows, chunks), 256, (logits, temperatures, largests, sums, vocab))
    DRAW(rows, 1, (logits, temperatures, us, largests, sums, tokens, chunks, vocab))
    return tokens
'''

PENALTIES_OVER_THE_VOCABULARY = '''
CUDA = r"""
__global__ void count(const int* history, int* counts, int vocab, int length) {
  size_t row = blockIdx.x;
  for (int pos = threadIdx.x; pos < length; pos += blockDim.x) {
    int token = history[row * length + pos];
    if (token != -1) atomicAdd(&counts[row * vocab + token], 1);
  }
}

__global__ void penalize(float* logits, const int* counts, int size, float repetition,
                         float presence, float frequency) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size || counts[i] == 0) return;
  float logit = logits[i] > 0 ? logits[i] / repetition : logits[i] * repetition;
  logits[i] = logit - presence - frequency * counts[i];
}
"""
COUNT = mk.Kernel(CUDA, "count")
PENALIZE = mk.Kernel(CUDA, "penalize")


def my_penalties(logits, history, repetition, presence, frequency):
    rows, vocab = logits.shape
    counts = mk.asarray(np.zeros((rows, vocab), np.int32))
    COUNT(rows, 128, (history, counts, vocab, history.shape[1]))
    args = (logits, counts, logits.size, repetition, presence, frequency)
    PENALIZE(mk.ceil_div(logits.size, 256), 256, args)
    return logits
'''

PENALTIES_WITH_NO_SCRATCH = '''
PENALIZE = mk.Kernel(r"""
// The thread at a token's first place counts the rest of them.
__global__ void penalize(float* logits, const int* history, int vocab, int length,
                         float repetition, float presence, float frequency) {
  logits += (size_t)blockIdx.y * vocab;
  history += (size_t)blockIdx.y * length;
  int pos = blockIdx.x * blockDim.x + threadIdx.x;
  if (pos >= length) return;
  int token = history[pos];
  if (token < 0) return;
  int count = 0;
  for (int other = 0; other < length; other++) {
    if (history[other] != token) continue;
    if (other < pos) return;
    count++;
  }
  float logit = logits[token];
  logit = logit < 0 ? logit * repetition : logit / repetition;
  logits[token] = logit - presence - frequency * count;
}
""", "penalize")


def my_penalties(logits, history, repetition, presence, frequency):
    rows, vocab = logits.shape
    length = history.shape[1]
    args = (logits, history, vocab, length, repetition, presence, frequency)
    PENALIZE((mk.ceil_div(length, 128), rows), 128, args)
    return logits
'''

GEMM_BY_OUTPUT = '''
GEMM = mk.Kernel(r"""
__global__ void gemm(const float* a, const float* b, float* c, int m, int n, int k) {
  size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  size_t row = i / n;
  size_t col = i % n;
  if (row >= m) return;
  float sum = 0;
  for (size_t step = 0; step < k; step++) {
    sum += a[row * k + step] * b[step * n + col];
  }
  c[i] = sum;
}
""", "gemm")


def my_gemm(a, b):
    (m, k), n = a.shape, b.shape[1]
    c = mk.empty((m, n))
    GEMM(mk.ceil_div(m * n, 128), 128, (a, b, c, m, n, k))
    return c
'''

LINEAR_WITH_ATOMICS = '''
CUDA = r"""
__global__ void zero(float* y, int size) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size) y[i] = 0;
}

__global__ void linear(const float* x, const float* weight, const float* bias, float* y,
                       int inputs, int outputs) {
  size_t token = blockIdx.y;
  int col = blockIdx.x * blockDim.x + threadIdx.x;
  if (col >= outputs) return;
  float sum = bias && blockIdx.z == 0 ? bias[col] : 0.0f;
  for (size_t i = blockIdx.z; i < inputs; i += gridDim.z) {
    sum += x[token * inputs + i] * weight[i * outputs + col];
  }
  atomicAdd(&y[token * outputs + col], sum);
}
"""
ZERO = mk.Kernel(CUDA, "zero")
LINEAR = mk.Kernel(CUDA, "linear")


def my_linear(x, weight, bias):
    tokens, inputs = x.shape
    outputs = weight.shape[1]
    y = mk.empty((tokens, outputs))
    ZERO(mk.ceil_div(y.size, 256), 256, (y, y.size))
    grid = (mk.ceil_div(outputs, 128), tokens, min(mk.ceil_div(inputs, 32), 64))
    LINEAR(grid, 128, (x, weight, bias, y, inputs, outputs))
    return y
'''

LINEAR_WITH_A_LAST_BLOCK = '''
LINEAR = mk.Kernel(r"""
// Each split stores its sums, and the last one to arrive adds them up.
__global__ void linear(const float* x, const float* weight, const float* bias, float* y,
                       float* partial, int* arrived, int inputs, int outputs) {
  __shared__ bool is_last;
  size_t token = blockIdx.y;
  int splits = gridDim.z;
  int col = blockIdx.x * blockDim.x + threadIdx.x;
  partial += token * splits * outputs;
  if (col < outputs) {
    float sum = 0;
    for (size_t i = blockIdx.z; i < inputs; i += splits) {
      sum += x[token * inputs + i] * weight[i * outputs + col];
    }
    partial[blockIdx.z * outputs + col] = sum;
  }
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    is_last = atomicAdd(&arrived[token * gridDim.x + blockIdx.x], 1) == splits - 1;
    __threadfence();
  }
  __syncthreads();
  if (!is_last || col >= outputs) return;
  float sum = bias ? bias[col] : 0.0f;
  for (int split = 0; split < splits; split++) sum += partial[split * outputs + col];
  y[token * outputs + col] = sum;
}
""", "linear")


def my_linear(x, weight, bias):
    tokens, inputs = x.shape
    outputs = weight.shape[1]
    blocks = mk.ceil_div(outputs, 64)
    splits = min(mk.ceil_div(inputs, 32), 16)
    y = mk.empty((tokens, outputs))
    partial = mk.empty((tokens, splits, outputs))
    arrived = mk.asarray(np.zeros((tokens, blocks), np.int32))
    args = (x, weight, bias, y, partial, arrived, inputs, outputs)
    LINEAR((blocks, tokens, splits), 64, args)
    return y
'''

TILES_ONE_AT_A_TIME = """
ROWS = 16
COLS = 512
BYTES = ROWS * COLS * 4


@pl.jit(auto_mutex=True)
def my_tiles(x, skip, out):
    narrow = pl.TileType([ROWS, COLS], pl.DT_FP16)
    wide = pl.TileType([ROWS, COLS], pl.DT_FP32)
    loaded = pl.make_tile_group(type=narrow, addrs=0, mutex_ids=[0]).current()
    total = pl.make_tile_group(type=wide, addrs=BYTES, mutex_ids=[1]).current()
    other = pl.make_tile_group(type=wide, addrs=2 * BYTES, mutex_ids=[2]).current()
    height, width = x.shape
    with pl.section_vector():
        for col in range(0, width, COLS):
            for row in range(0, height, ROWS):
                valid = [min(ROWS, height - row), min(COLS, width - col)]
                for tile in loaded, total, other:
                    pl.set_validshape(tile, valid)
                pl.load(loaded, x, [row, col])
                pl.cast(total, loaded)
                pl.load(loaded, skip, [row, col])
                pl.cast(other, loaded)
                pl.add(total, total, other)
                pl.maximum(total, total, 0)
                pl.store(out, total, [row, col])
"""

EMBED_WITH_ROWS_IN_Y = '''
CUDA = r"""
template <class T>
__device__ void copy(const int* ids, const T* table, T* y, int tokens, int width) {
  int col = blockIdx.x * blockDim.x + threadIdx.x;
  if (col >= width) return;
  for (size_t token = blockIdx.y; token < tokens; token += gridDim.y) {
    y[token * width + col] = table[(size_t)ids[token] * width + col];
  }
}

__global__ void embed(const int* ids, const float* table, float* y, int tokens,
                      int width) {
  if (width % 4 == 0) copy(ids, (const float4*)table, (float4*)y, tokens, width / 4);
  else copy(ids, table, y, tokens, width);
}
"""
EMBED = mk.Kernel(CUDA, "embed")


def my_embed(ids, table):
    tokens, width = len(ids), table.shape[1]
    y = mk.empty((tokens, width))
    threads = width if width % 4 else width // 4
    grid = (mk.ceil_div(threads, 160), min(tokens, 65535))
    EMBED(grid, 160, (ids, table, y, tokens, width))
    return y
'''

ATTENTION_IN_THREE_LAUNCHES = '''
CUDA = r"""
#include "reduce.cuh"

// A block takes one head of one token, in all three kernels.
__device__ size_t row_of(const int* block_table, int pos, int kv_heads, int page_size,
                         int max_pages) {
  size_t page = block_table[(size_t)blockIdx.x * max_pages + pos / page_size];
  int kv_head = blockIdx.y / (gridDim.y / kv_heads);
  return (page * kv_heads + kv_head) * page_size + pos % page_size;
}

__device__ size_t query() { return (size_t)blockIdx.x * gridDim.y + blockIdx.y; }

__global__ void score(const float* q, const float* k_cache, const int* block_table,
                      const int* seq_lens, float* scores, int kv_heads, int page_size,
                      int head_dim, int max_pages) {
  for (int pos = threadIdx.x; pos < seq_lens[blockIdx.x]; pos += blockDim.x) {
    size_t row = row_of(block_table, pos, kv_heads, page_size, max_pages);
    float dot = 0;
    for (int dim = 0; dim < head_dim; dim++) {
      dot += q[query() * head_dim + dim] * k_cache[row * head_dim + dim];
    }
    scores[query() * max_pages * page_size + pos] = dot / sqrtf(head_dim);
  }
}

__global__ void softmax(float* scores, const int* seq_lens, int capacity) {
  scores += query() * capacity;
  int length = seq_lens[blockIdx.x];
  float largest = -INFINITY;
  for (int pos = threadIdx.x; pos < length; pos += blockDim.x) {
    largest = fmaxf(largest, scores[pos]);
  }
  largest = block_max(largest);
  float total = 0;
  for (int pos = threadIdx.x; pos < length; pos += blockDim.x) {
    total += expf(scores[pos] - largest);
  }
  total = block_sum(total);
  for (int pos = threadIdx.x; pos < length; pos += blockDim.x) {
    scores[pos] = expf(scores[pos] - largest) / total;
  }
}

__global__ void mix(const float* weights, const float* v_cache, const int* block_table,
                    const int* seq_lens, float* y, int kv_heads, int page_size,
                    int head_dim, int max_pages) {
  weights += query() * max_pages * page_size;
  int length = seq_lens[blockIdx.x];
  float sum = 0;
  for (int pos = 0; pos < length; pos++) {
    size_t row = row_of(block_table, pos, kv_heads, page_size, max_pages);
    sum += weights[pos] * v_cache[row * head_dim + threadIdx.x];
  }
  y[query() * head_dim + threadIdx.x] = sum;
}
"""
SCORE, SOFTMAX, MIX = (mk.Kernel(CUDA, name) for name in ("score", "softmax", "mix"))


def my_attention(q, k_cache, v_cache, block_table, seq_lens):
    tokens, heads, head_dim = q.shape
    _, kv_heads, page_size, _ = k_cache.shape
    max_pages = block_table.shape[1]
    scores = mk.empty((tokens, heads, max_pages * page_size))
    y = mk.empty(q.shape)
    grid = (tokens, heads)
    sizes = (kv_heads, page_size, head_dim, max_pages)
    SCORE(grid, 128, (q, k_cache, block_table, seq_lens, scores, *sizes))
    SOFTMAX(grid, 128, (scores, seq_lens, max_pages * page_size))
    MIX(grid, head_dim, (scores, v_cache, block_table, seq_lens, y, *sizes))
    return y
'''

RMS_NORM_BY_ONE_THREAD = '''
RMS_NORM = mk.Kernel(r"""
__global__ void rms_norm(const float* x, const float* gain, float* y, int tokens,
                         int width, float epsilon) {
  size_t token = blockIdx.x * blockDim.x + threadIdx.x;
  if (token >= tokens) return;
  x += token * width;
  y += token * width;
  float squares = 0;
  for (int col = 0; col < width; col++) squares += x[col] * x[col];
  float rms = sqrtf(squares / width + epsilon);
  for (int col = 0; col < width; col++) y[col] = x[col] / rms * gain[col];
}
""", "rms_norm")


def my_rms_norm(x, gain, epsilon):
    tokens, width = x.shape
    y = mk.empty(x.shape)
    RMS_NORM(mk.ceil_div(tokens, 64), 64, (x, gain, y, tokens, width, epsilon))
    return y
'''

ROPE_WITH_A_TABLE = '''
CUDA = r"""
__global__ void angles(const int* positions, const float* frequencies, float* cosines,
                       float* sines, int pairs) {
  size_t token = blockIdx.x;
  for (int pair = threadIdx.x; pair < pairs; pair += blockDim.x) {
    float angle = positions[token] * frequencies[pair];
    cosines[token * pairs + pair] = cosf(angle);
    sines[token * pairs + pair] = sinf(angle);
  }
}

// A thread takes one element, and reads its partner too.
__global__ void turn(const float* x, const float* cosines, const float* sines, float* y,
                     int size, int heads, int pairs) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  int at = i / (heads * 2 * pairs) * pairs + i % pairs;
  float partner = i % (2 * pairs) < pairs ? -x[i + pairs] : x[i - pairs];
  y[i] = x[i] * cosines[at] + partner * sines[at];
}
"""
ANGLES = mk.Kernel(CUDA, "angles")
TURN = mk.Kernel(CUDA, "turn")


def my_rope(x, positions, frequencies):
    tokens, heads, head_dim = x.shape
    pairs = head_dim // 2
    cosines = mk.empty((tokens, pairs))
    sines = mk.empty((tokens, pairs))
    y = mk.empty(x.shape)
    ANGLES(tokens, 32, (positions, frequencies, cosines, sines, pairs))
    TURN(mk.ceil_div(x.size, 256), 256, (x, cosines, sines, y, x.size, heads, pairs))
    return y
'''

SWIGLU_WITH_ROWS_IN_Y = '''
SWIGLU = mk.Kernel(r"""
__global__ void swiglu(const float* gate_up, float* y, int first, int inner) {
  size_t token = first + blockIdx.y;
  int col = blockIdx.x * blockDim.x + threadIdx.x;
  if (col >= inner) return;
  float gate = gate_up[token * 2 * inner + col];
  float up = gate_up[token * 2 * inner + inner + col];
  float small = expf(-fabsf(gate));
  float sigmoid = (gate >= 0 ? 1.0f : small) / (1 + small);
  y[token * inner + col] = gate * sigmoid * up;
}
""", "swiglu")


def my_swiglu(gate_up):
    tokens, inner = len(gate_up), gate_up.shape[1] // 2
    y = mk.empty((tokens, inner))
    for first in range(0, tokens, 65535):
        grid = (mk.ceil_div(inner, 128), min(tokens - first, 65535))
        SWIGLU(grid, 128, (gate_up, y, first, inner))
    return y
'''

RIGHT = {
    "my_int4_gemv that sums 1024 + code": ("my_int4_gemv", my_int4_gemv.SCALE_LATE),
    "my_add in float4s, with a tail and a capped grid": ("my_add", ADD_IN_FOURS),
    "my_sample with a thread for each row": ("my_sample", SAMPLE_BY_ONE_THREAD),
    "my_sample in three launches": ("my_sample", SAMPLE_IN_THREE_LAUNCHES),
    "my_penalties with a pass over the vocabulary": (
        "my_penalties",
        PENALTIES_OVER_THE_VOCABULARY,
    ),
    "my_penalties with no scratch, and rows in grid.y": (
        "my_penalties",
        PENALTIES_WITH_NO_SCRATCH,
    ),
    "my_gemm with a thread for each output": ("my_gemm", GEMM_BY_OUTPUT),
    "my_linear split with atomics into zeros": ("my_linear", LINEAR_WITH_ATOMICS),
    "my_linear whose last block finishes": ("my_linear", LINEAR_WITH_A_LAST_BLOCK),
    "my_tiles with one tile of each kind": ("my_tiles", TILES_ONE_AT_A_TIME),
    "my_embed with rows in grid.y, and float4s": ("my_embed", EMBED_WITH_ROWS_IN_Y),
    "my_attention in three launches": ("my_attention", ATTENTION_IN_THREE_LAUNCHES),
    "my_rms_norm with a thread for each row": ("my_rms_norm", RMS_NORM_BY_ONE_THREAD),
    "my_rope with a table of angles": ("my_rope", ROPE_WITH_A_TABLE),
    "my_swiglu with rows in grid.y": ("my_swiglu", SWIGLU_WITH_ROWS_IN_Y),
}
