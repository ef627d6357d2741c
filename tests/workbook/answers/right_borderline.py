"""Right answers, unlike the book's, that a strict judge might fail by mistake."""

from minikernels.workbook import exercises

ATTENTION_IN_DOUBLE = '''
ATTENTION = mk.Kernel(r"""
// A thread takes a head of a token, and goes over its keys twice.
__global__ void attention(const float* q, const float* k, const float* v,
                          const int* table, const int* lengths, float* y, int tokens,
                          int heads, int kv_heads, int page_size, int head_dim,
                          int max_pages) {
  size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  size_t token = i / heads;
  if (token >= tokens) return;
  int kv_head = i % heads / (heads / kv_heads);
  auto place = [&](int pos) {
    size_t page = table[token * max_pages + pos / page_size];
    return ((page * kv_heads + kv_head) * page_size + pos % page_size) * head_dim;
  };
  auto score = [&](size_t at) {
    double dot = 0;
    for (int d = 0; d < head_dim; d++) dot += (double)q[i * head_dim + d] * k[at + d];
    return dot / sqrt((double)head_dim);
  };
  int length = lengths[token];
  double largest = -INFINITY, total = 0, out[128] = {};
  for (int pos = 0; pos < length; pos++) largest = fmax(largest, score(place(pos)));
  for (int pos = 0; pos < length; pos++) {
    size_t at = place(pos);
    double weight = exp(score(at) - largest);
    total += weight;
    for (int d = 0; d < head_dim; d++) out[d] += weight * v[at + d];
  }
  for (int d = 0; d < head_dim; d++) y[i * head_dim + d] = out[d] / total;
}
""", "attention")


def my_attention(q, k_cache, v_cache, block_table, seq_lens):
    tokens, heads, head_dim = q.shape
    _, kv_heads, page_size, _ = k_cache.shape
    y = mk.empty(q.shape)
    sizes = (tokens, heads, kv_heads, page_size, head_dim, block_table.shape[1])
    args = (q, k_cache, v_cache, block_table, seq_lens, y, *sizes)
    ATTENTION(mk.ceil_div(tokens * heads, 64), 64, args)
    return y
'''

ATTENTION_BACKWARDS = '''
ATTENTION = mk.Kernel(r"""
// A thread takes one output, and works out every score itself, newest key first.
__global__ void attention(const float* q, const float* k, const float* v,
                          const int* table, const int* lengths, float* y, int heads,
                          int kv_heads, int page_size, int max_pages) {
  int head_dim = blockDim.x;
  size_t token = blockIdx.x / heads;
  int kv_head = blockIdx.x % heads / (heads / kv_heads);
  size_t start = (size_t)blockIdx.x * head_dim;
  float largest = -INFINITY, total = 0, sum = 0;
  for (int pos = lengths[token] - 1; pos >= 0; pos--) {
    size_t page = table[token * max_pages + pos / page_size];
    size_t at = ((page * kv_heads + kv_head) * page_size + pos % page_size) * head_dim;
    float dot = 0;
    for (int d = 0; d < head_dim; d++) dot += q[start + d] * k[at + d];
    float score = dot * rsqrtf(head_dim);
    if (score == -INFINITY) continue;
    if (score > largest) {
      float shrink = __expf(largest - score);
      total *= shrink;
      sum *= shrink;
      largest = score;
    }
    float weight = __expf(score - largest);
    total += weight;
    sum += weight * v[at + threadIdx.x];
  }
  y[start + threadIdx.x] = __fdividef(sum, total);
}
""", "attention")


def my_attention(q, k_cache, v_cache, block_table, seq_lens):
    tokens, heads, head_dim = q.shape
    _, kv_heads, page_size, _ = k_cache.shape
    y = mk.empty(q.shape)
    sizes = (heads, kv_heads, page_size, block_table.shape[1])
    args = (q, k_cache, v_cache, block_table, seq_lens, y, *sizes)
    ATTENTION(tokens * heads, head_dim, args)
    return y
'''

LINEAR_WITH_ATOMICS = '''
CUDA = r"""
__global__ void start(const float* bias, float* y, int size, int outputs) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size) y[i] = bias ? bias[i % outputs] : 0.0f;
}

__global__ void add_share(const float* x, const float* weight, float* y, int size,
                          int inputs, int outputs, int share) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  size_t token = i / outputs, col = i % outputs;
  int first = blockIdx.y * share;
  float sum = 0;
  for (size_t j = first; j < min(first + share, inputs); j++) {
    sum = fmaf(x[token * inputs + j], weight[j * outputs + col], sum);
  }
  atomicAdd(&y[i], sum);
}
"""
START = mk.Kernel(CUDA, "start")
ADD_SHARE = mk.Kernel(CUDA, "add_share")


def my_linear(x, weight, bias):
    tokens, inputs = x.shape
    outputs = weight.shape[1]
    y = mk.empty((tokens, outputs))
    blocks = mk.ceil_div(y.size, 128)
    share = max(48, mk.ceil_div(inputs, 256))
    START(blocks, 128, (bias, y, y.size, outputs))
    args = (x, weight, y, y.size, inputs, outputs, share)
    ADD_SHARE((blocks, mk.ceil_div(inputs, share)), 128, args)
    return y
'''

GEMM_CLAMPED = '''
GEMM = mk.Kernel(r"""
// Loads past an edge are clamped, and what they fetch is never used in an output.
__global__ void gemm(const float* a, const float* b, float* c, int m, int n, int k) {
  __shared__ float a_tile[16][17], b_tile[16][17];
  int x = threadIdx.x, y = threadIdx.y;
  int across = (n + 15) / 16;
  int row = blockIdx.x / across * 16 + y;
  int col = blockIdx.x % across * 16 + x;
  float sum = 0;
  for (int start = 0; start < k; start += 16) {
    a_tile[y][x] = a[(size_t)min(row, m - 1) * k + min(start + x, k - 1)];
    b_tile[y][x] = b[(size_t)min(start + y, k - 1) * n + min(col, n - 1)];
    __syncthreads();
    float part = 0;
    for (int i = 0; i < min(16, k - start); i++) part += a_tile[y][i] * b_tile[i][x];
    sum += part;
    __syncthreads();
  }
  if (row < m && col < n) c[(size_t)row * n + col] = sum;
}
""", "gemm")


def my_gemm(a, b):
    m, k = a.shape
    n = b.shape[1]
    c = mk.empty((m, n))
    GEMM(mk.ceil_div(m, 16) * mk.ceil_div(n, 16), (16, 16), (a, b, c, m, n, k))
    return c
'''

SAMPLE_BY_ONE_THREAD = '''
from minikernels.sampling.reference import uniform

SAMPLE = mk.Kernel(r"""
__global__ void sample(const float* logits, const float* temperatures,
                       const float* uniforms, int* tokens, int rows, int vocab) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  logits += (size_t)row * vocab;
  int best = 0;
  for (int i = 1; i < vocab; i++) {
    if (logits[i] > logits[best]) best = i;
  }
  tokens[row] = best;
  float temperature = temperatures[row], largest = logits[best];
  if (temperature == 0) return;
  double total = 0, prefix = 0;
  for (int i = 0; i < vocab; i++) total += __expf((logits[i] - largest) / temperature);
  double target = uniforms[row] * total;
  for (int i = 0; i < vocab; i++) {
    prefix += __expf((logits[i] - largest) / temperature);
    if (prefix > target) {
      tokens[row] = i;
      return;
    }
  }
}
""", "sample")


def my_sample(logits, params, history, steps):
    rows, vocab = logits.shape
    temperatures = mk.asarray([each.temperature for each in params], np.float32)
    pairs = zip(params, mk.asnumpy(steps))
    uniforms = mk.asarray([uniform(p.seed, int(s)) for p, s in pairs], np.float32)
    tokens = mk.empty(rows, np.int32)
    args = (logits, temperatures, uniforms, tokens, rows, vocab)
    SAMPLE(mk.ceil_div(rows, 32), 32, args)
    return tokens
'''

PENALTIES_BY_SEARCH = '''
PENALIZE = mk.Kernel(r"""
// A thread takes a place in a history. The first place of a token counts the others.
__global__ void penalize(float* logits, const int* history, int size, int vocab,
                         int length, float repetition, float presence,
                         float frequency) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  size_t row = i / length;
  int token = history[i], count = 0;
  if (token < 0) return;
  for (int other = 0; other < length; other++) {
    if (history[row * length + other] != token) continue;
    if (other < i % length) return;
    count++;
  }
  float logit = logits[row * vocab + token];
  logit = logit > 0 ? logit / repetition : logit * repetition;
  logits[row * vocab + token] = logit - (presence + frequency * count);
}
""", "penalize")


def my_penalties(logits, history, repetition, presence, frequency):
    sizes = (history.size, logits.shape[1], history.shape[1])
    args = (logits, history, *sizes, repetition, presence, frequency)
    PENALIZE(mk.ceil_div(history.size, 128), 128, args)
    return logits
'''

NORM_BY_EVERY_THREAD = '''
NORM = mk.Kernel(r"""
__global__ void norm(const float* x, const float* gain, float* y, int width,
                     float epsilon) {
  size_t start = (size_t)blockIdx.x * width;
  double squares = 0;
  for (int i = 0; i < width; i++) squares += (double)x[start + i] * x[start + i];
  double rms = sqrt(squares / width + epsilon);
  for (int i = threadIdx.x; i < width; i += blockDim.x) {
    y[start + i] = x[start + i] / rms * gain[i];
  }
}
""", "norm")


def my_rms_norm(x, gain, epsilon):
    tokens, width = x.shape
    y = mk.empty(x.shape)
    NORM(tokens, min(width, 256), (x, gain, y, width, epsilon))
    return y
'''

LOOK_BACK_IN_ONE_PASS = """
__global__ void look_back(const float* queries, const float* keys, const float* values,
                          float* y, int length) {
  int token = blockIdx.x, dim = threadIdx.x, head_dim = blockDim.x;
  float largest = -INFINITY, total = 0, sum = 0;
  for (int pos = 0; pos <= token; pos++) {
    float dot = 0;
    for (int d = 0; d < head_dim; d++) {
      dot += queries[token * head_dim + d] * keys[pos * head_dim + d];
    }
    float score = dot / sqrtf(head_dim);
    if (score == -INFINITY) continue;
    float next = fmaxf(largest, score);
    float shrink = expf(largest - next), weight = expf(score - next);
    total = total * shrink + weight;
    sum = sum * shrink + weight * values[pos * head_dim + dim];
    largest = next;
  }
  y[token * head_dim + dim] = sum / total;
}
"""

LOGADDEXP_BY_SHIFTING = """
__global__ void logaddexp(const float* x, const float* y, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float largest = fmaxf(x[i], y[i]);
  if (isinf(largest)) {
    out[i] = largest;
  } else {
    out[i] = largest + logf(expf(x[i] - largest) + expf(y[i] - largest));
  }
}
"""

ENCODE_WITH_A_LOOP = """
__global__ void encode(const float* weights, int* codes, float* scales,
                       float* offsets) {
  int group = blockIdx.x;
  float smallest = INFINITY, largest = -INFINITY;
  for (int i = 0; i < 32; i++) {
    smallest = fminf(smallest, weights[group * 32 + i]);
    largest = fmaxf(largest, weights[group * 32 + i]);
  }
  float scale = (largest - smallest) / 15;
  int at = group * 32 + threadIdx.x;
  if (scale == 0) {
    codes[at] = 0;
  } else {
    codes[at] = (int)roundf((weights[at] - smallest) / scale);
  }
  if (threadIdx.x == 0) {
    scales[group] = scale;
    offsets[group] = smallest;
  }
}
"""

PAIR_BY_ONE_THREAD = """
__global__ void find_pair(const int* tokens, int length, int* found) {
  if (blockIdx.x > 0 || threadIdx.x > 0) return;
  for (int i = length - 3; i >= 0; i--) {
    if (tokens[i] == tokens[length - 2] && tokens[i + 1] == tokens[length - 1]) {
      *found = i + 2;
      return;
    }
  }
}
"""

RIGHT = {
    "my_attention: a thread for each head, two passes in double": (
        "my_attention",
        ATTENTION_IN_DOUBLE,
    ),
    "my_attention: a thread for each output, online, backwards, with __expf": (
        "my_attention",
        ATTENTION_BACKWARDS,
    ),
    "my_linear: split-K with atomics onto the bias": ("my_linear", LINEAR_WITH_ATOMICS),
    "my_gemm: clamped tiles on a flat grid": ("my_gemm", GEMM_CLAMPED),
    "my_sample: a thread for each row, __expf, sums in double": (
        "my_sample",
        SAMPLE_BY_ONE_THREAD,
    ),
    "my_penalties: every place searches its whole history": (
        "my_penalties",
        PENALTIES_BY_SEARCH,
    ),
    "my_rms_norm: every thread sums the whole row, in double": (
        "my_rms_norm",
        NORM_BY_EVERY_THREAD,
    ),
    "my_swiglu: __expf and __fdividef": (
        "my_swiglu",
        exercises.edited(
            exercises.ALL["my_swiglu"].solution,
            "gate / (1 + expf(-gate))",
            "gate * __fdividef(1.0f, 1.0f + __expf(-gate))",
            "  int col = blockIdx.y * blockDim.x + threadIdx.x;\n"
            "  if (col >= inner) return;\n",
            "  for (int col = threadIdx.x; col < inner; col += blockDim.x) {\n",
            "row[inner + col];\n",
            "row[inner + col];\n  }\n",
            "(tokens, mk.ceil_div(inner, 256)), 256",
            "tokens, 512",
        ),
    ),
    "look_back: one pass, with an online softmax": ("look_back", LOOK_BACK_IN_ONE_PASS),
    "logaddexp: takes the larger off both, with logf": (
        "logaddexp",
        LOGADDEXP_BY_SHIFTING,
    ),
    "encode: every lane loops over its group": ("encode", ENCODE_WITH_A_LOOP),
    "find_pair: one thread walks backwards": ("find_pair", PAIR_BY_ONE_THREAD),
}
