"""The forward pass that the chapters show is the one that runs."""

import numpy as np
import pytest

import minikernels as mk
from minikernels.lm import OPERATIONS, LanguageModel, Scheduler
from minikernels.lm.models import GPT2, Llama
from minikernels.lm.tuned import one_token
from minikernels.sampling import SamplingParams

GREEDY = SamplingParams(temperature=0, min_length=9)
HELLO = [{"role": "user", "content": "Hello"}]
PLAIN = {name: each.plain for name, each in OPERATIONS.items()}
QWEN3 = {"model_type": "qwen3", "head_dim": 16}


def test_a_chat_with_default_settings_runs_through_llama_forward(
    make_llama, monkeypatch
):
    folder = make_llama()
    assert_it_runs_through(Llama, folder, lambda model: model.chat(HELLO), monkeypatch)


def test_gpt2_runs_through_its_own(folder, monkeypatch):
    assert_it_runs_through(
        GPT2, folder, lambda model: model.generate("Hi"), monkeypatch
    )


def assert_it_runs_through(kind, folder, write, monkeypatch):
    """If the pass gives NaN for decoding alone, then so does the model."""
    forward = kind.forward
    sizes = []
    model = LanguageModel.load(folder)
    nan = mk.asarray(np.full((1, model.shape.width), np.nan, model.network.dtype))

    def spoilt(self, ops, batch, kv_cache):
        sizes.append(len(batch.ids))
        x = forward(self, ops, batch, kv_cache)
        return x if len(batch.ids) > 1 else nan

    monkeypatch.setattr(kind, "forward", spoilt)
    with pytest.raises(ValueError, match="NaN"):
        write(model)
    assert sizes[0] > 1
    assert sizes[-1] == 1


@pytest.mark.parametrize("has_gemvs", [False, True])
@pytest.mark.parametrize("settings", [None, {}, QWEN3], ids=["gpt2", "llama", "qwen3"])
def test_each_override_is_called_wherever_its_operation_is(
    folder, make_llama, monkeypatch, settings, has_gemvs
):
    """So no fused kernel does an operation that is overridden."""
    monkeypatch.setattr(one_token, "pays_on", lambda _: has_gemvs)
    if settings is not None:
        folder = make_llama(**settings)
    model = LanguageModel.load(folder, "float32")

    def logits_and_calls(names):
        calls = []

        def counting(name):
            return lambda *args: calls.append(name) or PLAIN[name](*args)

        with model.using(**{name: counting(name) for name in names}):
            return np.concatenate([model.logits([5]), model.logits([5, 6, 7])]), calls

    # This one takes calls from attention, and test_slots.py has its own cases.
    expected, all_calls = logits_and_calls(PLAIN.keys() - {"flash_attention"})
    for names in [], *([name] for name in set(all_calls)):
        logits, calls = logits_and_calls(names)
        assert calls == [name for name in all_calls if name in names]
        np.testing.assert_allclose(logits, expected, atol=1e-4)


def test_a_step_stays_fused_beside_an_override(cpu_llama):
    with cpu_llama.using(swiglu=PLAIN["swiglu"]), mk.xray() as reports:
        cpu_llama.logits([5, 6])
    kernels = {report.name.split("<")[0] for report in reports}
    assert {"fused_add_rms_norm", "rope_and_store"} <= kernels
    assert not kernels & {"add", "rope", "store_kv"}


@pytest.mark.usefixtures("as_on_a_gpu")
def test_steps_that_overlap_and_steps_that_do_not_may_take_turns(cpu_llama, rng):
    prompts = ["a", "Hello there", "x" * 70]
    scheduler = Scheduler(cpu_llama, max_batch=2)
    requests = [scheduler.add(prompt, GREEDY, 9) for prompt in prompts]
    texts = dict.fromkeys(requests, "")
    while not scheduler.is_idle:
        for request in scheduler.step(overlap=rng.random() < 0.7):
            texts[request] += request.take_text()
    assert list(texts.values()) == [cpu_llama.generate(p, GREEDY, 9) for p in prompts]
    assert scheduler.free_pages == scheduler.batcher.pool.pages
