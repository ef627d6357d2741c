"""GPT-2: its forward pass, and what a checkpoint calls its weights."""

from dataclasses import dataclass

import numpy as np

from ...runtime import Array, Call
from ..batch import Batch
from ..checkpoints import Reader, Shape
from ..layers import LayerNorm, Linear
from ..steps import Steps
from .network import Caches, Network
from .weights import Loader


@dataclass(frozen=True)
class Layer:
    input_norm: LayerNorm
    qkv_proj: Linear
    o_proj: Linear
    mlp_norm: LayerNorm
    up_proj: Linear
    down_proj: Linear


class GPT2(Network):
    has_centred_head = True

    def forward(self, ops: Steps, batch: Batch, kv_cache: Caches) -> Array:
        what = ops.embed(batch.ids, self.token_table)
        where = ops.embed(batch.positions, self.position_table)
        residual = ops.add(what, where)
        for index, layer in enumerate(self.layers):
            ops.layer = index
            cache = kv_cache[index]
            q = ops.norm_and_qkv(
                residual, layer.input_norm, layer.qkv_proj, cache, batch
            )
            x = ops.attend(q, cache, batch)
            residual = ops.project_and_add(x, layer.o_proj, residual)

            x = ops.norm_and_gelu(residual, layer.mlp_norm, layer.up_proj)
            residual = ops.project_and_add(x, layer.down_proj, residual)
        ops.layer = None
        return ops.normalize(residual, self.final_norm)

    def __init__(
        self, shape: Shape, read: Reader, dtype: np.dtype, bits: int | None = None
    ) -> None:
        width = shape.width

        def linear(key: str, inputs: int, outputs: int) -> Linear:
            weight = load.tensor(f"{key}.weight", inputs, outputs)
            return Linear(load.stored(weight), load.tensor(f"{key}.bias", outputs))

        def norm(key: str) -> LayerNorm:
            gain = load.tensor(f"{key}.weight", width)
            return LayerNorm(gain, load.tensor(f"{key}.bias", width), shape.epsilon)

        with Call() as call:
            super().__init__(shape, dtype, bits, call.device)
            load = Loader(call, read, dtype, bits)
            table = (shape.vocab_size, width)
            head = "wte.weight" if shape.is_tied else "lm_head.weight"
            self.head = load.head(read(head, table), self.has_centred_head)
            self.token_table = load.tensor("wte.weight", *table)
            self.position_table = load.tensor("wpe.weight", shape.context, width)
            self.layers = [
                Layer(
                    input_norm=norm(f"h.{index}.ln_1"),
                    qkv_proj=linear(f"h.{index}.attn.c_attn", width, 3 * width),
                    o_proj=linear(f"h.{index}.attn.c_proj", width, width),
                    mlp_norm=norm(f"h.{index}.ln_2"),
                    up_proj=linear(f"h.{index}.mlp.c_fc", width, shape.inner),
                    down_proj=linear(f"h.{index}.mlp.c_proj", shape.inner, width),
                )
                for index in range(shape.layers)
            ]
            self.final_norm = norm("ln_f")
            call.backend.synchronize()
