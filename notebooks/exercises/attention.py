"""Chapter 13: online softmax, masks, pages and splits."""

import numpy as np

from minikernels.attention import reference
from minikernels.runtime import ceil_div
from minikernels.workbook.exercises import (
    UNWRITTEN,
    Draw,
    Floats,
    Inputs,
    KernelExercise,
    OneOf,
    Size,
    Trial,
    edited,
)

from ._shared import LONG, before, product, tenths, up_to

_ONE_PASS = """
// A thread takes a column of scores. It finds the largest, and the sum of
// exp(score - largest).
__global__ void one_pass(const float* scores, float* largests, float* totals, int keys,
                         int queries) {
  int query = threadIdx.x;
  float largest = -INFINITY;
  float total = 0;
  for (int key = 0; key < keys; key++) {
    float score = scores[key * queries + query];
    float new_largest = fmaxf(largest, score);
    total = total * expf(largest - new_largest) + expf(score - new_largest);
    largest = new_largest;
  }
  largests[query] = largest;
  totals[query] = total;
}
"""
_TWO_PASSES = """    largest = fmaxf(largest, scores[key * queries + query]);
  }
  for (int key = 0; key < keys; key++) {
    total += expf(scores[key * queries + query] - largest);
"""


def _one_pass_trial(draw: Draw, queries: int, keys: int) -> Trial:
    scores = draw.floats("scores", keys, queries)
    largests = scores.max(axis=0)
    totals = np.exp(scores - largests, dtype=float).sum(axis=0).astype(np.float32)
    results = {"largests": largests, "totals": totals}
    args = {"scores": scores, **dict.fromkeys(results, UNWRITTEN)}
    args |= {"keys": keys, "queries": queries}
    budget = {"global_load_requests": keys}
    return Trial(1, queries, args, results, budget=budget, rounding=2e-8 * keys)


ONE_PASS = KernelExercise(
    name="one_pass",
    solution=_ONE_PASS,
    starter=before(_ONE_PASS, "    float score =")
    + _TWO_PASSES
    + _ONE_PASS[_ONE_PASS.index("  }\n  largests") :],
    hints=[
        "Keep `total` right for the scores so far, measured from the largest so far.",
        (
            "When the largest rises from a to b, each earlier term is too large by the"
            " same factor. Multiply `total` by `expf(a - b)`."
        ),
    ],
    inputs=Inputs(_one_pass_trial, queries=Size(1024), keys=LONG, scores=Floats(1e30)),
    budget_sizes=[{"queries": 21, "keys": 70}],
)

_MASKED = """
// One query, with a thread for each dimension. A score of -INFINITY is masked. If all
// are, the output is zeros.
__global__ void masked_keys(const float* scores, const float* v, float* out, int keys) {
  int dim = threadIdx.x;
  float largest = -INFINITY;
  float total = 0;
  float sum = 0;
  for (int key = 0; key < keys; key++) {
    float score = scores[key];
    if (score == -INFINITY) continue;
    float new_largest = fmaxf(largest, score);
    float correction = expf(largest - new_largest);
    float weight = expf(score - new_largest);
    largest = new_largest;
    total = total * correction + weight;
    sum = sum * correction + weight * v[key * blockDim.x + dim];
  }
  out[dim] = total == 0 ? 0 : sum / total;
}
"""


def _softmax_times(scores: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Attention whose scores are given. Each key is its own score."""
    keys = scores[np.isfinite(scores), None].astype(float)
    out = reference.attend(np.ones((1, 1)), keys, v[np.isfinite(scores)], False, 1)
    return out[0].astype(np.float32)


def _masked_trial(draw: Draw, head_dim: int, keys: int) -> Trial:
    scores = draw.floats("scores", keys)
    v = draw.floats("v", keys, head_dim)
    args = {"scores": scores, "v": v, "out": UNWRITTEN, "keys": keys}
    rounding = (1e-5 + 1e-8 * keys) * np.abs(v).max()
    return Trial(
        1, head_dim, args, {"out": _softmax_times(scores, v)}, rounding=rounding
    )


MASKED = KernelExercise(
    name="masked_keys",
    solution=_MASKED,
    starter=edited(
        _MASKED,
        "    if (score == -INFINITY) continue;\n",
        "",
        "total == 0 ? 0 : sum / total",
        "sum / total",
    ),
    hints=[
        "What is `largest - new_largest` when the very first score is masked?",
        "A masked key changes nothing. And if all are masked, what is `sum / total`?",
    ],
    inputs=Inputs(
        _masked_trial,
        head_dim=Size(256),
        keys=LONG,
        scores=Floats(1e30, also=(-np.inf,)),
        v=Floats(),
    ),
)

_CAUSAL = """
// Attention in which all scores are equal, with one number for a value. So a query's
// output is the mean of the values that it sees. A block has 32 queries.
__global__ void causal_tiles(const float* v, float* out, int q_len, int kv_len) {
  __shared__ float tile[32];
  int first_query = blockIdx.x * 32;
  int query = first_query + threadIdx.x;
  int visible = kv_len - q_len + query + 1;
  int end = kv_len - q_len + first_query + 32;
  float sum = 0;
  for (int start = 0; start < end; start += 32) {
    int pos = start + threadIdx.x;
    tile[threadIdx.x] = pos < kv_len ? v[pos] : 0;
    __syncthreads();
    for (int i = 0; i < 32; i++) {
      if (start + i < visible) sum += tile[i];
    }
    __syncthreads();
  }
  if (query < q_len) out[query] = sum / visible;
}
"""


def _causal_trial(draw: Draw, q_len: int, earlier: int) -> Trial:
    """There are `earlier` keys before the first query's own."""
    kv_len = earlier + q_len
    v = draw.floats("v", kv_len)
    means = np.cumsum(v, dtype=float) / np.arange(1, kv_len + 1)
    blocks = ceil_div(q_len, 32)
    ends = np.minimum(kv_len, earlier + 32 * np.arange(1, blocks + 1))
    tiles = sum(ceil_div(end, 32) for end in ends.tolist())
    return Trial(
        blocks,
        32,
        {"v": v, "out": UNWRITTEN, "q_len": q_len, "kv_len": kv_len},
        {"out": means[-q_len:].astype(np.float32)},
        budget={"global_load_requests": tiles},
        rounding=4e-6 * np.abs(v).max(),
    )


_EARLIER = OneOf(
    3, 0, 31, 32, 33, 65, 5000, says="`kv_len` is 0 to 5,000 more than `q_len`."
)


CAUSAL = KernelExercise(
    name="causal_tiles",
    solution=_CAUSAL,
    starter=edited(
        _CAUSAL,
        "kv_len - q_len + query + 1",
        "query + 1",
        "kv_len - q_len + first_query + 32",
        "kv_len",
    ),
    hints=[
        "The last query sees all `kv_len` keys, and each one before it a key fewer.",
        (
            "`end` must be the same for the whole block, because of the barriers. It is"
            " what the block's last query sees."
        ),
    ],
    inputs=Inputs(_causal_trial, q_len=Size(500), earlier=_EARLIER, v=Floats()),
    budget_sizes=[
        {"q_len": 33, "earlier": 31},
        {"q_len": 128, "earlier": 0},
        {"q_len": 70, "earlier": 33},
        {"q_len": 64, "earlier": 65},
    ],
)

_PAGES = """
// Copies one head's keys out of a paged cache. The grid is (tokens, sequences), and a
// thread takes a dimension.
//   cache        [pages, kv_heads, page_size, head_dim]
//   block_table  [sequences, max_pages]
//   keys         [sequences, tokens, head_dim]
__global__ void paged_keys(const float* cache, const int* block_table, float* keys,
                           int head, int kv_heads, int page_size, int max_pages) {
  int pos = blockIdx.x;
  int seq = blockIdx.y;
  int dim = threadIdx.x;
  int head_dim = blockDim.x;
  int page = block_table[seq * max_pages + pos / page_size];
  int slot = (page * kv_heads + head) * page_size + pos % page_size;
  keys[(seq * gridDim.x + pos) * head_dim + dim] = cache[slot * head_dim + dim];
}
"""


def _pages_trial(
    draw: Draw,
    sequences: int,
    kv_heads: int,
    head_dim: int,
    page_size: int,
    tokens: int,
) -> Trial:
    head = 2 * kv_heads // 3
    max_pages = ceil_div(tokens, page_size) + int(sequences > 1)
    pages = sequences * max_pages + 1
    cache = draw.floats("cache", pages, kv_heads, page_size, head_dim)
    table = draw.rng.permutation(pages)[1:].reshape(sequences, -1).astype(np.int32)
    keys = [reference.gather(cache, row, tokens)[0, head] for row in table]
    args = {"cache": cache, "block_table": table, "keys": UNWRITTEN, "head": head}
    args |= {"kv_heads": kv_heads, "page_size": page_size, "max_pages": max_pages}
    return Trial((tokens, sequences), head_dim, args, {"keys": np.array(keys)})


PAGES = KernelExercise(
    name="paged_keys",
    solution=_PAGES,
    starter=before(_PAGES, "  int page =")
    + "  int slot = 0;  // The row of the cache that holds this key.\n"
    + _PAGES[_PAGES.index("  keys[(seq") :],
    hints=[
        "`pos / page_size` says which of the sequence's pages, and `%` where in it.",
        "Look the page up in row `seq` of the table. Then count the rows before yours.",
    ],
    inputs=Inputs(
        _pages_trial,
        sequences=Size(300),
        kv_heads=Size(128),
        head_dim=Size(256),
        page_size=Size(256),
        tokens=Size(40_000),
        cache=Floats(),
    ),
)

_MERGE = """
// Each split has seen some of one query's keys. A thread takes a dimension.
//   largests, totals  [splits]
//   sums              [splits, head_dim], not yet divided by a total
//   out               [head_dim], the query's output
__global__ void merge_splits(const float* largests, const float* totals,
                             const float* sums, float* out, int splits) {
  int dim = threadIdx.x;
  int head_dim = blockDim.x;
  float largest = -INFINITY;
  for (int split = 0; split < splits; split++) {
    largest = fmaxf(largest, largests[split]);
  }
  float total = 0;
  float sum = 0;
  for (int split = 0; split < splits; split++) {
    float correction = expf(largests[split] - largest);
    total += correction * totals[split];
    sum += correction * sums[split * head_dim + dim];
  }
  out[dim] = sum / total;
}
"""


def _merge_trial(draw: Draw, head_dim: int, splits: int) -> Trial:
    largests = draw.floats("largests", splits)
    totals = 1 + np.abs(tenths(draw.rng, 2, splits))
    sums = draw.floats("sums", splits, head_dim)
    corrections = np.exp(largests.astype(float) - largests.max())
    out, rounding = product(corrections / (corrections @ totals), sums)
    args = {
        "largests": largests,
        "totals": totals,
        "sums": sums,
        "out": UNWRITTEN,
        "splits": splits,
    }
    # With a long row of splits, the rounding of the total shows too.
    return Trial(1, head_dim, args, {"out": out}, rounding=25 * rounding)


MERGE = KernelExercise(
    name="merge_splits",
    solution=_MERGE,
    starter=up_to(_MERGE, "  float largest ="),
    hints=[
        "Each split measured its terms from its own largest score. Pick one for all.",
        (
            "A split's total and its sums both need the correction"
            " `expf(its largest - the largest of all)`. Divide only at the end."
        ),
    ],
    inputs=Inputs(
        _merge_trial,
        head_dim=Size(256),
        splits=Size(5000),
        largests=Floats(),
        sums=Floats(),
    ),
)
