"""A decode step of GPT-2 (124M) in float16, beside a plain read of its weights.

Whole calls are timed beside transformers' `generate`.
"""

import sys
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import cupy
import numpy as np

from ..lm import LanguageModel, Scheduler
from ..lm.tuned.steps import FusedSteps
from ..runtime import measure, synchronize
from ..sampling import SamplingParams
from ._cases import Case, random_normal
from ._models import DecodeStep, random_model, reading
from ._peers import has_transformers, pytorch
from ._peers import versions_with_transformers as versions

__all__ = ["cases", "versions"]

_SETTINGS: dict[str, Any] = {
    "temperature": 0.8,
    "top_k": 50,
    "top_p": 0.9,
    "repetition_penalty": 1.2,
}
_PROMPT_TOKENS = 16
_NEW_TOKENS = 128
_PARAMS = SamplingParams(**_SETTINGS, seed=0)


def cases() -> Iterator[Case]:
    cupy.random.seed(0)
    model = random_model("GPT-2", "float16")
    size = sum(matrix.nbytes for matrix in model.network.matrices)
    for batch, context in ((1, 128), (1, 1000), (32, 128)):
        step = DecodeStep(model, batch, context, _PARAMS)
        details: dict[str, Any] = {"parts_ms": _parts(step, batch)}
        if context == _NEW_TOKENS:
            details |= _from_python(model, batch)
        yield Case(
            f"GPT-2 token, batch {batch}, context {context}",
            ours=step,
            peers={"reading the weights": reading(size)},
            check=step.check,
            bytes=size,
            details=details,
        )


def _parts(step: DecodeStep, batch: int) -> dict[str, float]:
    """Each of the forward pass's steps alone, once for each layer."""
    network = step.network
    shape = network.shape
    ops = FusedSteps({})
    pairs = list(zip(network.layers, step.cache.layers, strict=True))
    hidden = random_normal((batch, shape.width), "float16")
    mlp_hidden = random_normal((batch, shape.inner), "float16")
    q = hidden.reshape(batch, shape.heads, shape.head_dim)
    residual = hidden.astype(np.float32)

    def norm_and_qkv() -> None:
        for layer, cache in pairs:
            norm = layer.input_norm
            ops.norm_and_qkv(residual, norm, layer.qkv_proj, cache, step.batch)

    def attend() -> None:
        for _, cache in pairs:
            ops.attend(q, cache, step.batch)

    def norm_and_gelu() -> None:
        for layer, _ in pairs:
            ops.norm_and_gelu(residual, layer.mlp_norm, layer.up_proj)

    def project_and_add() -> None:
        for layer, _ in pairs:  # New steps each time, since an add may be put off.
            FusedSteps({}).project_and_add(hidden, layer.o_proj, residual)
            FusedSteps({}).project_and_add(mlp_hidden, layer.down_proj, residual)

    parts: dict[str, Callable[[], object]] = {
        "norm_and_qkv": norm_and_qkv,
        "attend": attend,
        "norm_and_gelu": norm_and_gelu,
        "project_and_add": project_and_add,
        "LM head": lambda: network.lm_head(ops, hidden, step.logits),
        "sampling": step.draw,
    }
    return {
        name: round(measure(work, warmup=1, iterations=3, calls=4).device_ms, 6)
        for name, work in parts.items()
    }


def _from_python(model: LanguageModel, batch: int) -> dict[str, Any]:
    """Whole calls by the clock, prefill included: the best of five."""
    rng = np.random.default_rng(0)
    prompts = rng.integers(0, model.shape.vocab_size, (batch, _PROMPT_TOKENS)).tolist()
    scheduler = Scheduler(model, batch, 256 * batch, prefix_cache=False)

    def ours() -> None:
        for prompt in prompts:
            scheduler.add(prompt, _PARAMS, _NEW_TOKENS)
        scheduler.run()

    sides: dict[str, Callable[[], None]] = {"minikernels": ours}
    if batch == 1 and has_transformers():
        print(
            "generate: transformers, whose first call can take a minute",
            file=sys.stderr,
            flush=True,
        )
        sides["transformers"] = _transformers(prompts)
    rates = {}
    for name, work in sides.items():
        work()
        synchronize()
        seconds = min(timeit.repeat(work, number=1, repeat=5))
        rates[name] = round(batch * _NEW_TOKENS / seconds)
    figures = ", ".join(f"{name} {rate:,}" for name, rate in rates.items())
    note = (
        f"Tokens a second at batch {batch}, for a whole call that writes"
        f" {_NEW_TOKENS}: {figures}."
    )
    return {"tokens_per_second": rates, "note": note}


def _transformers(prompts: list[list[int]]) -> Callable[[], None]:
    from transformers import GPT2Config, GPT2LMHeadModel

    torch = pytorch()
    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config()).half().eval()
        ids = torch.tensor(prompts)
    options = {
        "do_sample": True,
        "min_new_tokens": _NEW_TOKENS,
        "max_new_tokens": _NEW_TOKENS,
        "pad_token_id": 0,
    }
    return lambda: model.generate(
        ids, attention_mask=torch.ones_like(ids), **_SETTINGS, **options
    ).tolist()
