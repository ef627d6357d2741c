"""A step's logit biases and grammar masks, on their way from the host to the logits."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from ..runtime import Array, empty_beside, start_upload
from ..sampling import launchers
from .batch import widened


class Constraints:
    """Keeps the biases and the masks on the device, and applies them.

    Their lists are padded to a few sizes, each with memory of its own. So a CUDA graph
    can repeat `apply` in any step that has the same `sizes`.
    """

    def __init__(self, beside: Array) -> None:
        self._beside = beside
        self._memory: dict[Hashable, Array] = {}
        self._bias_arguments: list[Array] = []
        self._masks: Array = None
        self._rows: Array = None
        self._masks_on_host = np.empty((0, 0), np.int32)
        # What was last uploaded. Each is None meanwhile, in case that is interrupted.
        self._last_biases: list[Mapping[int, float]] | None = None
        self._last_rows: list[int] | None = None

    @property
    def sizes(self) -> Hashable:
        """The padded sizes of the biases and of the masks, or None for none."""
        biases = len(self._bias_arguments[0]) if self._bias_arguments else None
        masks = self._masks.shape if self._last_rows else None
        return biases, masks

    def set_biases(self, biases: list[Mapping[int, float]]) -> None:
        """Takes a bias for each row of the logits. It may be empty."""
        if biases == self._last_biases:
            return
        self._last_biases = None
        self._bias_arguments = []
        if any(biases):
            rows = [row for row, bias in enumerate(biases) for _ in bias]
            tokens = [token for bias in biases for token in bias]
            values = [value for bias in biases for value in bias.values()]
            size = widened(len(tokens), 256)
            self._bias_arguments = [
                self._upload("biased rows", rows, size, np.int32),
                self._upload("biased tokens", tokens, size, np.int32),
                self._upload("biases", values, size, np.float32),
            ]
        self._last_biases = biases

    def set_masks(self, masks: np.ndarray, rows: list[int]) -> None:
        """`masks[i]` is for row `rows[i]`. Nothing reads it before `upload_masks`."""
        self._masks_on_host = masks[: len(rows)]
        size = widened(len(rows), 16)
        if rows:
            self._masks = self._array("masks", (size, masks.shape[1]), np.int32)
        if rows != self._last_rows:
            self._last_rows = None
            self._rows = self._upload("masked rows", rows, size, np.int32)
            self._last_rows = rows

    def upload_masks(self) -> None:
        if self._last_rows:
            start_upload(self._masks, self._masks_on_host)

    def apply(self, logits: Array) -> None:
        """Changes the logits in place. It only launches kernels."""
        if self._bias_arguments:
            launchers.logit_bias(logits, *self._bias_arguments)
        if self._last_rows:
            launchers.bitmask(logits, self._masks[: len(logits)], self._rows)

    def _upload(
        self, name: str, numbers: Sequence[float], size: int, dtype: type
    ) -> Array:
        """A copy on the device, padded with -1."""
        padded: np.ndarray = np.full(size, -1, dtype)
        padded[: len(numbers)] = numbers
        array = self._array(name, (size,), dtype)
        start_upload(array, padded)
        return array

    def _array(self, name: str, shape: tuple[int, ...], dtype: type) -> Array:
        if (name, shape) not in self._memory:
            self._memory[name, shape] = empty_beside(self._beside, shape, dtype)
        return self._memory[name, shape]
