from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

import minikernels as mk
from minikernels import sampling
from minikernels.lm import (
    LanguageModel,
    OverrideError,
    Scheduler,
    launchers,
    speculation,
)
from minikernels.sampling import SamplingParams

GREEDY = SamplingParams(temperature=0)
PICKY = SamplingParams(temperature=0.7, top_k=4, top_p=0.9, frequency_penalty=0.5)
PROMPT = [3, 4, 5, 3, 4]


def written(model, params, count, **options):
    scheduler = Scheduler(model, cache_tokens=64, page_size=4, **options)
    request = scheduler.add(PROMPT, params, count)
    scheduler.run()
    assert scheduler.free_pages == 16
    return request.token_ids, scheduler.steps


@pytest.mark.parametrize(
    ("tokens", "draft"),
    [
        ([1], []),
        ([1, 2, 3, 2], []),
        ([1, 2, 7, 8, 9, 1, 2], [7, 8, 9]),
        ([1, 2, 5, 1, 2, 6, 1, 2], [6, 1, 2]),  # The latest.
        ([0, 1, 2, 5, 1, 2, 6, 0, 1, 2], [5, 1, 2]),  # The longest.
        ([4, 4, 4], [4, 4, 4]),
    ],
)
def test_looking_back(tokens, draft):
    assert speculation.look_back(tokens, 3) == draft


@pytest.mark.parametrize("ending", ["an end token", "max_new_tokens"])
@pytest.mark.parametrize("params", [GREEDY, replace(PICKY, seed=4)])
def test_a_perfect_draft_stops_where_the_text_would(
    cpu_llama, monkeypatch, params, ending
):
    text, _ = written(cpu_llama, params, 16)
    count = 7
    if ending == "an end token":
        params, count = replace(params, end_ids=text[6]), 16
    expected, _ = written(cpu_llama, params, count)

    def foresee(tokens, length):
        return text[len(tokens) - len(PROMPT) :][:length]

    monkeypatch.setattr(speculation, "look_back", foresee)
    found, steps = written(cpu_llama, params, count, speculate=4)
    assert found == expected
    assert steps == mk.ceil_div(len(found), 5)


@pytest.fixture(scope="module")
def near(make_llama):
    """Like `llama`, but not the same."""
    return LanguageModel.load(make_llama(rms_norm_eps=0.05), "float32")


def test_a_draft_model_changes_no_greedy_text(llama, near):
    expected, passes = written(llama, GREEDY, 20)
    found, fewer = written(llama, GREEDY, 20, speculate=3, draft_model=near)
    assert found == expected
    assert 5 < fewer < passes
    endless = replace(PICKY, seed=0, min_length=99)
    assert written(llama, endless, 20, speculate=3, draft_model=llama)[1] == 5


def test_a_draft_model_that_does_not_fit(llama, make_llama):
    other = LanguageModel.load(make_llama(vocab_size=300))
    with pytest.raises(ValueError, match="share the model's tokens"):
        Scheduler(llama, speculate=2, draft_model=other)
    with pytest.raises(ValueError, match="needs speculate"):
        Scheduler(llama, draft_model=llama)


def in_numpy(*args):
    """A verifier. It draws with the number of a row that it may never reach."""
    p, q, drafted, starts, uniforms = map(mk.asnumpy, args)
    tokens = np.full(len(p), -1)
    for row, end in pairwise(starts):
        while (x := drafted[row]) >= 0 and uniforms[row, 0] * q[row, x] < p[row, x]:
            tokens[row] = x
            row += 1
        sums = np.maximum(p[row] - q[row], 0).cumsum(dtype=float)
        tokens[row] = sums.searchsorted(uniforms[end - 1, 1] * sums[-1], "right")
    return tokens


@pytest.mark.parametrize("drafter", ["looking back", "a model"])
def test_a_verifier_changes_no_greedy_text(llama, near, monkeypatch, drafter):
    text, _ = written(llama, GREEDY, 20)

    def half_right(tokens, length):
        return [*text[len(tokens) - len(PROMPT) :][:2], 0][:length]

    monkeypatch.setattr(speculation, "look_back", half_right)
    options = {"speculate": 3, "draft_model": near if drafter == "a model" else None}
    found = written(llama, GREEDY, 20, verifier=in_numpy, **options)
    assert found == written(llama, GREEDY, 20, **options)
    assert found[0] == text and found[1] < 20


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda tokens: 1 // 0, "raised ZeroDivisionError"),
        (lambda tokens: tokens.tolist(), "must return an array of 3 whole numbers"),
        (lambda tokens: tokens[:1], "must return an array of 3 whole numbers"),
        (lambda tokens: tokens + 10**6, "should be a token"),
        (lambda tokens: tokens ^ 1, r"but p\[0, \d+\] is 0"),
        (lambda tokens: np.append(tokens[:2], -1), "needs the bonus token"),
    ],
)
def test_a_wrong_verifier_is_refused(llama, spoil, words):
    def verifier(*args):
        return spoil(in_numpy(*args))

    with pytest.raises(OverrideError, match=words):
        written(llama, GREEDY, 9, speculate=2, draft_model=llama, verifier=verifier)


def test_a_verifier_needs_drafts(llama):
    with pytest.raises(ValueError, match="verifier needs speculate"):
        Scheduler(llama, verifier=in_numpy)


def test_a_verifier_never_sees_nan(make_llama):
    model = LanguageModel.load(make_llama(num_hidden_layers=1), "float32")
    model.network.token_table[200] = np.nan
    scheduler = Scheduler(model, speculate=2, verifier=in_numpy)
    bad, good = scheduler.add([200], GREEDY, 5), scheduler.add(PROMPT, GREEDY, 5)
    scheduler.run()
    assert bad.finish_reason == "error"
    assert good.token_ids == written(model, GREEDY, 5)[0]


@pytest.mark.parametrize(
    ("drafter", "verifier"),
    [("looking back", None), ("a model", None), ("looking back", in_numpy)],
)
def test_the_distribution_is_the_target_model_s(
    llama, near, monkeypatch, drafter, verifier
):
    def chances_after(ids):
        logits = llama.logits(ids)[-1:]
        step = len(ids) - len(PROMPT)
        return sampling.probabilities(logits, PICKY, history=[ids], step=step)[0]

    first = chances_after(PROMPT)
    exact = {}
    for token in np.flatnonzero(first).tolist():
        second = chances_after([*PROMPT, token])
        exact |= {
            (token, each): first[token] * second[each]
            for each in np.flatnonzero(second)
        }

    likeliest = list(max(exact, key=exact.get))
    monkeypatch.setattr(speculation, "look_back", lambda _, count: likeliest[:count])
    draft_model = near if drafter == "a model" else None
    options = {"speculate": 2, "draft_model": draft_model, "verifier": verifier}
    scheduler = Scheduler(llama, 400, 3200, 8, prefill_tokens=10**6, **options)
    requests = [scheduler.add(PROMPT, replace(PICKY, seed=i), 3) for i in range(400)]
    scheduler.run()
    pairs = [tuple(request.token_ids[:2]) for request in requests]
    counts = [pairs.count(pair) for pair in exact]
    assert sum(counts) == 400
    expected = np.array(list(exact.values()), float)
    assert stats.chisquare(counts, 400 * expected / expected.sum()).pvalue > 0.001


@pytest.mark.parametrize("vocab_size", [5, 300])
def test_the_rejection_kernel(rng, vocab_size):
    rows = 2000
    p, q = np.zeros((2, rows, vocab_size), np.float32)
    p[:, [0, 1, 2, -1]] = chances = [0.1, 0.2, 0.3, 0.4]
    q[:, [0, 2, 3]] = [0.6, 0.3, 0.1]
    drafted = rng.choice([0, 2, 3], rows, p=[0.6, 0.3, 0.1]).astype(np.int32)
    q[:200] = 0
    drafted[:200] = -1
    args = p, q, drafted, rng.random((rows, 2), np.float32)
    tokens = mk.asnumpy(launchers.rejection_sample(*map(mk.asarray, args)))
    counts = np.bincount(tokens, minlength=vocab_size)[[0, 1, 2, -1]]
    assert stats.chisquare(counts, rows * np.array(chances)).pvalue > 0.001
    assert (tokens[drafted == 2] == 2).all()
    assert (tokens == drafted)[200:].mean() == pytest.approx(0.4, abs=0.04)

    p[199] = np.nan
    with mk.xray() as reports:
        some = launchers.rejection_sample(*(each[198:204] for each in args))
    assert not reports[0].findings
    assert some.tolist() == [tokens[198], -1, *tokens[200:204]]
