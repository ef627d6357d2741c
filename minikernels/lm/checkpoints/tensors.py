"""The tensors in a model's safetensors files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

HEAD = "lm_head.weight"
# A checkpoint puts one of these before the name of every tensor but the LM head's.
_PREFIXES = ("", "transformer.", "model.")
# Narrower types are quantised, and mean nothing without their scales.
_STORED_TYPES = ("F64", "F32", "F16", "BF16")


class Tensors:
    """Reads a model's tensors one at a time, so the host never holds them all."""

    def __init__(self, model_name: str, paths: Sequence[Path]) -> None:
        self._model = model_name
        self._paths: dict[str, Path] = {}
        for path in paths:
            with self._opened(path) as file:
                self._paths |= dict.fromkeys(file.keys(), path)

    def has(self, key: str) -> bool:
        return any(prefix + key in self._paths for prefix in _PREFIXES)

    def read(self, key: str, shape: tuple[int, ...]) -> np.ndarray:
        stored = [prefix + key for prefix in _PREFIXES if prefix + key in self._paths]
        if not stored:
            raise ValueError(
                f"{self._model} has no tensor named {key}, which its config.json calls"
                " for"
            )
        if len(stored) > 1:
            raise ValueError(
                f"{self._model} has both {stored[0]} and {stored[1]}, which name the"
                " same tensor"
            )
        path = self._paths[stored[0]]
        with self._opened(path) as file:
            kind = file.get_slice(stored[0]).get_dtype()
            if kind not in _STORED_TYPES:
                raise ValueError(
                    f"{path}: {key} is stored as {kind}, not as float32, float16 or"
                    " bfloat16"
                )
            tensor = file.get_tensor(stored[0])
        if tensor.shape != shape:
            raise ValueError(
                f"{path}: {key} has the shape {tensor.shape}, and its config.json"
                f" calls for {shape}"
            )
        return tensor

    @contextmanager
    def _opened(self, path: Path) -> Iterator[Any]:
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(path, "np") as file:
                yield file
        except SafetensorError as error:
            # In the hub's cache the path is a link, and deleting that would leave the
            # damaged file to be used again.
            raise ValueError(
                f"{self._model}: {path.name} is damaged or cut short ({error}). Delete"
                f" {path.resolve()} and fetch it again"
            ) from None
