"""A step in which prompts, cut into tiles, share a batch with single tokens."""

import numpy as np
import pytest

import minikernels as mk
from minikernels.attention import reference
from minikernels.lm.batch import TILE, Chunk, Layout, fill, tiles_in
from minikernels.lm.tuned.launchers import attend


def random_step(rng, page_size, longest):
    """Some single tokens and some prompts, each on shuffled pages of its own."""
    lengths = [1] * rng.choice([0, 1, 5, 70])
    singles = len(lengths)
    lengths += rng.choice([1, 63, 64, 65, longest], rng.integers(1, 4)).tolist()
    starts = rng.choice([0, 3, 128, longest], len(lengths)).tolist()
    counts = [
        mk.ceil_div(a + b, page_size) for a, b in zip(starts, lengths, strict=True)
    ]
    pages = np.split(1 + rng.permutation(sum(counts)), np.cumsum(counts)[:-1])
    chunks = [
        Chunk([number + 1] * length, start, own.tolist())
        for number, (length, start, own) in enumerate(
            zip(lengths, starts, pages, strict=True)
        )
    ]
    tiles = tiles_in(chunks[singles:], singles) + int(rng.integers(2))
    layout = Layout(singles, tiles, max(counts))
    numbers = np.zeros(layout.size, np.int32)
    fill(layout.batch_in(numbers), chunks[:singles], chunks[singles:], page_size)
    return chunks, layout, numbers


def check_attention(rng, dtype, heads, kv_heads, head_dim, page_size, longest):
    chunks, layout, numbers = random_step(rng, page_size, longest)
    batch = layout.batch_in(numbers)
    pages = 1 + sum(len(chunk.pages) for chunk in chunks)
    caches = np.full((2, pages, kv_heads, page_size, head_dim), np.nan, dtype)
    q = rng.normal(0, 1, (layout.tokens, heads, head_dim)).astype(dtype)
    expected = {}
    for chunk in chunks:
        k, v = rng.normal(0, 1, (2, chunk.end, kv_heads, head_dim)).astype(dtype)
        page, place = np.divmod(np.arange(chunk.end), page_size)
        caches[0][np.take(chunk.pages, page), :, place] = k
        caches[1][np.take(chunk.pages, page), :, place] = v
        rows = np.flatnonzero(batch.ids == chunk.ids[0])
        assert batch.positions[rows].tolist() == list(range(chunk.start, chunk.end))
        dense = (each.swapaxes(0, 1)[None] for each in (q[rows], k, v))
        results = reference.prefill(*dense)[0].swapaxes(0, 1)
        expected.update(zip(rows, results, strict=True))
    assert (batch.slots >= 0).sum() == len(expected)

    arrays = map(mk.asarray, (q, *caches))
    found = mk.asnumpy(attend(*arrays, layout.batch_in(mk.asarray(numbers))))
    found = found.reshape(q.shape)[list(expected)].astype(float)
    tolerance = {"float32": 1e-5, "float16": 4e-3, "bfloat16": 3e-2}[dtype]
    np.testing.assert_allclose(found, np.array([*expected.values()]), atol=tolerance)


def test_every_token_attends_to_its_own_sequence(rng):
    for _ in range(8):
        check_attention(rng, "float32", 2, 1, 8, 4, 130)


def test_a_prompt_s_last_token_takes_no_tile_of_its_own():
    assert tiles_in([Chunk([0] * (4 * TILE - 1), 0, [])], singles=1) == 4


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "heads", "kv_heads", "head_dim", "page_size"),
    [
        ("float16", 3, 3, 64, 16),
        ("float16", 8, 2, 64, 8),
        ("float16", 7, 1, 64, 24),
        ("float16", 2, 2, 128, 256),
        ("float16", 3, 1, 192, 16),
        ("float16", 4, 2, 256, 32),
        ("float16", 4, 2, 80, 16),
        ("float16", 3, 3, 8, 16),
        ("float16", 4, 1, 136, 16),
        ("float16", 4, 2, 64, 5),
        pytest.param("bfloat16", 9, 3, 64, 16, marks=pytest.mark.bfloat16),
        pytest.param("bfloat16", 14, 2, 128, 16, marks=pytest.mark.bfloat16),
    ],
)
def test_the_same_on_a_gpu(rng, dtype, heads, kv_heads, head_dim, page_size):
    for longest in 129, 200, 333, 700:
        check_attention(rng, dtype, heads, kv_heads, head_dim, page_size, longest)
