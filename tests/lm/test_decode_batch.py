"""The persistent batch, against the plain `fill`."""

import numpy as np

from minikernels.lm.batch import Chunk, Layout, fill
from minikernels.lm.tuned.decode_batch import DecodeBatch


def test_it_gives_what_fill_gives_while_sequences_grow_join_and_leave(rng):
    layout = Layout(singles=6, tiles=0, table_width=9, one_new_key=True)
    kept = DecodeBatch(layout, page_size=3)
    decodes = []
    for _ in range(300):
        decodes = [each for each in decodes if each.start < 26 and rng.random() < 0.9]
        if len(decodes) < 6 and rng.random() < 0.5:
            new = Chunk([], int(rng.integers(20)), [])
            decodes.insert(rng.integers(len(decodes) + 1), new)
        for chunk in decodes:
            chunk.ids = [int(rng.integers(-6, 99))]
            chunk.start += 1
            while 3 * len(chunk.pages) < chunk.end:
                chunk.pages.append(int(rng.integers(4)))  # In place, as a batcher does.

        kept.fill(decodes)
        found = layout.batch_in(kept.numbers.copy())
        expected = layout.batch_in(np.zeros(layout.size, np.int32))
        fill(expected, decodes, [], 3)
        is_unused = 3 * np.arange(9) >= expected.seq_lens[:, None]
        found.block_table[is_unused] = 0
        np.testing.assert_equal(vars(found), vars(expected))
