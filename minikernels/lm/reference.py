"""What each operation must compute, in NumPy.

`launchers` has functions of the same names and arguments, which run the plain kernels.
Arithmetic is in float32 or wider, whatever the arrays' type.
"""

from collections.abc import Sequence

import numpy as np

from ..attention.reference import decode, prefill
from ..sampling import SamplingParams
from ..sampling import reference as sampling


def wide(x: np.ndarray) -> np.ndarray:
    return x if x.dtype == np.float64 else x.astype(np.float32, copy=False)


def embed(ids: np.ndarray, table: np.ndarray) -> np.ndarray:
    return wide(table[ids])


def add(residual: np.ndarray, x: np.ndarray) -> np.ndarray:
    return residual + wide(x)


def layer_norm(
    x: np.ndarray, gain: np.ndarray, bias: np.ndarray, epsilon: float = 1e-5
) -> np.ndarray:
    mean = x.mean(axis=-1, keepdims=True)
    deviation = np.sqrt(x.var(axis=-1, keepdims=True) + epsilon)
    return (x - mean) / deviation * gain + bias


def rms_norm(x: np.ndarray, gain: np.ndarray, epsilon: float = 1e-5) -> np.ndarray:
    mean_square = (wide(x) ** 2).mean(axis=-1, keepdims=True)
    return x / np.sqrt(mean_square + epsilon) * gain


def linear(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None
) -> np.ndarray:
    """`weight` is [inputs, outputs]."""
    y = wide(x) @ wide(weight)
    return y if bias is None else y + bias


def int4_linear(
    x: np.ndarray,
    packed: np.ndarray,
    ranges: np.ndarray,
    group_size: int,
    bias: np.ndarray | None = None,
) -> np.ndarray:
    """`linear`, with a weight of 4 bits as `quant.Quantized` holds it.

    `packed` is [outputs, words], with 8 codes in a word. `ranges` is [groups, outputs,
    2], with each group's scale and offset.
    """
    inputs = np.arange(x.shape[1])
    codes = (packed[:, inputs // 8] >> 4 * (inputs % 8)) & 15
    scale, offset = np.moveaxis(wide(ranges)[inputs // group_size], -1, 0)
    return linear(x, codes.T * scale + offset, bias)


def rope(x: np.ndarray, positions: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """`x` is [tokens, heads, head_dim], and `frequencies` [head_dim / 2]."""
    angles = positions[:, None, None].astype(np.float32) * frequencies
    cos, sin = np.cos(angles), np.sin(angles)
    first, second = np.split(wide(x), 2, axis=-1)
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


def attend(query: np.ndarray, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`keys` and `values` have a row for each token up to the query's own."""
    scores = keys @ query / np.sqrt(len(query))
    weights = np.exp(scores - scores.max())
    return weights @ values / weights.sum()


def attention(
    q: np.ndarray,
    k_cache: np.ndarray,
    v_cache: np.ndarray,
    block_table: np.ndarray,
    seq_lens: np.ndarray,
) -> np.ndarray:
    """`q` is [tokens, heads, head_dim]. A cache is [pages, kv_heads, page_size,
    head_dim].

    Token i sees the first `seq_lens[i]` keys in the pages that row i of `block_table`
    lists. Its own is the last of them.
    """
    return decode(q, k_cache, v_cache, block_table, seq_lens)


def flash_attention(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
    """One sequence. `q` is [queries, heads, head_dim], and `k` and `v` are [keys,
    kv_heads, head_dim].

    The queries are those of the last tokens, and each sees the keys up to its own.
    """
    by_head = [each.swapaxes(0, 1)[None] for each in (q, k, v)]
    return prefill(*by_head)[0].swapaxes(0, 1)


def gelu(x: np.ndarray) -> np.ndarray:
    x = wide(x)
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def swiglu(gate_up: np.ndarray) -> np.ndarray:
    gate, up = np.split(wide(gate_up), 2, axis=-1)
    sigmoid = 0.5 + 0.5 * np.tanh(gate / 2)  # 1 / (1 + exp(-gate)), with no overflow.
    return gate * sigmoid * up


def sample(
    logits: np.ndarray,
    params: Sequence[SamplingParams],
    history: np.ndarray,
    steps: np.ndarray,
) -> np.ndarray:
    """Each row has settings with a seed, its tokens so far, and a count of new ones."""
    tokens = []
    for row, each, seen, step in zip(logits, params, history, steps, strict=True):
        chances = sampling.probabilities(row, each, seen, step)
        tokens.append(sampling.draw(chances, each.seed or 0, int(step)))
    return np.array(tokens, np.int32)
