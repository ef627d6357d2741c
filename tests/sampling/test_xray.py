import numpy as np
import pytest

import minikernels as mk
from minikernels import sampling
from minikernels.sampling import SamplingParams, kernels, plain
from tools.kernel_lists.sampling import instances

EVERYTHING = {
    "temperature": 0.7,
    "top_p": 0.9,
    "min_p": 0.01,
    "min_length": 2,
    "end_ids": (3, 9),
    "seed": 0,
}
PENALTIES = {
    "repetition_penalty": 1.2,
    "presence_penalty": 0.3,
    "frequency_penalty": 0.1,
}


@pytest.mark.slow
def test_no_kernel_has_a_finding(rng):
    history = rng.integers(-1, 40, (2, 300))
    params = [
        SamplingParams(top_k=k, **EVERYTHING, **PENALTIES, penalize_prompt=k == 0)
        for k in (0, 4)
    ]
    with mk.xray() as reports:
        for dtype in kernels.TYPES:
            logits = rng.normal(0, 3, (2, 302)).astype(dtype)
            for vocab_size in (299, 300):
                for temperature in (0.5, [0.5, 2]):
                    sampling.apply_temperature(
                        logits,
                        temperature,
                        bias=np.ones(vocab_size),
                        vocab_size=vocab_size,
                    )
            for kind in ("additive", "multiplicative"):
                sampling.apply_repetition_penalty(logits, history, 1.5, kind=kind)
            sampling.apply_min_length(logits, 0, [0, 1], (1, 301))
            sampling.apply_bitmask(logits, rng.integers(0, 2**32, (2, 10), np.uint32))
            sampling.sample(logits, params, history=history, vocab_size=301)
            # Wide enough for the large chunks.
            sampling.sample(np.tile(logits, 60), params, history=history)
        sampling.sample(logits, params, history=history, vocab_size=301, fused=False)
        sampling.probabilities(logits, params, history=history, vocab_size=301)
        sampling.sample(logits, SamplingParams(logit_bias={3: 1.0}))
        sampling.top_logprobs(logits.astype(np.float32), [0, 301], 3)
        plain.sample(logits, SamplingParams(top_k=4, top_p=0.9), history=history)
    assert [str(report) for report in reports if report.findings] == []
    assert {report.name for report in reports} == {
        kernel.name for kernel in instances()
    }


def test_neutral_settings_launch_nothing():
    logits = np.ones((2, 3), np.float32)
    with mk.xray() as reports:
        results = [
            sampling.apply_temperature(logits, [1, 1]),
            sampling.apply_repetition_penalty(logits, [[0], [1]], 1),
            sampling.apply_repetition_penalty(logits, [[0], [1]], 0, kind="additive"),
            sampling.apply_repetition_penalty(logits, [[0], [1]], 2, kind="none"),
            sampling.apply_repetition_penalty(logits, [[], []], 2),
            sampling.apply_min_length(logits, 3, 3, 0),
        ]
    assert reports == []
    assert all(result is not logits and (result == 1).all() for result in results)
