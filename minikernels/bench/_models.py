"""Models of real shapes with random weights, and one decode step of each."""

from dataclasses import replace
from functools import cache
from typing import Any

import cupy
import numpy as np

from ..lm import LanguageModel
from ..lm.batch import Batch, Chunk, Layout, fill, tiles_in
from ..lm.checkpoints import Shape
from ..lm.kv_cache import KVCache
from ..lm.layers import Linear
from ..lm.models import GPT2, Llama
from ..lm.runner import PAGE_SIZE
from ..lm.steps import Steps
from ..lm.tuned.steps import FusedSteps
from ..quant import Quantized
from ..runtime import Array, Call, Kernel, asarray, asnumpy, ceil_div, device, empty
from ..sampling import Sampler, SamplingParams
from ._cases import Work

Queue = list[tuple[list[int], int]]  # Each prompt, and the length of its answer.


def _llama(
    layers: int, width: int, heads: int, kv_heads: int, inner: int, vocab_size: int
) -> Shape:
    sizes = layers, width, heads, inner, 32_768, vocab_size
    return Shape(*sizes, end_id=None, model_type="llama", kv_heads=kv_heads)


SHAPES = {
    "GPT-2": Shape(end_id=None),
    "SmolLM2-135M": _llama(30, 576, 9, 3, 1536, 49_152),
    "Llama-3.2-1B": _llama(16, 2048, 32, 8, 8192, 128_256),
    "Llama-3.1-8B": _llama(32, 4096, 32, 8, 14_336, 128_256),
}

_READ = Kernel(
    """
__global__ void read_all(const uint4* weights, unsigned* sink) {
  uint4 four = weights[(size_t)blockIdx.x * blockDim.x + threadIdx.x];
  // Never true, but the compiler cannot know.
  if ((four.x & four.y & four.z & four.w) == ~0u) *sink = 1;
}
""",
    "read_all",
)


def narrow_type() -> str:
    return "bfloat16" if device().arch >= 80 else "float16"


@cache
def _noise() -> np.ndarray:
    """Its length is a prime, so no two rows of a matrix that repeats it are alike."""
    return np.random.default_rng(0).normal(0, 0.02, 1_000_003)


def random_model(name: str, dtype: str, bits: int | None = None) -> LanguageModel:
    """Speed does not depend on the weights, so all layers are copies of the first."""
    noise = _noise().astype(dtype)

    @cache
    def tensor(sizes: tuple[int, ...], is_gain: bool) -> np.ndarray:
        return np.ones(sizes, dtype) if is_gain else np.resize(noise, sizes)

    def read(key: str, sizes: tuple[int, ...]) -> np.ndarray:
        return tensor(sizes, len(sizes) == 1 and key.endswith("weight"))

    shape = SHAPES[name]
    kind = GPT2 if shape.model_type == "gpt2" else Llama
    network = kind(replace(shape, layers=1), read, np.dtype(dtype), bits)
    [first] = network.layers
    network.layers = [_copy_of_layer(first) for _ in range(shape.layers)]
    network.shape = shape
    return LanguageModel(name, network)


def _copy_of_layer(layer: Any) -> Any:
    copies = {
        name: Linear(copy_of(part.weight), part.bias)
        for name, part in vars(layer).items()
        if isinstance(part, Linear)
    }
    return replace(layer, **copies)


def copy_of(weight: Array | Quantized) -> Array | Quantized:
    if isinstance(weight, Quantized):
        packed = copy_of(weight.packed)
        return replace(weight, packed=packed, ranges=copy_of(weight.ranges))
    with Call(weight=weight) as call:
        return call.result(call.copy(weight))


def check_greedy(model: LanguageModel, prompt: list[int], new: list[int]) -> None:
    """Raises unless each new token is the model's best, to within rounding."""
    logits = model.logits([*prompt, *new[:-1]])[len(prompt) - 1 :]
    drawn = logits[np.arange(len(new)), new]
    assert (drawn > logits.max(axis=1) - 0.25).all(), "those are not greedy tokens"


def reading(size: int) -> Work:
    """A plain read of this many bytes."""
    words = cupy.random.randint(0, 2**31, size // 4, np.int32).view(np.uint32)
    sink = cupy.zeros(1, np.uint32)
    return lambda: _READ(size // (16 * 512), 512, (words, sink))


class DecodeStep:
    """The launches of a step, for `rows` sequences that each have `context` tokens."""

    def __init__(
        self, model: LanguageModel, rows: int, context: int, params: SamplingParams
    ) -> None:
        network = self.network = model.network
        vocab_size = network.shape.vocab_size
        ids = np.random.default_rng(0).integers(
            0, vocab_size, (rows, context), np.int32
        )
        width = ceil_div(context, 256) * 256 // PAGE_SIZE
        pages = np.arange(rows * width).reshape(rows, width).tolist()
        self.cache = KVCache(network.shape, network.head, PAGE_SIZE)
        self.cache.grow_to(rows * width)

        def batch_of(layout: Layout, singles: list[Chunk], tiled: list[Chunk]) -> Batch:
            numbers = np.zeros(layout.size, np.int32)
            fill(layout.batch_in(numbers), singles, tiled, PAGE_SIZE)
            return layout.batch_in(asarray(numbers))

        prompts = [
            Chunk(row[:-1], 0, own)
            for row, own in zip(ids.tolist(), pages, strict=True)
        ]
        newest = [
            Chunk(row[-1:], context - 1, own)
            for row, own in zip(ids.tolist(), pages, strict=True)
        ]
        prefill = batch_of(Layout(0, tiles_in(prompts), width), [], prompts)
        network.forward(FusedSteps({}), prefill, self.cache.layers)
        self.batch = batch_of(Layout(rows, 0, width, one_new_key=True), newest, [])
        self.logits = empty((rows, vocab_size))
        self._sampler = Sampler(params, rows, changeable=True)
        self._history = asarray(ids) if params.has_penalties else None
        self._steps = cupy.zeros(rows, np.int32)
        self._tokens = cupy.zeros(rows, np.int32)

    def __call__(self) -> None:
        self.forward(FusedSteps({}))
        self.draw()

    def forward(self, ops: Steps) -> None:
        x = self.network.forward(ops, self.batch, self.cache.layers)
        self.network.lm_head(ops, x, self.logits)

    def draw(self) -> None:
        self._sampler(self.logits, self._history, self._steps, out=self._tokens)

    def check(self) -> None:
        """Compares the logits with those of steps that fuse nothing."""
        self()
        found = asnumpy(self.logits)
        self.forward(Steps({}))
        expected = asnumpy(self.logits)
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        assert error < 0.05, f"the logits are off by {error:.1%}"
