"""Attention on a paged KV cache."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from minikernels.lm import reference
from minikernels.runtime import ceil_div
from minikernels.workbook.exercises import (
    Case,
    Draw,
    Floats,
    Inputs,
    KernelProject,
    OneOf,
    Size,
)

from .._shared import attention_rounding

_SOLUTION = '''
ATTENTION = mk.Kernel(r"""
#include "reduce.cuh"

constexpr int WARPS = 16;
constexpr int MOST_DIMS = 128;

// A block takes one head of one token. Each warp takes a share of the keys, with an
// online softmax of its own, and its lanes lie side by side along a key.
__global__ void attention(const float* q, const float* k_cache, const float* v_cache,
                          const int* block_table, const int* seq_lens, float* y,
                          int kv_heads, int page_size, int head_dim, int max_pages) {
  int token = blockIdx.x;
  int head = blockIdx.y;
  int heads = gridDim.y;
  int kv_head = head / (heads / kv_heads);
  int lane = threadIdx.x % 32;
  int warp = threadIdx.x / 32;
  size_t start = (size_t)(token * heads + head) * head_dim;

  __shared__ float query[MOST_DIMS];
  if (threadIdx.x < head_dim) query[threadIdx.x] = q[start + threadIdx.x];
  __syncthreads();

  float largest = -INFINITY;
  float total = 0;
  float out[MOST_DIMS / 32] = {};  // This lane's dimensions.
  int length = seq_lens[token];
  for (int pos = warp; pos < length; pos += WARPS) {
    size_t page = block_table[token * max_pages + pos / page_size];
    size_t row = (page * kv_heads + kv_head) * page_size + pos % page_size;
    float dot = 0;
    for (int dim = lane; dim < head_dim; dim += 32) {
      dot += query[dim] * k_cache[row * head_dim + dim];
    }
    float score = warp_sum(dot) * rsqrtf(head_dim);
    float new_largest = fmaxf(largest, score);
    float shrink = expf(largest - new_largest);
    float weight = expf(score - new_largest);
    for (int dim = lane; dim < head_dim; dim += 32) {
      out[dim / 32] = out[dim / 32] * shrink + weight * v_cache[row * head_dim + dim];
    }
    total = total * shrink + weight;
    largest = new_largest;
  }

  // Bring all the warps to one maximum, and add them up. One with no key adds 0.
  __shared__ float outs[WARPS][MOST_DIMS];
  float shrink = expf(largest - block_max(largest));
  for (int dim = lane; dim < head_dim; dim += 32) {
    outs[warp][dim] = out[dim / 32] * shrink;
  }
  total = block_sum(total * shrink) / 32;  // All 32 lanes brought their warp's total.
  if (threadIdx.x >= head_dim) return;
  float sum = 0;
  for (int other = 0; other < WARPS; other++) sum += outs[other][threadIdx.x];
  y[start + threadIdx.x] = sum / total;
}
""", "attention")


def my_attention(q, k_cache, v_cache, block_table, seq_lens):
    tokens, heads, head_dim = q.shape
    _, kv_heads, page_size, _ = k_cache.shape
    y = mk.empty(q.shape)
    sizes = (kv_heads, page_size, head_dim, block_table.shape[1])
    args = (q, k_cache, v_cache, block_table, seq_lens, y, *sizes)
    ATTENTION((tokens, heads), 512, args)
    return y
'''

_NO_PAGE = 2**30


def _pages(
    rng: np.random.Generator, tokens: int, max_pages: int, layout: str
) -> np.ndarray:
    """A block table, in one of the ways that a server's come about."""
    pages = np.arange(tokens * max_pages).reshape(tokens, max_pages)
    if layout == "nearly in order":
        pages[:, 1:2] = np.roll(pages[:, 1:2], 1)
        return pages
    pages = rng.permutation(pages.size)[pages]
    if layout == "a shared prefix":
        pages[:, 0] = pages[0, 0]
    elif layout == "one prompt":
        pages[:] = pages[0]
    return pages


_LAYOUTS = OneOf(
    "scattered",
    "nearly in order",
    "a shared prefix",
    "one prompt",
    says="Pages come in any order, and tokens may share them.",
)


def _case(
    draw: Draw,
    tokens: int,
    kv_heads: int,
    group: int,
    page_size: int,
    keys: int,
    head_dim: int,
    layout: str,
) -> Case:
    """`keys` is the longest length. What no token may read is NaN, or no page."""
    seq_lens = 1 + draw.ids(keys, tokens)
    # Some tables have no room to spare.
    max_pages = ceil_div(keys, page_size) + int(draw.rng.integers(2))
    pages = _pages(draw.rng, tokens, max_pages, layout)
    q = draw.floats("q", tokens, kv_heads * group, head_dim) / 2
    k_cache = draw.floats("k_cache", pages.size, kv_heads, page_size, head_dim) / 2
    v_cache = draw.floats("v_cache", *k_cache.shape)
    if keys > 100:  # Among so many keys, the last would hardly be missed.
        page, slot = divmod(keys - 1, page_size)
        k_cache[pages[-1, page], 0, slot] = np.sign(q[-1, 0]) * 12 / head_dim**0.5
    block_table = pages.astype(np.int32)
    is_unused = np.ones((pages.size, page_size), bool)
    for token, length in enumerate(seq_lens):
        positions = np.arange(length)
        is_unused[pages[token, positions // page_size], positions % page_size] = False
        block_table[token, ceil_div(length, page_size) :] = _NO_PAGE
    for cache in k_cache, v_cache:
        cache.swapaxes(1, 2)[is_unused] = np.nan
    args = {
        "q": q,
        "k_cache": k_cache,
        "v_cache": v_cache,
        "block_table": block_table,
        "seq_lens": seq_lens,
    }
    advice = ""
    if max(np.abs(q).max(), np.nanmax(np.abs(k_cache))) > 50:
        advice = (
            "These scores are large, and of either sign. Subtract the largest before"
            " expf, and start the search for it at -INFINITY."
        )
    expected = reference.attention(*args.values()).astype(np.float32)
    rounding = attention_rounding(q, k_cache, v_cache)
    return Case(args, expected, rtol=1e-3, atol=rounding, if_wrong=advice)


def _cases(rng: np.random.Generator) -> Iterator[Case]:
    def case(advice: str, **sizes: int) -> Case:
        return replace(ATTENTION.inputs.at(sizes), if_wrong=advice)

    yield case(
        "From position seq_lens[t] on, the caches hold NaN and the table no page."
    )
    yield case("A score is q · k, divided by the square root of head_dim.", keys=2)
    advice = "Neighbouring query heads share a key head: 0, 0, 1, 1."
    yield case(advice, keys=3, kv_heads=2, group=2)
    advice = "This is the first input whose head_dim is more than a warp."
    yield case(advice, keys=3, head_dim=64)
    yield case("", keys=3, head_dim=128)


ATTENTION = KernelProject(
    name="my_attention",
    chapter="13_attention",
    operation="attention",
    solution=_SOLUTION,
    hints=[
        "Start with a warp for each head of each token, and a loop over the keys.",
        "Position `pos` is in the page `block_table[token, pos / page_size]`.",
        "Keep a running maximum and sum, as rung 2 does. Then no score is stored.",
    ],
    traffic_hints=[
        "Put a warp's lanes side by side along one key, and join them with `warp_sum`.",
        "Read each key in one pass only, and the query once: keep it close at hand.",
    ],
    speed_hints=[
        "One token has 9 heads. If each is a warp, 9 warps walk all the keys in turn.",
        "Divide a head's keys among the warps of a block, or among blocks.",
        "Merge their (maximum, sum, output) at the end, as Flash-Decoding does.",
    ],
    inputs=Inputs(
        _case,
        together=[
            {"tokens": 12, "keys": 50, "layout": "a shared prefix"},
            {"keys": 1100, "group": 2, "head_dim": 128},
            {"keys": 20, "kv_heads": 5, "group": 9, "head_dim": 128},
        ],
        growth=100,
        tokens=Size(600),
        kv_heads=Size(64),
        group=Size(128, label="`heads / kv_heads`"),
        page_size=Size(512, usual=16),
        keys=Size(70_000, label="`seq_lens`"),
        head_dim=OneOf(32, 64, 128),
        layout=_LAYOUTS,
        q=Floats(),
        k_cache=Floats(),
        v_cache=Floats(),
    ),
    cases=_cases,
    budget_sizes={"keys": 256, "kv_heads": 3, "group": 3, "head_dim": 64},
    budget={"global_load_sectors": 64_000},
    timed_sizes=({"keys": 1024, "kv_heads": 3, "group": 3, "head_dim": 64},),
)
