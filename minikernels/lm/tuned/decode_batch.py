"""A persistent batch: the host keeps a pass's inputs, and writes only what changes."""

from collections.abc import Sequence

import numpy as np

from ..batch import Chunk, Layout


class DecodeBatch:
    """A faster `fill`, for a step in which each sequence has one token.

    Most of a batch is its block table, and a row of that seldom changes. What is left
    after a row's last page is an older row's, and no kernel uses it.
    """

    def __init__(self, layout: Layout, page_size: int) -> None:
        self.numbers = np.zeros(layout.size, np.int32)
        self._batch = layout.batch_in(self.numbers)
        self._page_size = page_size
        # Each row's pages, as the block table has them.
        self._pages: list[list[int]] = [[] for _ in range(layout.singles)]

    def fill(self, decodes: Sequence[Chunk]) -> None:
        batch = self._batch
        size = self._page_size
        ids = [0] * batch.singles
        positions = [0] * batch.singles
        slots = [-1] * batch.singles
        seq_lens = [0] * batch.singles
        for row, chunk in enumerate(decodes):
            pages = chunk.pages
            position = chunk.start
            ids[row] = chunk.ids[0]
            positions[row] = position
            slots[row] = pages[position // size] * size + position % size
            seq_lens[row] = position + 1
            if pages != self._pages[row]:
                self._pages[row] = []  # It stays so if this is interrupted.
                batch.block_table[row, : len(pages)] = pages
                self._pages[row] = list(pages)
        batch.ids[:] = ids
        batch.positions[:] = positions
        batch.slots[:] = slots
        batch.seq_lens[:] = seq_lens
