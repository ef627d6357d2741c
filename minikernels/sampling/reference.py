"""What each stage means, for one row, in float64.

The kernels are tested against these.
"""

from collections.abc import Mapping

import numpy as np

from .params import SamplingParams


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits.astype(np.float64) - logits.max())
    return weights / weights.sum()


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits.astype(np.float64) - logits.max()
    return shifted - np.log(np.exp(shifted).sum())


def top_logprobs(
    logits: np.ndarray, drawn: int, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """The drawn token and then the n best, and their log-probabilities."""
    ids = np.array([drawn, *np.argsort(-logits, kind="stable")[:n]])
    return ids, log_softmax(logits)[ids]


def bitmask(logits: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Token t is allowed if bit t % 32 of word t // 32 is 1."""
    bits = (mask[:, None] >> np.arange(32)) & 1
    is_allowed = np.isin(np.arange(len(logits)), np.flatnonzero(bits))
    return np.where(is_allowed, logits, -np.inf)


def logit_bias(logits: np.ndarray, biases: Mapping[int, float]) -> np.ndarray:
    logits = logits.astype(np.float64)
    logits[list(biases)] += list(biases.values())
    return logits


def temperature(
    logits: np.ndarray, temperature: float, bias: np.ndarray | float = 0.0
) -> np.ndarray:
    logits = logits.astype(np.float64) + bias
    return logits if temperature in (0, 1) else logits / (temperature + 1e-6)


def repetition(logits: np.ndarray, history: np.ndarray, penalty: float) -> np.ndarray:
    seen = np.isin(np.arange(len(logits)), history)
    penalized = np.where(logits < 0, logits * penalty, logits / penalty)
    return np.where(seen, penalized, logits)


def presence(logits: np.ndarray, history: np.ndarray, penalty: float) -> np.ndarray:
    seen = np.isin(np.arange(len(logits)), history)
    return logits - penalty * seen


def frequency(logits: np.ndarray, history: np.ndarray, penalty: float) -> np.ndarray:
    counts = np.bincount(history[history >= 0], minlength=len(logits))
    return logits - penalty * counts


def min_length(
    logits: np.ndarray, generated: int, min_length: int, end_ids: list[int]
) -> np.ndarray:
    held_back = np.where(np.isin(np.arange(len(logits)), end_ids), -np.inf, logits)
    return held_back if generated < min_length and held_back.max() > -np.inf else logits


def top_k(logits: np.ndarray, k: int) -> np.ndarray:
    # A stable sort puts the lowest id first among equals.
    best_first = np.argsort(-logits, kind="stable")
    place = np.argsort(best_first)  # 0 for the best token.
    return np.where(place < (k or len(logits)), logits, -np.inf)


def top_p(logits: np.ndarray, p: float) -> np.ndarray:
    if p == 1:
        return logits
    weights = np.exp(logits.astype(np.float64) - logits.max())
    prefix_sums = np.sort(weights)[::-1].cumsum()
    short_of_p = np.count_nonzero(prefix_sums < p * prefix_sums[-1])
    return top_k(logits, int(short_of_p) + 1)


def min_p(logits: np.ndarray, p: float) -> np.ndarray:
    return np.where(np.exp(logits - logits.max()) >= p, logits, -np.inf)


def probabilities(
    logits: np.ndarray,
    params: SamplingParams,
    history: np.ndarray,
    step: int = 0,
    bias: np.ndarray | float = 0.0,
) -> np.ndarray:
    logits = logit_bias(logits, params.logit_bias or {})
    logits = temperature(logits, params.temperature, bias)
    logits = repetition(logits, history, params.repetition_penalty)
    if not params.penalize_prompt:
        history = history[history >= 0][::-1][:step]
    logits = presence(logits, history, params.presence_penalty)
    logits = frequency(logits, history, params.frequency_penalty)
    logits = min_length(logits, step, params.min_length, list(params.end_ids))
    logits = top_k(logits, 1 if params.temperature == 0 else params.top_k)
    logits = top_p(logits, params.top_p)
    return softmax(min_p(logits, params.min_p))


def uniform(seed: int, step: int) -> float:
    """A uniform sample of [0, 1), from Philox 4x32-10 with the step as its counter."""
    word = 2**32
    key1, key0 = divmod(seed % word**2, word)
    x = (step, 0, 0, 0)
    for _ in range(10):
        high0, low0 = divmod(0xD2511F53 * x[0], word)
        high1, low1 = divmod(0xCD9E8D57 * x[2], word)
        x = (high1 ^ x[1] ^ key0, low1, high0 ^ x[3] ^ key1, low0)
        key0 = (key0 + 0x9E3779B9) % word
        key1 = (key1 + 0xBB67AE85) % word
    return (x[0] * word + x[1]) / word**2


def draw(probabilities: np.ndarray, seed: int, step: int) -> int:
    cdf = probabilities.astype(np.float64).cumsum()
    return int(np.searchsorted(cdf, uniform(seed, step) * cdf[-1], side="right"))
