"""Llama-3.1-8B's shape on our scheduler and on vLLM, where that is installed.

Both engines stay on the GPU, so that they can take turns.
"""

import importlib
import importlib.metadata
import importlib.util
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from anycuda.memory import clear_cache, memory_usage

from ..lm import Scheduler
from ..lm.checkpoints import Shape
from ..sampling import SamplingParams
from ._cases import Case
from ._models import SHAPES, Queue, check_greedy, narrow_type, random_model

# Serves a queue at a temperature, and gives each request's new tokens.
Engine = Callable[[Queue, float], list[list[int]]]

_MODEL = "Llama-3.1-8B"
_BATCH = 256
_MOST_CACHE_TOKENS = 320_000  # No request has to wait for pages.
_BESIDE_THE_CACHE = 22e9  # The bytes of an engine's weights and activations.


def versions() -> dict[str, str]:
    if not importlib.util.find_spec("vllm"):
        return {}
    return {"vLLM": importlib.metadata.version("vllm")}


def cases() -> Iterator[Case]:
    if not versions():
        return
    shape = SHAPES[_MODEL]
    clear_cache()
    room = memory_usage().free // 2 - _BESIDE_THE_CACHE
    cache_tokens = min(_MOST_CACHE_TOKENS, int(room) // _bytes_for_a_token(shape))
    if cache_tokens < shape.context:
        print(f"serving: {_MODEL} does not fit here twice", file=sys.stderr)
        return
    print("serving: starting vLLM, which takes minutes", file=sys.stderr, flush=True)
    theirs = _start_vllm(shape, cache_tokens)
    model = random_model(_MODEL, narrow_type())
    scheduler = Scheduler(model, _BATCH, cache_tokens, prefix_cache=False)
    rng = np.random.default_rng(0)

    def ours(queue: Queue, temperature: float) -> list[list[int]]:
        params = SamplingParams(temperature=temperature)
        requests = [scheduler.add(prompt, params, count) for prompt, count in queue]
        scheduler.run()
        return [request.token_ids for request in requests]

    def case(name: str, lengths: list[list[int]], temperature: float = 0) -> Case:
        queue = [(rng.integers(1, 9000, size).tolist(), n) for size, n in lengths]

        def check() -> None:
            prompt, _ = queue[0]
            [new] = ours([(prompt[:128], 8)], 0)
            check_greedy(model, prompt[:128], new)

        def timed(engine: Engine) -> None:
            counts = [len(new) for new in engine(queue, temperature)]
            assert counts == [count for _, count in queue], "a request ended early"

        return Case(
            f"{_MODEL}, {name}",
            lambda: timed(ours),
            {"vLLM": lambda: timed(theirs)},
            check,
            clock_calls=1,
        )

    for length in 128, 2048, 16_000:
        yield case(f"the first token after {length:,}", [[length, 1]])
    for batch in 1, 8, 64:
        for count in 8, 136:
            yield case(f"{count} tokens at batch {batch}", [[128, count]] * batch)
    lengths = np.random.default_rng(0).integers(100, 1025, (_BATCH, 2)).tolist()
    yield case(f"{_BATCH} requests", lengths, temperature=0.6)


def _bytes_for_a_token(shape: Shape) -> int:
    """A key and a value in each layer, in 16 bits."""
    return 4 * shape.layers * shape.kv_heads * shape.head_dim


def _start_vllm(shape: Shape, cache_tokens: int) -> Engine:
    """vLLM with random weights of its own making, and no prefix cache."""
    os.environ.update(
        VLLM_NO_USAGE_STATS="1",  # It would report its use to its makers.
        VLLM_HOST_IP="127.0.0.1",
        VLLM_LOGGING_STREAM="ext://sys.stderr",  # Our results go to stdout.
        VLLM_WORKER_MULTIPROC_METHOD="spawn",  # CUDA does not survive a fork.
    )
    vllm = importlib.import_module("vllm")
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": shape.vocab_size,
        "hidden_size": shape.width,
        "intermediate_size": shape.inner,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "max_position_embeddings": shape.context,
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        engine = vllm.LLM(
            folder,
            dtype=narrow_type(),
            load_format="dummy",
            skip_tokenizer_init=True,
            max_num_seqs=_BATCH,
            enable_prefix_caching=False,
            kv_cache_memory_bytes=cache_tokens * _bytes_for_a_token(shape),
            gpu_memory_utilization=0.1,  # Given those bytes, it only checks this one.
        )

    def serve(queue: Queue, temperature: float) -> list[list[int]]:
        prompts = [{"prompt_token_ids": prompt} for prompt, _ in queue]
        params = [
            vllm.SamplingParams(
                temperature=temperature, max_tokens=count, ignore_eos=True
            )
            for _, count in queue
        ]
        results = engine.generate(prompts, params, use_tqdm=False)
        return [result.outputs[0].token_ids for result in results]

    return serve
