"""A step's grammar masks, as llguidance makes them on the host."""

from collections.abc import Callable

import numpy as np

from ..runtime import Array, empty_pinned
from .grammar import mask_filler
from .request import Request

# For a row of logits: its request, and the drafted tokens that come before the row.
Row = tuple[Request, list[int]]


class Masks:
    """Makes a mask for each row that has a grammar.

    `bits[i]` is for row `rows[i]` of the logits. Its memory is kept from step to step,
    which saves the host some time in each.
    """

    def __init__(self) -> None:
        self.bits = np.empty((0, 0), np.int32)
        self.rows: list[int] = []

    def make(self, logits: Array, rows: list[Row]) -> None:
        """A row after a drafted token that the grammar forbids needs no mask."""
        self.rows = []
        # A grammar is in one place at a time, so a request's rows take turns.
        for drafted in sorted({len(draft) for _, draft in rows}):
            if fill := self._add(logits, rows, drafted):
                fill()

    def prepare(self, logits: Array, rows: list[Row]) -> Callable[[], None] | None:
        """The first half of `make`, for rows with no drafts.

        The result does the rest, in any thread. It is None if no row needs a mask.
        """
        self.rows = []
        return self._add(logits, rows, drafted=0)

    def _add(
        self, logits: Array, rows: list[Row], drafted: int
    ) -> Callable[[], None] | None:
        """Adds the rows that follow this many drafted tokens. The result fills them."""
        first = len(self.rows)
        grammars = []
        for row, (request, draft) in enumerate(rows):
            grammar = request.grammar
            if not grammar or request.finish_reason or len(draft) != drafted:
                continue
            if grammar.move_to(request.tokens, request.prompt_length, draft):
                grammars.append(grammar)
                self.rows.append(row)
        if not grammars:
            return None
        if len(self.bits) < len(rows):
            # Pinned memory is slow to allocate, so a growing batch gets some to spare.
            shape = 2 * len(rows), grammars[0].words
            self.bits = empty_pinned(logits, shape, np.int32)
        return mask_filler(self.bits[first:], grammars)
