"""The tuned operations, and the kernels that fuse several."""

import math
from collections.abc import Sequence

import numpy as np

from ... import quant
from ...attention import kernels as attention_kernels
from ...attention.problem import AttentionProblem, run_attention
from ...attention.tuned import paged_prefill
from ...attention.tuned.pick import best_decode
from ...gemm.linear import linear as gemm_linear
from ...runtime import Array, Call, ceil_div, device, empty_beside, interceptor
from ...sampling import Sampler, SamplingParams
from .. import kernels, launchers
from ..batch import TILE, Batch
from ..kv_cache import LayerCache
from ..layers import Rotary


def layer_norm(x: Array, gain: Array, bias: Array, epsilon: float = 1e-5) -> Array:
    return add_layer_norm(x, None, gain, bias, epsilon)


def rms_norm(x: Array, gain: Array, epsilon: float = 1e-5) -> Array:
    if x.dtype != np.float32 or x.shape[1] % 4:
        return launchers.rms_norm(x, gain, epsilon)
    return add_rms_norm(x, None, gain, epsilon)


def linear(x: Array, weight: Array, bias: Array | None = None) -> Array:
    if isinstance(weight, quant.Quantized):
        return quant.matmul(x, weight, bias=bias)
    return gemm_linear(x, weight, bias, constant_weights=True)


def int4_linear(
    x: Array, packed: Array, ranges: Array, group_size: int, bias: Array | None = None
) -> Array:
    weight = quant.Quantized((x.shape[1], len(packed)), 4, group_size, packed, ranges)
    return quant.matmul(x, weight, bias=bias)


def gelu(x: Array) -> Array:
    if _picks_for_cpu(x):
        return _activate_on_cpu("cpu_gelu", x, x.shape[1])
    if not _is_worth_packing(x):
        return launchers.gelu(x)
    y = empty_beside(x, x.shape, x.dtype)
    kernel = kernels.get("gelu_packed", x.dtype)
    kernel(ceil_div(y.nbytes, 16 * 128), 128, (x, y, x.size))
    return y


def swiglu(gate_up: Array) -> Array:
    if _picks_for_cpu(gate_up):
        return _activate_on_cpu("cpu_swiglu", gate_up, gate_up.shape[1] // 2)
    if not _is_worth_packing(gate_up):
        return launchers.swiglu(gate_up)
    tokens = len(gate_up)
    inner = gate_up.shape[1] // 2
    y = empty_beside(gate_up, (tokens, inner), gate_up.dtype)
    kernel = kernels.get("swiglu_packed", gate_up.dtype)
    kernel((tokens, ceil_div(inner * y.itemsize, 16 * 128)), 128, (gate_up, y, inner))
    return y


def _picks_for_cpu(x: Array) -> bool:
    """Whether to run the CPU device's own kernels. The X-ray shows those of a GPU.

    The size of `x` has no say, so a token's bits are the same in any batch.
    """
    if not isinstance(x, np.ndarray) or interceptor.get():
        return False
    return device().kind == "cpu"


def _activate_on_cpu(name: str, x: Array, width: int) -> Array:
    y = empty_beside(x, (len(x), width), x.dtype)
    kernels.get(name, x.dtype)(len(x), 1, (x, y, width))
    return y


def _is_worth_packing(x: Array) -> bool:
    """Whether `x` is on a GPU, and so large that memory sets the speed."""
    return not isinstance(x, np.ndarray) and x.shape[1] % 16 == 0 and x.size >= 2**16


def attention(
    q: Array, k_cache: Array, v_cache: Array, block_table: Array, seq_lens: Array
) -> Array:
    batch = Batch(None, None, None, seq_lens, block_table, singles=len(q))
    return attend(q, k_cache, v_cache, batch).reshape(q.shape)


def flash_attention(q: Array, k: Array, v: Array) -> Array:
    with Call(q=q) as call:
        problem = launchers.dense_problem(call, q, k, v)
        run_attention(_attention_kernel(problem, call), call, problem)
        return call.result(problem.out)


def sample(
    logits: Array, params: Sequence[SamplingParams], history: Array, steps: Array
) -> Array:
    return Sampler(params, len(logits))(logits, history, steps)


def add_layer_norm(
    residual: Array, x: Array | None, gain: Array, bias: Array, epsilon: float = 1e-5
) -> Array:
    """Adds `x` to `residual` in place, and returns the layer norm of the sum.

    The width is a multiple of 4, up to 4,096.
    """
    tokens, width = residual.shape
    warps = ceil_div(width, 4 * 32)  # A thread takes four columns.
    y = empty_beside(residual, residual.shape, gain.dtype)
    args = residual, x, gain, bias, y, width, epsilon
    if _picks_for_cpu(residual):
        kernels.get("cpu_add_norm", gain.dtype)(tokens, 1, args)
    else:
        kernels.get("fused_add_layer_norm", gain.dtype)(tokens, 32 * warps, args)
    return y


def add_rms_norm(
    residual: Array, x: Array | None, gain: Array, epsilon: float
) -> Array:
    """The same for RMSNorm, with any width that is a multiple of 4."""
    tokens, width = residual.shape
    y = empty_beside(residual, residual.shape, gain.dtype)
    if _picks_for_cpu(residual):
        kernel = kernels.get("cpu_add_norm", gain.dtype)
        kernel(tokens, 1, (residual, x, gain, None, y, width, epsilon))
        return y
    # Under the X-ray, threads that wait for each other are slow.
    most_threads = 32 if isinstance(residual, np.ndarray) else 512
    packs = ceil_div(width, 4 * most_threads)
    warps = ceil_div(width, 4 * 32 * packs)
    kernel = kernels.get("fused_add_rms_norm", gain.dtype, packs)
    kernel(tokens, 32 * warps, (residual, x, gain, y, width, epsilon))
    return y


def rope_and_store(
    qkv: Array, cache: LayerCache, batch: Batch, rotary: Rotary | None
) -> Array:
    """Stores the keys and the values, and returns the queries."""
    _, kv_heads, page_size, head_dim = cache.keys.shape
    tokens = len(qkv)
    all_heads = qkv.shape[1] // head_dim
    heads = all_heads - 2 * kv_heads
    frequencies = rotary.frequencies if rotary else None
    q_gain = None
    k_gain = None
    epsilon = 0.0
    if rotary and rotary.q_norm and rotary.k_norm:
        q_gain = rotary.q_norm.gain
        k_gain = rotary.k_norm.gain
        epsilon = rotary.q_norm.epsilon
    q = empty_beside(qkv, (tokens, heads, head_dim), qkv.dtype)
    arrays = (qkv, q, *cache, batch.positions, batch.slots, frequencies)
    args = (*arrays, q_gain, k_gain, heads, kv_heads, head_dim, page_size, epsilon)
    pack = math.gcd(head_dim // 2, 4)
    team = 1  # A power of two of lanes.
    while team < 32 and team * pack < head_dim // 2:
        team *= 2
    heads_in_a_block = 128 // team
    if _picks_for_cpu(qkv):  # There a thread is expensive, so it takes a whole head.
        team = 1
        heads_in_a_block = min(all_heads, 128)
    grid = (tokens, ceil_div(all_heads, heads_in_a_block))
    kernel = kernels.get("rope_and_store", qkv.dtype, pack, team)
    kernel(grid, (team, heads_in_a_block), args)
    return q


def attend(q: Array, k_cache: Array, v_cache: Array, batch: Batch) -> Array:
    """Attention for a batch's tiles, and then for its single tokens.

    It goes in that order since the tiles also write to the single tokens' rows.
    """
    tokens, heads, head_dim = q.shape
    y = empty_beside(q, (tokens, heads * head_dim), q.dtype)
    singles = slice(0, batch.singles)
    tiles = slice(batch.singles, None)
    with Call(q=q) as call:
        for rows, queries in (tiles, TILE), (singles, 1):
            count = len(batch.seq_lens[rows])
            if not count:
                continue
            problem = launchers.attention_problem(
                q[: count * queries].reshape(count, queries, heads, head_dim),
                k_cache,
                v_cache,
                y[: count * queries],
                batch.block_table[rows],
                batch.seq_lens[rows],
                batch.one_new_key,
            )
            if queries == TILE and paged_prefill.can_run(problem.variant, call.device):
                paged_prefill.run(problem, call.device)
            else:
                run_attention(_attention_kernel(problem, call), call, problem)
    return y


def _attention_kernel(job: AttentionProblem, call: Call) -> str:
    """On the CPU device the batch has no say, so a token's bits are always the same."""
    if _picks_for_cpu(job.q):
        return "cpu"
    if call.device.kind == "cpu" or job.variant.head_dim % 8:
        return "online"
    if job.q.shape[1] == 1:
        return best_decode(job.variant, call.device)
    if attention_kernels.unsupported_reason("tensor_core", job.variant, call.device):
        return "flash"
    return "tensor_core"
