"""A greedy decode step of one sequence, beside `torch.compile` and a plain read."""

import sys
from collections.abc import Iterator
from typing import Any

import cupy

from anycuda.memory import clear_cache, memory_usage

from ..lm.checkpoints import Shape
from ..runtime import device
from ..sampling import SamplingParams
from ._cases import Case, Work
from ._models import SHAPES, DecodeStep, narrow_type, random_model, reading
from ._peers import on_our_stream, pytorch, versions

__all__ = ["cases", "versions"]

_CONTEXT = 201
_CAPACITY = 256  # Of the peer's dense cache.


def cases() -> Iterator[Case]:
    cupy.random.seed(0)
    for name in ("SmolLM2-135M", "Llama-3.2-1B", "Llama-3.1-8B"):
        shape = SHAPES[name]
        size = 2 * (shape.layer_weights + shape.width * shape.vocab_size)
        clear_cache()
        if 3.5 * size > memory_usage().free:
            print(f"llama: {name} and its peers do not fit here", file=sys.stderr)
            continue
        model = random_model(name, narrow_type())
        step = DecodeStep(model, 1, _CONTEXT, SamplingParams(temperature=0))
        peers = {"reading the weights": reading(size)}
        if pytorch() and device().arch >= 80:
            print("llama: torch.compile, which can take a minute", file=sys.stderr)
            peers["torch.compile"] = _compiled_step(shape)
        yield Case(f"{name} token", step, peers, step.check, bytes=size)


def _compiled_step(shape: Shape) -> Work:
    """Each layer is compiled, and Inductor tunes its own GEMVs."""
    torch = pytorch()
    functional = torch.nn.functional
    width, heads, kv_heads = shape.width, shape.heads, shape.kv_heads

    def normal(*sizes: int) -> Any:
        return 0.02 * torch.randn(sizes, device="cuda", dtype=torch.bfloat16)

    def norm(x: Any, gain: Any) -> Any:
        return functional.rms_norm(x, (width,), gain, shape.epsilon)

    def rope(x: Any) -> Any:
        first, second = x.chunk(2, -1)
        return x * cos + torch.cat([-second, first], -1) * sin

    def layer(
        x: Any,
        gains: Any,
        qkv: Any,
        o: Any,
        gate: Any,
        up: Any,
        down: Any,
        keys: Any,
        values: Any,
    ) -> Any:
        parts = (norm(x, gains[0]) @ qkv.T).view(1, -1, 1, shape.head_dim)
        q, k, v = parts.split([heads, kv_heads, kv_heads], 1)
        keys[:, :, position] = rope(k)
        values[:, :, position] = v
        mixed = functional.scaled_dot_product_attention(
            rope(q), keys, values, mask, enable_gqa=True
        )
        x = x + mixed.flatten(1) @ o.T
        normed = norm(x, gains[1])
        return x + (functional.silu(normed @ gate.T) * (normed @ up.T)) @ down.T

    cache = (1, kv_heads, _CAPACITY, shape.head_dim)
    sizes: list[tuple[int, ...]] = [
        (2, width),
        ((heads + 2 * kv_heads) * shape.head_dim, width),
        (width, width),
    ]
    sizes += [(shape.inner, width)] * 2 + [(width, shape.inner), cache, cache]
    layers = [[normal(*each) for each in sizes] for _ in range(shape.layers)]
    table = normal(shape.vocab_size, width)
    cos, sin = normal(2, shape.head_dim)
    position = torch.tensor([_CONTEXT - 1], device="cuda")
    mask = torch.arange(_CAPACITY, device="cuda").view(1, 1, 1, -1) < _CONTEXT
    torch.compiler.reset()
    tuning = {"coordinate_descent_tuning": True}
    compiled = torch.compile(layer, dynamic=False, options=tuning)

    @torch.no_grad()
    def step() -> None:
        x = table[position]
        for weights in layers:
            x = compiled(x, *weights)
        (norm(x, layers[0][0][0]) @ table.T).argmax(1)

    step()
    return on_our_stream(step)
