"""What some requests need around a draw: a logit bias, a grammar, log-probabilities.

The bias and the mask change the logits before the sampler sees them. So they work with
any sampler and any verifier, and a step that has none of them launches nothing.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ..runtime import Array, Call, start_download
from ..sampling import launchers
from .constraints import Constraints
from .masks import Masks, Row
from .request import Request


def rows_of(
    requests: list[Request], drafts: list[list[int]] | None = None
) -> Iterator[Row]:
    """A row for each request, and one more after each token of its draft."""
    for index, request in enumerate(requests):
        yield request, []
        if drafts:
            for count in range(1, len(drafts[index]) + 1):
                yield request, drafts[index][:count]


class Extras:
    """Knows which of a scheduler's requests have extras, so that others pay nothing."""

    def __init__(self, constraints: Constraints) -> None:
        self.masks = Masks()
        self._constraints = constraints
        self._constrained: set[Request] = set()
        self._scored: set[Request] = set()
        self._own_logits: Array = None

    def add(self, request: Request) -> None:
        if request.grammar or request.logit_bias:
            self._constrained.add(request)
        if request.top_logprobs is not None:
            self._scored.add(request)

    def remove(self, request: Request) -> None:
        self._constrained.discard(request)
        self._scored.discard(request)

    def keep_logits(self, logits: Array) -> None:
        """Copies the model's own logits for `start_logprobs`, before any change."""
        self._own_logits = None
        if self._scored and len(logits):
            with Call(logits=logits) as call:
                self._own_logits = call.copy(logits)

    def constrain(self, logits: Array, rows: Iterable[Row]) -> None:
        """Applies each row's logit bias and its grammar's mask, in place."""
        if not self.has_constraints:
            return
        rows = list(rows)
        # On a GPU, the forward pass is still running while the host makes these.
        self.masks.make(logits, rows)
        self.set_constraints(rows)
        self._constraints.upload_masks()
        self._constraints.apply(logits)

    @property
    def has_constraints(self) -> bool:
        return bool(self._constrained)

    def set_constraints(self, rows: list[Row]) -> None:
        """Tells the device of the biases, and of which rows have masks."""
        self._constraints.set_biases([request.logit_bias for request, _ in rows])
        self._constraints.set_masks(self.masks.bits, self.masks.rows)

    def start_logprobs(
        self, tokens: Array, rows: Iterable[Row], places: list[int]
    ) -> Callable[[], None]:
        """Starts to score the drawn tokens. The result waits for the scores.

        `places` says where each token will be in its reply.
        """
        if self._own_logits is None:
            return lambda: None
        return _start_logprobs(self._own_logits, tokens, list(rows), places)


def _start_logprobs(
    logits: Array, tokens: Array, rows: list[Row], places: list[int]
) -> Callable[[], None]:
    most = max(request.top_logprobs or 0 for request, _ in rows)
    with Call(logits=logits) as call:
        ids = call.empty((len(rows), 1 + most), np.int32)
        logprobs = call.empty(ids.shape, np.float32)
        launchers.top_logprobs(logits, call.input(tokens, np.int32), ids, logprobs)
        wait_for_ids = start_download(ids)
        wait_for_logprobs = start_download(logprobs)

    def finish() -> None:
        found = zip(wait_for_ids().tolist(), wait_for_logprobs().tolist(), strict=True)
        for (request, _), place, (ids, values) in zip(rows, places, found, strict=True):
            if request.top_logprobs is not None:
                pairs = zip(ids[: 1 + request.top_logprobs], values, strict=False)
                request.note_logprobs(place, dict(pairs))

    return finish
