"""The tuned sampler draws the token that the staged one does, on every route."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minikernels as mk
from minikernels import sampling
from minikernels.runtime import Graph
from minikernels.sampling import Sampler, SamplingParams, kernels, reference
from minikernels.sampling.fused.launch import chunk_for

LOWEST = np.finfo(np.float32).min
SHAPES = {
    "zipf": lambda rng, shape: 12 - 1.3 * np.log(1 + shape[1] * rng.random(shape)),
    "normal": lambda rng, shape: rng.normal(-90, 3, shape),
    "nearly flat": lambda rng, shape: rng.normal(0, 0.01, shape),
    "flat": lambda rng, shape: np.zeros(shape),
    "ties": lambda rng, shape: rng.integers(-2, 2, shape),
    "sorted": lambda rng, shape: np.sort(rng.normal(0, 2, shape)),
    "steep": lambda rng, shape: rng.normal(0, 300, shape),
    "masked": lambda rng, shape: np.where(
        np.arange(shape[1]) % 997, -np.inf, rng.standard_normal(shape)
    ),
}
FILTERS = [
    {},
    {"min_p": 0.1},
    {"temperature": 0},
    {"top_k": 50, "top_p": 0.9},
    {"top_k": 200, "min_p": 0.2},
    {"top_k": 3000},
    {"top_k": 5000, "top_p": 0.97},
    {"top_p": 0.9},
    {"top_p": 0.9999},
    {"top_p": 0.8, "min_p": 0.05},
]


def logits_of(kind, rng, rows, vocab_size):
    return SHAPES[kind](rng, (rows, vocab_size)).astype(np.float32)


def same_tokens(logits, params, **options):
    tokens = sampling.sample(logits, params, **options)
    np.testing.assert_array_equal(
        tokens, sampling.sample(logits, params, **options, fused=False)
    )
    return tokens


@given(
    seed=st.integers(0, 2**32 - 1),
    kind=st.sampled_from(list(SHAPES)),
    vocab_size=st.sampled_from([31, 33, 1025, 2047, 2049, 8193, 20_011]),
)
def test_random_settings(seed, kind, vocab_size):
    rng = np.random.default_rng(seed)
    rows = rng.integers(1, 9)
    logits = logits_of(kind, rng, rows, vocab_size + rng.integers(3))
    # Penalties matter only where they move a likely token.
    best = np.argsort(-logits[:, :vocab_size])[:, :20]
    history = np.hstack(
        [
            best[:, rng.integers(0, 20, 30)],
            rng.integers(-1, vocab_size, (rows, rng.integers(1500))),
        ]
    )
    params = [
        SamplingParams(
            **{"temperature": rng.choice([0.05, 0.8, 1, 50]), **rng.choice(FILTERS)},
            repetition_penalty=rng.choice([1, 0.8, 1.3]),
            presence_penalty=rng.choice([0, 0.7]),
            frequency_penalty=rng.choice([0, -0.1, 0.4]),
            min_length=rng.integers(4),
            end_ids=best[row, : rng.integers(4)],
            seed=seed + row,
        )
        for row in range(rows)
    ]
    bias = [None, rng.standard_normal(vocab_size), rng.standard_normal(logits.shape)][
        rng.integers(3)
    ]
    same_tokens(
        logits,
        params,
        history=history,
        step=rng.integers(0, 4, rows),
        bias=bias,
        vocab_size=vocab_size,
    )


@pytest.mark.parametrize("kind", SHAPES)
def test_every_filter_on_every_shape_of_logits(kind, rng):
    params = [
        SamplingParams(**settings, seed=seed)
        for seed, settings in enumerate(FILTERS * 2)
    ]
    logits = logits_of(kind, rng, len(params), 20_011)
    for row, token in enumerate(same_tokens(logits, params)):
        assert (
            reference.probabilities(logits[row], params[row], np.empty(0, int))[token]
            > 0
        )


@pytest.mark.parametrize("kind", ["normal", "nearly flat", "flat", "ties", "sorted"])
def test_a_lone_row_that_several_blocks_share(kind, rng):
    logits = logits_of(kind, rng, 1, 20_011)
    history = rng.integers(0, 20_011, (1, 2000))
    for seed, settings in enumerate(FILTERS[5:] * 2):
        same_tokens(
            logits,
            SamplingParams(**settings, presence_penalty=-0.5, seed=seed),
            history=history,
        )


@pytest.mark.parametrize("rows", [1, 7])
def test_a_row_that_is_read_whole_a_third_time(rows, rng):
    """Nearly every group has a token that top-p keeps."""
    logits = rng.standard_normal((rows, 20_011), np.float32)
    history = rng.integers(0, 20_011, (rows, 2000))
    extras = {"min_p": 0.05}, {"frequency_penalty": 1}, {"min_length": 1, "end_ids": 9}
    for seed, extra in enumerate(({}, *extras)):
        params = SamplingParams(top_p=0.9, seed=seed, **extra)
        same_tokens(logits, params, history=history, bias=logits[0] / 2)
    with mk.xray() as reports:
        sampling.sample(logits[:1], SamplingParams(top_p=0.9))
    assert [report.findings for report in reports] == [[], [], []]
    assert reports[-1].arrays["logits"].bytes_read == 4 * 20_011


@pytest.mark.parametrize("best", [127, 128, 129, 256, 257, 700])
def test_a_k_at_or_near_a_gap_in_the_logits(best, rng):
    """Just the best tokens are candidates, on either side of each route's limit."""
    logits = rng.permuted(np.tile(np.arange(20_011) < best, (12, 1)), axis=1).astype(
        np.float32
    )
    params = [
        SamplingParams(top_k=best + row % 3 - 1, top_p=(1, 0.9)[row % 2], seed=row)
        for row in range(12)
    ]
    same_tokens(logits, params)


@pytest.mark.parametrize("dtype", kernels.TYPES, ids=str)
def test_gpt2s_vocabulary_in_each_type(dtype, rng):
    logits = logits_of("zipf", rng, len(FILTERS), 50_257).astype(dtype)
    params = [
        SamplingParams(**settings, repetition_penalty=1.2, seed=1)
        for settings in FILTERS
    ]
    same_tokens(
        logits, params, history=np.argsort(-logits.astype(np.float32))[:, :40:2]
    )


def test_a_batch_that_fills_any_gpu_with_large_chunks(rng):
    params = [
        SamplingParams(**each, repetition_penalty=1.5, seed=seed)
        for seed, each in enumerate(FILTERS * 12)
    ]
    logits = logits_of("normal", rng, len(params), 16_411)
    same_tokens(
        logits,
        params,
        history=np.argsort(-logits)[:, :40:2],
        bias=rng.standard_normal(16_411),
    )


def test_the_largest_vocabulary(rng):
    logits = logits_of("normal", rng, 3, 2**20)
    params = [
        SamplingParams(**settings, seed=1)
        for settings in ({}, {"top_k": 5}, {"top_p": 0.9})
    ]
    same_tokens(logits, params)
    logits[:, -1] = 0
    assert sampling.sample(logits, params).tolist() == [2**20 - 1] * 3


def test_a_history_of_100_000_tokens(rng):
    params = [
        SamplingParams(temperature=0, frequency_penalty=penalty) for penalty in (1, -1)
    ]
    history = rng.integers(0, 3000, (2, 100_000))
    counts = [np.bincount(row) for row in history]
    tokens = same_tokens(np.zeros((2, 3000), np.float32), params, history=history)
    assert tokens.tolist() == [counts[0].argmin(), counts[1].argmax()]


@pytest.mark.parametrize("mask", [-np.inf, LOWEST])
def test_the_minimum_length_yields_on_every_route(mask):
    logits = np.full((len(FILTERS), 5000), mask, np.float32)
    ends = [7, 2100, 4999]
    logits[:, ends] = 5, 4, 4.5
    params = [
        SamplingParams(**each, min_length=1, end_ids=ends, presence_penalty=50, seed=3)
        for each in FILTERS
    ]
    assert set(same_tokens(logits, params, history=[[7]] * len(FILTERS)).tolist()) <= {
        2100,
        4999,
    }


def test_one_sampler_over_changing_inputs(rng):
    """Nothing that a call leaves in scratch memory may count in the next."""
    params = [
        SamplingParams(**settings, frequency_penalty=0.5, seed=2)
        for settings in FILTERS
    ]
    sampler = Sampler(params, len(params))
    for step, (kind, vocab_size) in enumerate(
        [("flat", 6000), ("zipf", 6000), ("masked", 2500), ("ties", 9000)]
    ):
        logits = logits_of(kind, rng, len(params), vocab_size)
        history = rng.integers(0, 2500, (len(params), 900))
        expected = sampling.sample(
            logits, params, history=history, step=step, fused=False
        )
        np.testing.assert_array_equal(sampler(logits, history, step), expected)


@pytest.mark.parametrize("settings", [{"top_k": 5}, {"top_p": 0.7}])
def test_a_graph_of_several_steps_with_a_history_that_fills_up(settings, rng):
    params = SamplingParams(**settings, frequency_penalty=2, seed=4)
    host = logits_of("zipf", rng, 1, 9000)
    sampler = Sampler(params, 1)
    logits = mk.asarray(host)
    steps = mk.asarray(np.arange(8, dtype=np.int32))
    history = mk.asarray(np.full((1, 8), -1, np.int32))

    def eight_tokens():
        history.fill(-1)
        for step in range(8):
            sampler(
                logits, history, steps[step : step + 1], out=history[0, step : step + 1]
            )

    eight_tokens()
    Graph(eight_tokens)()
    expected = []
    for step in range(8):
        expected += sampling.sample(
            host, params, history=[expected], step=step, fused=False
        ).tolist()
    assert mk.asnumpy(history).tolist() == [expected]


@pytest.mark.parametrize("kind", ["zipf", "ties", "masked"])
def test_no_route_has_a_finding(kind, rng):
    logits = logits_of(kind, rng, len(FILTERS), 6001)
    history = rng.integers(-1, 6001, (len(FILTERS), 300))
    # Of a masked row these are all that is left, so the minimum length yields.
    ends = range(0, 6001, 997)
    params = [
        SamplingParams(
            **each, frequency_penalty=0.1, min_length=1, end_ids=ends, seed=0
        )
        for each in FILTERS
    ]
    with mk.xray() as reports:
        sampling.sample(logits, params, history=history)
        for alone in params[5:]:  # A lone row gets several blocks.
            sampling.sample(logits[:1], alone, history=history[:1])
    assert [
        str(report) for report in reports if report.findings or report.warnings
    ] == []


@pytest.mark.parametrize(
    ("settings", "passes"), [({"top_k": 50, "top_p": 0.9}, 1), ({"top_p": 0.9}, 2)]
)
def test_passes_over_the_logits(settings, passes, rng):
    logits = logits_of("zipf", rng, 1, 65_536)
    params = SamplingParams(**settings, temperature=0.8, seed=0)
    with mk.xray() as reports:
        sampling.sample(logits, params)
    read, written = (
        sum(each.counters[f"global_{way}_sectors"] for each in reports) * 32
        for way in ("load", "store")
    )
    # The rest is the group maxima, which each block of the last kernel reads.
    assert passes <= read / logits.nbytes < (1.4 if passes == 1 else 3.2)
    sectors = sum(each.arrays["logits"].load_sectors for each in reports)
    assert 32 * sectors / logits.nbytes < passes + 0.3
    assert written < 0.1 * logits.nbytes


def test_one_row_is_split_over_the_sms():
    assert 128_256 / chunk_for(1, 128_256, sm_count=132) > 120
    assert chunk_for(256, 128_256, sm_count=132) == 8192
