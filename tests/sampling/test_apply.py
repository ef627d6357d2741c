import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minikernels import sampling
from minikernels.sampling import reference

TYPES = {np.float32: 1e-6, np.float16: 1e-3, ml_dtypes.bfloat16: 8e-3}
every_type = pytest.mark.parametrize("dtype", TYPES)
seeds = st.integers(0, 2**32 - 1)


def random_logits(rng, dtype):
    return rng.normal(
        0, 8, (rng.integers(1, 6), rng.choice([1, 2, 31, 64, 258, 2049, 4100]))
    ).astype(dtype)


def assert_close(found, expected, dtype):
    assert found.dtype == dtype
    expected = np.maximum(expected, float(ml_dtypes.finfo(dtype).min))
    np.testing.assert_allclose(
        found.astype(np.float64), expected, rtol=TYPES[dtype], atol=1e-5
    )


@every_type
@given(
    seed=seeds,
    each_row=st.booleans(),
    padding=st.integers(0, 3),
    bias_shape=st.integers(0, 2),
)
def test_temperature(dtype, seed, each_row, padding, bias_shape):
    rng = np.random.default_rng(seed)
    logits = random_logits(rng, dtype)
    (rows, width) = logits.shape
    before = logits.copy()
    vocab_size = max(width - padding, 1)
    temperature = rng.choice([0, 0.3, 1, 1.7], rows if each_row else None)
    bias = [
        None,
        rng.standard_normal(vocab_size, "f4"),
        rng.standard_normal((rows, width), "f4"),
    ][bias_shape]
    found = sampling.apply_temperature(
        logits, temperature, bias=bias, vocab_size=vocab_size
    )
    biases = np.broadcast_to(
        0 if bias is None else bias[..., :vocab_size], (rows, vocab_size)
    )
    expected = np.full((rows, width), -np.inf)
    for row, each in enumerate(np.broadcast_to(temperature, rows)):
        expected[row, :vocab_size] = reference.temperature(
            logits[row, :vocab_size], each, biases[row]
        )
    assert_close(found, expected, dtype)
    np.testing.assert_array_equal(logits, before)


@every_type
@pytest.mark.parametrize("kind", ["multiplicative", "additive"])
@given(seed=seeds, length=st.sampled_from([1, 5, 33, 700]))
def test_repetition(dtype, kind, seed, length):
    rng = np.random.default_rng(seed)
    logits = random_logits(rng, dtype)
    history = rng.integers(-1, logits.shape[1], (len(logits), length))
    penalties = rng.uniform(0.5, 2, len(logits))
    define = reference.repetition if kind == "multiplicative" else reference.presence
    expected = [
        define(*row)
        for row in zip(logits.astype(np.float64), history, penalties, strict=True)
    ]
    assert_close(
        sampling.apply_repetition_penalty(logits, history, penalties, kind=kind),
        expected,
        dtype,
    )


@every_type
@given(seed=seeds)
def test_min_length(dtype, seed):
    rng = np.random.default_rng(seed)
    logits = random_logits(rng, dtype)
    generated, min_lengths = rng.integers(0, 4, (2, len(logits)))
    end_ids = rng.integers(-1, logits.shape[1], (len(logits), 3))
    rows = zip(logits.astype(np.float64), generated, min_lengths, end_ids, strict=True)
    expected = [reference.min_length(*row) for row in rows]
    assert_close(
        sampling.apply_min_length(logits, generated, min_lengths, end_ids),
        expected,
        dtype,
    )


@pytest.mark.parametrize("temperature", [1e-60, [1e-60]])
def test_a_temperature_too_small_for_float32_is_not_0(temperature):
    np.testing.assert_allclose(
        sampling.apply_temperature(np.float32([[1, -2]]), temperature),
        [[1e6, -2e6]],
        1e-6,
    )


def test_more_rows_than_a_block_has_threads(rng):
    logits = rng.standard_normal((1025, 3), np.float32)
    temperatures = rng.uniform(0.5, 2, 1025)
    np.testing.assert_allclose(
        sampling.apply_temperature(logits, temperatures),
        logits / temperatures[:, None],
        1e-5,
    )
    held_back = sampling.apply_min_length(logits, 0, 1, 2)
    assert (held_back[:, 2] == np.finfo(np.float32).min).all()
    np.testing.assert_array_equal(held_back[:, :2], logits[:, :2])


@pytest.mark.parametrize("width", [3, 4])
def test_float16_saturates(width):
    logits = np.array([[20, -60000, -np.inf, 0]], np.float16)[:, :width]
    assert sampling.apply_temperature(logits, 1e-4).tolist() == [
        [65504, -65504, -np.inf, 0][:width]
    ]
    np.testing.assert_array_equal(sampling.apply_temperature(logits, [0]), logits)
    assert sampling.apply_repetition_penalty(logits, [[1, 2]], 2)[0, :3].tolist() == [
        20,
        -65504,
        -np.inf,
    ]


@pytest.mark.parametrize(
    ("logits", "history", "expected"),
    [([2, 2, 2], [1, -1], [2, 1, 2]), ([8, 3], [0, 0, 0], [4, 3])],
)
def test_a_token_is_penalised_once_and_padding_never(logits, history, expected):
    assert sampling.apply_repetition_penalty(
        np.float32([logits]), [history], 2
    ).tolist() == [expected]


def test_a_history_of_100_000_tokens(rng):
    logits = rng.normal(0, 4, (2, 50_257)).astype(np.float32)
    history = rng.integers(0, 50_257, (2, 100_000))
    expected = [
        reference.repetition(*row, 1.3) for row in zip(logits, history, strict=True)
    ]
    np.testing.assert_allclose(
        sampling.apply_repetition_penalty(logits, history, 1.3), expected, 1e-6
    )


def test_the_forms_of_end_ids():
    def masked(end_ids, rows=2):
        return [
            np.flatnonzero(row).tolist()
            for row in sampling.apply_min_length(np.zeros((rows, 4)), 0, 1, end_ids)
        ]

    assert masked(1) == masked([1]) == [[1], [1]]
    assert masked((1, 2)) == [[1, 2], [1, 2]]
    assert masked([1, 2]) == masked(np.array([1, 2])) == [[1], [2]]
    assert masked([(3, 1), ()]) == [[1, 3], []]
    assert masked([1, 2], rows=1) == [[1, 2]]
    with pytest.raises(ValueError, match=r"end_ids .* pass a tuple"):
        masked([0, 1, 2])


def test_other_inputs():
    assert sampling.apply_temperature(np.ones((1, 2)), 2).dtype == np.float64
    assert sampling.apply_temperature([[1, 2]], 2).dtype == np.float32
    assert sampling.apply_temperature(np.ones((0, 2), np.float32), 2).shape == (0, 2)
    ragged = sampling.apply_repetition_penalty(
        np.ones((2, 2), np.float32), [[], [1, 1]], 1, kind="additive"
    )
    assert ragged.tolist() == [[1, 1], [1, 0]]
