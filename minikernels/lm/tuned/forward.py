"""The models' forward passes again, with neighbouring operations fused.

A decode step is many short kernels, and each costs microseconds however little it does.
So these make fewer launches, and pass fewer arrays through memory.
"""

from typing import Any

from ...runtime import Array, device, empty_beside
from ..batch import Batch
from ..launchers import add, embed, gelu, swiglu
from ..models import GPT2, Llama, Network
from ..models.network import Caches
from . import one_token
from .launchers import add_layer_norm, add_rms_norm, attend, linear, rope_and_store


def can_fuse(network: Network) -> bool:
    return network.shape.width % 4 == 0


def forward(network: Network, batch: Batch, kv_cache: Caches) -> Array:
    residual = embed(batch.ids, network.token_table)
    if isinstance(network, GPT2):
        residual = add(residual, embed(batch.positions, network.position_table))
    if len(batch.ids) == 1 and not network.bits and one_token.pays_on(device()):
        plans = one_token.plans_for(network.shape, network.dtype, device())
        if plans:
            return _one_token(network, residual, batch, kv_cache, plans)
    if isinstance(network, GPT2):
        return _gpt2(network, residual, batch, kv_cache)
    assert isinstance(network, Llama)
    return _llama(network, residual, batch, kv_cache)


def _gpt2(network: GPT2, residual: Array, batch: Batch, kv_cache: Caches) -> Array:
    x = None
    for layer, cache in zip(network.layers, kv_cache, strict=True):
        x = add_layer_norm(residual, x, *layer.attention_norm)
        q = rope_and_store(linear(x, *layer.qkv_proj), *cache, batch)
        x = linear(attend(q, *cache, batch, len(q) == 1), *layer.o_proj)

        x = add_layer_norm(residual, x, *layer.mlp_norm)
        x = linear(gelu(linear(x, *layer.up_proj)), *layer.down_proj)
    return add_layer_norm(residual, x, *network.final_norm)


def _llama(network: Llama, residual: Array, batch: Batch, kv_cache: Caches) -> Array:
    x = None
    for layer, cache in zip(network.layers, kv_cache, strict=True):
        x = linear(add_rms_norm(residual, x, *layer.attention_norm), *layer.qkv_proj)
        norms = layer.q_norm, layer.k_norm
        q = rope_and_store(x, *cache, batch, network.frequencies, *norms)
        x = linear(attend(q, *cache, batch, len(q) == 1), *layer.o_proj)

        x = linear(add_rms_norm(residual, x, *layer.mlp_norm), *layer.gate_up_proj)
        x = linear(swiglu(x), *layer.down_proj)
    return add_rms_norm(residual, x, *network.final_norm)


def _one_token(
    network: Any,
    residual: Array,
    batch: Batch,
    kv_cache: Caches,
    plans: one_token.Plans,
) -> Array:
    """Five launches a layer: attention, and four GEMVs that do all the rest."""
    is_gpt2 = isinstance(network, GPT2)

    def normed(gain: Array, *rest: Any) -> tuple[Any, ...]:
        shift, epsilon = rest if is_gpt2 else (None, *rest)
        return residual, gain, shift, epsilon

    shape = network.shape
    q = empty_beside(residual, (1, shape.heads, shape.head_dim), network.dtype)
    hidden = empty_beside(residual, (1, shape.inner), network.dtype)
    frequencies = None if is_gpt2 else network.frequencies
    for layer, cache in zip(network.layers, kv_cache, strict=True):
        where = batch.positions, batch.slots, frequencies, cache[0].shape[2]
        plans.qkv(*normed(*layer.attention_norm), *layer.qkv_proj, q, *cache, *where)
        plans.o(attend(q, *cache, batch, one_new_key=True), *layer.o_proj, residual)

        up_proj = layer.up_proj if is_gpt2 else layer.gate_up_proj
        plans.up(*normed(*layer.mlp_norm), *up_proj, hidden)
        plans.down(hidden, *layer.down_proj, residual)
    norm: Any = add_layer_norm if is_gpt2 else add_rms_norm
    return norm(residual, None, *network.final_norm)
