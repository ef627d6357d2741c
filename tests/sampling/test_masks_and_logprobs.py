"""The bitmask, the logit bias and the log-probabilities, against NumPy."""

import pickle

import numpy as np
import pytest

import minikernels as mk
from minikernels import sampling
from minikernels.sampling import Sampler, SamplingParams, plain, reference


def random_masks(rng, rows, words):
    return rng.integers(-(2**31), 2**31, (rows, words)).astype(np.int32)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("width", "words"), [(1, 1), (33, 2), (100, 2), (70, 9), (5003, 157)]
)
def test_a_bitmask_bans_the_tokens_whose_bit_is_0(rng, dtype, width, words):
    logits = rng.standard_normal((3, width)).astype(dtype)
    masks = random_masks(rng, 3, words)
    bits = np.unpackbits(masks.view(np.uint8), axis=1, count=width, bitorder="little")
    expected = np.where(bits, logits, -np.inf)
    found = sampling.apply_bitmask(logits, masks)
    assert found.dtype == dtype
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(reference.bitmask(logits[0], masks[0]), expected[0])


@pytest.mark.parametrize(("width", "n"), [(1, 1), (7, 7), (1025, 0), (40_001, 20)])
def test_top_logprobs_with_ties_and_masked_tokens(rng, width, n):
    logits = (rng.standard_normal((3, width)) * 4).round().astype(np.float32)
    logits[1] += 1000
    logits[2, 3:] = -np.inf
    tokens = rng.integers(width, size=3)
    ids, logprobs = sampling.top_logprobs(logits, tokens, n)
    for row in range(3):
        expected = reference.top_logprobs(logits[row], tokens[row], n)
        np.testing.assert_array_equal(ids[row], expected[0])
        np.testing.assert_allclose(logprobs[row], expected[1], atol=2e-5)


def test_a_row_with_no_token_gets_nan():
    _, logprobs = sampling.top_logprobs(np.full((1, 40), np.nan, np.float32), [-1], 3)
    assert np.isnan(logprobs).all()


def test_every_sampler_adds_the_logit_bias_as_it_adds_a_dense_one(rng):
    logits = rng.standard_normal((3, 700), np.float32)
    many = {int(token): rng.normal(0, 3) for token in rng.permutation(700)[:300]}
    biases = [{699: 4, int(logits[0].argmax()): -np.inf}, {}, many]
    dense = np.zeros_like(logits)
    for row, bias in zip(dense, biases, strict=True):
        row[list(bias)] = list(bias.values())
    settings = {"temperature": 0.7, "top_k": 50, "seed": 1}
    params = [SamplingParams(logit_bias=bias, **settings) for bias in biases]
    unbiased = [SamplingParams(**settings)] * 3
    before = logits.copy()
    for step in range(4):
        expected = sampling.sample(logits, unbiased, bias=dense, step=step).tolist()
        for sample in (sampling.sample, plain.sample):
            assert sample(logits, params, step=step).tolist() == expected
    found = sampling.probabilities(logits, params)
    for row in range(3):
        chances = reference.probabilities(logits[row], params[row], np.array([], int))
        np.testing.assert_allclose(found[row], chances, atol=1e-6)
    np.testing.assert_array_equal(logits, before)


def test_a_changeable_sampler_has_room_for_the_biases_that_it_began_with():
    logits = np.zeros((1, 50), np.float32)
    first = SamplingParams(temperature=0, logit_bias={7: 1, 8: 2})
    sampler = Sampler(first, 1, changeable=True)
    assert sampler(logits).tolist() == [8]
    sampler.update(SamplingParams(temperature=0, logit_bias={9: 1}))
    assert sampler(logits).tolist() == [9]
    sampler.update(SamplingParams(temperature=0))
    assert sampler(logits).tolist() == [0]
    with pytest.raises(ValueError, match=r"logit_bias has 3 tokens.*room for 2"):
        sampler.update(SamplingParams(logit_bias={1: 1, 2: 1, 3: 1}))


def test_params_keep_their_own_copy_of_a_bias():
    bias = {np.int64(3): np.float32(2)}
    params = SamplingParams(logit_bias=bias)
    bias.clear()
    assert params.logit_bias == {3: 2}
    assert {pickle.loads(pickle.dumps(params))} == {params}
    assert params != SamplingParams(logit_bias={}) == SamplingParams()


@pytest.mark.parametrize(
    "bias",
    [[1], {"1": 1}, {-1: 1}, {1.5: 1}, {9: 1}, {1: "2"}, {1: np.nan}, {1: np.inf}],
)
def test_a_bad_logit_bias_is_refused_by_name(bias):
    with pytest.raises((TypeError, ValueError), match="logit_bias"):
        sampling.sample(np.zeros((1, 9), np.float32), SamplingParams(logit_bias=bias))


def test_bad_masks_and_tokens_are_refused_by_name():
    logits = np.zeros((2, 9), np.float32)
    for masks in (np.ones((2, 1)), np.ones((1, 1), np.int32), np.ones(2, np.int32)):
        with pytest.raises((TypeError, ValueError), match="bitmask must"):
            sampling.apply_bitmask(logits, masks)
    for tokens in ([0], [0, 9], [0.5, 1]):
        with pytest.raises(ValueError, match="tokens"):
            sampling.top_logprobs(logits, tokens, 1)
    with pytest.raises(ValueError, match="n must"):
        sampling.top_logprobs(logits, [0, 0], 10)


@pytest.mark.usefixtures("on_cpu")
def test_the_x_ray_finds_nothing(rng):
    logits = rng.standard_normal((2, 1100), np.float32)
    params = SamplingParams(top_k=1, logit_bias={1099: 1})
    with mk.xray() as reports:
        sampling.apply_bitmask(logits, random_masks(rng, 2, 33))
        sampling.top_logprobs(logits, [0, 1099], 3)
        plain.sample(logits, params)
    assert len(reports) == 4
    assert not any(report.findings for report in reports)
