"""A decode step's GEMMs start before the kernel that feeds them has ended."""

import numpy as np
import pytest

from minikernels.lm import LanguageModel, Scheduler
from minikernels.lm.checkpoints import Shape
from minikernels.lm.models.gpt2 import GPT2
from minikernels.sampling import SamplingParams


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float16", 0.02)])
@pytest.mark.parametrize("batch", [1, 20])
def test_overlapping_steps_give_the_logits_of_the_whole_sequence(
    rng, batch, dtype, tolerance
):
    def read(key, sizes):
        is_gain = len(sizes) == 1 and key.endswith("weight")
        return rng.normal(1 if is_gain else 0, 0.03, sizes).astype(np.float32)

    network = GPT2(Shape(layers=3, vocab_size=999, end_id=None), read, np.dtype(dtype))
    model = LanguageModel("random", network)
    scheduler = Scheduler(model, cache_tokens=16_384)
    prompts = [rng.integers(999, size=3 + 7 * row).tolist() for row in range(batch)]
    greedy = SamplingParams(temperature=0)
    requests = [scheduler.add(prompt, greedy, 600) for prompt in prompts]
    scheduler.run()
    for request in requests:
        logits = model.logits(request.tokens[:-1])[request.prompt_length - 1 :]
        chosen = logits[np.arange(600), request.token_ids]
        np.testing.assert_allclose(chosen, logits.max(axis=1), atol=2 * tolerance)
