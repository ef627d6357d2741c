"""Llama, and the related Qwen2 and Qwen3: the forward pass, and the weights' names."""

from dataclasses import dataclass

import numpy as np

from ...runtime import Array, Call
from ..batch import Batch
from ..checkpoints import Reader, Shape
from ..layers import Linear, RMSNorm, Rotary
from ..steps import Steps
from .network import Caches, Network
from .weights import Loader


@dataclass(frozen=True)
class Layer:
    input_norm: RMSNorm
    qkv_proj: Linear
    rotary: Rotary
    o_proj: Linear
    mlp_norm: RMSNorm
    gate_up_proj: Linear
    down_proj: Linear


class Llama(Network):
    def forward(self, ops: Steps, batch: Batch, kv_cache: Caches) -> Array:
        residual = ops.embed(batch.ids, self.token_table)
        for index, layer in enumerate(self.layers):
            ops.layer = index
            cache = kv_cache[index]
            q = ops.norm_and_qkv(
                residual, layer.input_norm, layer.qkv_proj, cache, batch, layer.rotary
            )
            x = ops.attend(q, cache, batch)
            residual = ops.project_and_add(x, layer.o_proj, residual)

            x = ops.norm_and_swiglu(residual, layer.mlp_norm, layer.gate_up_proj)
            residual = ops.project_and_add(x, layer.down_proj, residual)
        ops.layer = None
        return ops.normalize(residual, self.final_norm)

    def __init__(
        self, shape: Shape, read: Reader, dtype: np.dtype, bits: int | None = None
    ) -> None:
        with Call() as call:
            super().__init__(shape, dtype, bits, call.device)
            load = Loader(call, read, dtype, bits)
            table = (shape.vocab_size, shape.width)
            head = "embed_tokens.weight" if shape.is_tied else "lm_head.weight"
            self.head = load.head(read(head, table), self.has_centred_head)
            self.token_table = load.tensor("embed_tokens.weight", *table)
            frequencies = call.copy(shape.rope.frequencies(shape.head_dim))
            self.layers = [
                _load_layer(load, shape, f"layers.{index}", frequencies)
                for index in range(shape.layers)
            ]
            gain = load.tensor("norm.weight", shape.width)
            self.final_norm = RMSNorm(gain, shape.epsilon)
            call.backend.synchronize()


def _load_layer(load: Loader, shape: Shape, prefix: str, frequencies: Array) -> Layer:
    def norm(name: str, size: int) -> RMSNorm:
        return RMSNorm(load.tensor(f"{prefix}.{name}.weight", size), shape.epsilon)

    def linear(part: str, inputs: int, **outputs: int) -> Linear:
        keys = {f"{prefix}.{part}.{name}": size for name, size in outputs.items()}
        return load.linear(keys, inputs, set(outputs) <= set(shape.biases))

    width = shape.width
    queries = shape.heads * shape.head_dim
    keys = shape.kv_heads * shape.head_dim
    rotary = Rotary(frequencies)
    if shape.model_type == "qwen3":
        q_norm = norm("self_attn.q_norm", shape.head_dim)
        k_norm = norm("self_attn.k_norm", shape.head_dim)
        rotary = Rotary(frequencies, q_norm, k_norm)
    return Layer(
        input_norm=norm("input_layernorm", width),
        qkv_proj=linear("self_attn", width, q_proj=queries, k_proj=keys, v_proj=keys),
        rotary=rotary,
        o_proj=linear("self_attn", queries, o_proj=width),
        mlp_norm=norm("post_attention_layernorm", width),
        gate_up_proj=linear("mlp", width, gate_proj=shape.inner, up_proj=shape.inner),
        down_proj=linear("mlp", shape.inner, down_proj=width),
    )
