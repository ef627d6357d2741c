"""From a model's logits to its next token: temperature, penalties, filters and draw."""

from .apply import (
    apply_bitmask,
    apply_min_length,
    apply_repetition_penalty,
    apply_temperature,
    top_logprobs,
)
from .params import SamplingParams
from .sampler import Sampler, probabilities, sample, trace

__all__ = [
    "Sampler",
    "SamplingParams",
    "apply_bitmask",
    "apply_min_length",
    "apply_repetition_penalty",
    "apply_temperature",
    "probabilities",
    "sample",
    "top_logprobs",
    "trace",
]
