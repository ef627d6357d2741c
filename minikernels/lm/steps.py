"""The steps of a forward pass, each defined by the operations that it is made of.

`tuned/steps.py` gives each step fused kernels, which do the same in fewer launches.
"""

from ..runtime import Array, Call
from .batch import Batch
from .kv_cache import LayerCache
from .launchers import store_kv
from .layers import LayerNorm, Linear, Norm, RMSNorm, Rotary
from .operations import Operations


class Steps(Operations):
    """What a forward pass calls. A step that takes `residual` reads the stream."""

    def normalize(self, residual: Array, norm: Norm) -> Array:
        if isinstance(norm, LayerNorm):
            return self.layer_norm(residual, norm.gain, norm.bias, norm.epsilon)
        return self.rms_norm(residual, norm.gain, norm.epsilon)

    def norm_and_qkv(
        self,
        residual: Array,
        norm: Norm,
        qkv_proj: Linear,
        cache: LayerCache,
        batch: Batch,
        rotary: Rotary | None = None,
    ) -> Array:
        """Returns the queries, and stores the keys and the values in the cache."""
        qkv = self.linear(self.normalize(residual, norm), *qkv_proj)
        return self.rotate_and_store(qkv, cache, batch, rotary)

    def rotate_and_store(
        self, qkv: Array, cache: LayerCache, batch: Batch, rotary: Rotary | None
    ) -> Array:
        q, k, v = split_heads(qkv, cache)
        if rotary:
            q = self._norm_each_head(q, rotary.q_norm)  # Only Qwen3 has these two.
            k = self._norm_each_head(k, rotary.k_norm)
            q = self.rope(q, batch.positions, rotary.frequencies)
            k = self.rope(k, batch.positions, rotary.frequencies)
        store_kv(k, v, cache.keys, cache.values, batch.slots)
        return q

    def attend(self, q: Array, cache: LayerCache, batch: Batch) -> Array:
        """Attention, with each token's heads side by side in one row."""
        x = self.attention(q, *cache, batch.block_table, batch.seq_lens)
        return x.reshape(len(x), -1)

    def project_and_add(self, x: Array, proj: Linear, residual: Array) -> Array:
        return self.add(residual, self.linear(x, *proj))

    def norm_and_gelu(self, residual: Array, norm: Norm, up_proj: Linear) -> Array:
        return self.gelu(self.linear(self.normalize(residual, norm), *up_proj))

    def norm_and_swiglu(self, residual: Array, norm: Norm, gate_up: Linear) -> Array:
        return self.swiglu(self.linear(self.normalize(residual, norm), *gate_up))

    def _norm_each_head(self, x: Array, norm: RMSNorm | None) -> Array:
        if norm is None:
            return x
        rows = x.reshape(-1, x.shape[-1])
        return self.rms_norm(rows, norm.gain, norm.epsilon).reshape(x.shape)


def split_heads(qkv: Array, cache: LayerCache) -> list[Array]:
    """The queries, the keys and the values: each [tokens, its heads, head_dim]."""
    _, kv_heads, _, head_dim = cache.keys.shape
    heads = qkv.reshape(len(qkv), -1, head_dim)
    q = heads[:, : -2 * kv_heads]
    k = heads[:, -2 * kv_heads : -kv_heads]
    v = heads[:, -kv_heads:]
    with Call(qkv=qkv) as call:
        return [call.result(call.copy(each)) for each in (q, k, v)]
