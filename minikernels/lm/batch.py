"""The tokens that go through the model together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..runtime import Array, ceil_div
from ..sampling import SamplingParams

TILE = 64  # The queries of a block of attention's `tensor_core` rung.


@dataclass(slots=True)  # Quicker to make than a NamedTuple, and a step makes many.
class Chunk:
    """A run of one sequence's tokens, from position `start` on.

    `pages` are the sequence's pages in the KV cache, with room for these tokens.
    """

    ids: Sequence[int]
    start: int
    pages: Sequence[int]

    @property
    def end(self) -> int:
        return self.start + len(self.ids)


class Draws(NamedTuple):
    """For each row of logits: its settings, its tokens so far, and how many are new."""

    params: list[SamplingParams]
    histories: list[Sequence[int]]
    steps: list[int]

    def history_table(self, width: int = 0) -> np.ndarray:
        """The histories, padded with -1."""
        width = width or max(map(len, self.histories))
        table = np.full((len(self.histories), width), -1, np.int32)
        for row, history in zip(table, self.histories, strict=True):
            row[: len(history)] = history
        return table


@dataclass(frozen=True)
class Batch:
    """Tokens of any sequences, end to end. The arrays are int32.

    `block_table` and `seq_lens` have a row for each of the first `singles` tokens. If
    there are prompts, all the tokens are also cut into tiles, which have a row each
    after those. A tile's tokens can share their loads of the keys, but only the tuned
    attention takes tiles.
    """

    ids: Array  # Each token's number in the vocabulary.
    positions: Array  # Its place in its sequence.
    slots: Array  # Where its key and value go in the KV cache. Padding has -1.
    seq_lens: Array  # How many keys it sees.
    block_table: Array  # The pages that they are in.
    singles: int
    one_new_key: bool = False  # Whether no two tokens are of the same sequence.


class Layout(NamedTuple):
    """A batch's sizes. Its arrays lie end to end, so one copy uploads them all."""

    singles: int
    tiles: int
    table_width: int
    one_new_key: bool = False

    @property
    def tokens(self) -> int:
        return TILE * self.tiles if self.tiles else self.singles

    @property
    def size(self) -> int:
        return 3 * self.tokens + (self.singles + self.tiles) * (1 + self.table_width)

    def batch_in(self, memory: Array) -> Batch:
        tokens = self.tokens
        rows = self.singles + self.tiles
        ids, positions, slots = memory[: 3 * tokens].reshape(3, tokens)
        seq_lens = memory[3 * tokens : 3 * tokens + rows]
        table = memory[3 * tokens + rows : self.size].reshape(rows, self.table_width)
        return Batch(
            ids, positions, slots, seq_lens, table, self.singles, self.one_new_key
        )


def widened(needed: int, width: int) -> int:
    """The first of `width`, 4 times that, 16 times and so on that is enough."""
    while width < needed:
        width *= 4
    return width


def tiles_in(chunks: Sequence[Chunk], singles: int = 0) -> int:
    """How many tiles these chunks need. The singles go in the first one's padding."""
    if not chunks:
        return 0
    lengths = [len(chunk.ids) for chunk in chunks]
    lengths[0] += singles
    return sum(ceil_div(length, TILE) for length in lengths)


def fill(
    batch: Batch, singles: Sequence[Chunk], tiled: Sequence[Chunk], page_size: int
) -> None:
    """Writes chunks into a batch of zeros on the host. What is left over is padding."""
    batch.slots[:] = -1
    ids = []
    positions = []
    slots = []
    tables = []
    for chunk in singles:
        pages = chunk.pages
        for position, token in enumerate(chunk.ids, chunk.start):
            ids.append(token)
            positions.append(position)
            slots.append(
                pages[position // page_size] * page_size + position % page_size
            )
            tables.append(pages)
    _fill_rows(batch.block_table[: len(ids)], tables)
    batch.ids[: len(ids)] = ids
    batch.positions[: len(ids)] = positions
    batch.slots[: len(ids)] = slots
    batch.seq_lens[: len(ids)] = batch.positions[: len(ids)] + 1

    # A causal mask is aligned at the end, so a chunk's padding goes before its tokens.
    end = len(batch.ids)
    for chunk in reversed(tiled):
        pages = chunk.pages
        tiles = ceil_div(len(chunk.ids), TILE)
        tokens = slice(end - len(chunk.ids), end)
        at = np.arange(chunk.start, chunk.end)
        batch.ids[tokens] = chunk.ids
        batch.positions[tokens] = at
        batch.slots[tokens] = (
            np.take(pages, at // page_size) * page_size + at % page_size
        )
        end -= TILE * tiles
        first_row = batch.singles + end // TILE
        rows = slice(first_row, first_row + tiles)
        batch.seq_lens[rows] = at[-1] + 1 - TILE * np.arange(tiles)[::-1]
        batch.block_table[rows, : len(pages)] = pages


def _fill_rows(table: np.ndarray, rows: list[Sequence[int]]) -> None:
    """Fills the start of each row. One NumPy call is faster than one for each."""
    lengths = np.fromiter(map(len, rows), np.int32)
    is_used = np.arange(table.shape[1]) < lengths[:, None]
    table[is_used] = np.fromiter(chain.from_iterable(rows), np.int32)
