"""The operations that run only if overridden: flash_attention and int4_linear."""

import numpy as np
import pytest

import minikernels as mk
from minikernels import quant
from minikernels.lm import OPERATIONS, LanguageModel, Scheduler, reference
from minikernels.lm.batch import Chunk
from minikernels.lm.runner import Runner
from minikernels.lm.tuned import one_token
from minikernels.sampling import SamplingParams

GREEDY = SamplingParams(temperature=0, min_length=99)


def recorded(*names):
    """References as overrides, and for each a list of the arguments that it gets."""
    calls = {name: [] for name in names}

    def recording(name):
        def function(*args):
            on_host = [mk.asnumpy(x) if hasattr(x, "shape") else x for x in args]
            calls[name].append(on_host)
            return OPERATIONS[name].reference(*on_host)

        return function

    return {name: recording(name) for name in names}, calls


@pytest.fixture(scope="module")
def quantised(make_llama):
    return LanguageModel.load(make_llama(attention_bias=True), "float32", 4)


@pytest.mark.parametrize("names", [[], ["attention"]], ids=["alone", "with attention"])
def test_a_mixed_batch_has_a_dense_call_for_each_chunk(llama, names):
    """Two sequences share page 3, and one's position follows on from the other's."""
    text = list(range(40, 90))
    earlier = [Chunk(text[:20], 0, [3, 1]), Chunk(text[:5], 0, [6])]
    decodes = [
        Chunk([7], 20, [3, 1]),
        Chunk([8], 0, [4]),
        Chunk([9, 10, 11], 5, [6]),  # A token and its draft.
        Chunk([12], 35, [3, 5, 0]),  # It follows the last of the prefills.
    ]
    prefills = [Chunk([1, 2], 0, [2]), Chunk(text[20:39], 16, [3, 5, 0])]

    def logits_with(overrides):
        runner = Runner(llama.network)
        runner.grow_to(7)
        with llama.network.call():
            runner.logits([], earlier)
            with llama.using(**overrides):
                return mk.asnumpy(runner.logits(decodes, prefills))

    overrides, calls = recorded("flash_attention", *names)
    np.testing.assert_allclose(logits_with(overrides), logits_with({}), atol=1e-4)
    lengths = [(len(q), len(k), len(v)) for q, k, v in calls["flash_attention"]]
    assert lengths == [(3, 8, 8), (2, 2, 2), (19, 35, 35)] * 2
    if names:
        assert [args[-1].tolist() for args in calls["attention"]] == [[21, 1], [36]] * 2


def test_chunked_prefill_and_drafts_give_our_text(llama):
    prompts = ["abcabcabcabc" * 3, "a", "Hello there"]

    def texts():
        scheduler = Scheduler(llama, 2, 256, speculate=2, prefill_tokens=13)
        requests = [scheduler.add(prompt, GREEDY, 4) for prompt in prompts]
        scheduler.run()
        return [request.token_ids for request in requests]

    overrides, calls = recorded("flash_attention")
    expected = texts()
    with llama.using(**overrides):
        assert texts() == expected
    assert (13, 26) in [(len(q), len(k)) for q, k, _ in calls["flash_attention"]]


@pytest.mark.parametrize("prompt", [[5], "Hello"])
def test_compare_finds_a_mask_that_ignores_the_cached_keys(llama, prompt):
    right = OPERATIONS["flash_attention"].plain

    def aligned_at_the_start(q, k, v):
        return right(q, k[: len(q)], v[: len(q)])

    assert llama.compare(prompt, flash_attention=right).agrees
    found = llama.compare(prompt, flash_attention=aligned_at_the_start)
    assert (found.operation, found.layer) == ("flash_attention", 0)


def test_the_reference_unpacks_as_quantized_does(rng):
    weight = quant.quantize(rng.normal(0, 1, (75, 9)).astype(np.float32), 4, 32)
    arrays = mk.asnumpy(weight.packed), mk.asnumpy(weight.ranges)
    found = reference.int4_linear(np.eye(75), *arrays, 32)
    np.testing.assert_allclose(found, mk.asnumpy(weight.dequantize()), atol=1e-6)


@pytest.mark.parametrize("has_gemvs", [False, True])
@pytest.mark.parametrize(
    ("names", "counts"),
    [
        (["int4_linear"], [8]),
        (["linear"], [9]),
        (["int4_linear", "linear"], [8, 1]),
    ],
)
def test_a_weight_stays_packed_only_for_int4_linear(
    quantised, monkeypatch, names, counts, has_gemvs
):
    expected = mk.asnumpy(quantised.logits([5]))
    monkeypatch.setattr(one_token, "pays_on", lambda _: has_gemvs)
    overrides, calls = recorded(*names)
    with quantised.using(**overrides):
        np.testing.assert_allclose(quantised.logits([5]), expected, atol=1e-4)
    assert [len(calls[name]) for name in names] == counts


def test_weights_of_8_bits_do_not_go_to_int4_linear(make_llama):
    model = LanguageModel.load(make_llama(num_hidden_layers=1), "float32", 8)
    overrides, calls = recorded("int4_linear", "linear")
    with model.using(**overrides):
        model.logits([5])
    assert [len(each) for each in calls.values()] == [0, 5]


def test_compare_finds_a_bias_that_is_left_out(quantised):
    right = OPERATIONS["int4_linear"].plain
    assert quantised.compare("Hi", int4_linear=right).agrees
    found = quantised.compare("Hi", int4_linear=lambda *args: right(*args[:-1]))
    assert (found.operation, found.layer) == ("int4_linear", 0)
