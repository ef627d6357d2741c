"""The paged KV cache."""

from typing import NamedTuple

from ..runtime import Array, Call, empty_beside, room_for
from .checkpoints import Shape


class LayerCache(NamedTuple):
    """One layer's keys and values, each [pages, kv_heads, page_size, head_dim]."""

    keys: Array
    values: Array


class KVCache:
    """A `LayerCache` for each layer, with the type of `like` and on its device."""

    def __init__(self, shape: Shape, like: Array, page_size: int) -> None:
        self.page_size = page_size
        self._like = like
        self._page = (shape.kv_heads, page_size, shape.head_dim)
        self.pages = 0
        self.layers = [self._new_layer(0) for _ in range(shape.layers)]

    @property
    def nbytes(self) -> int:
        return sum(keys.nbytes + values.nbytes for keys, values in self.layers)

    def grow_to(self, pages: int) -> None:
        """Copies a layer at a time, so the old cache and the new need not both fit."""
        with (
            room_for(f"a KV cache of {pages * self.page_size:,} tokens"),
            Call(like=self._like) as call,
        ):
            for index, old in enumerate(self.layers):
                new = self._new_layer(pages)
                for target, source in zip(new, old, strict=True):
                    call.assign(target[: self.pages], source[: self.pages])
                self.layers[index] = new
        self.pages = pages

    def _new_layer(self, pages: int) -> LayerCache:
        shape = (pages, *self._page)
        keys = empty_beside(self._like, shape, self._like.dtype)
        values = empty_beside(self._like, shape, self._like.dtype)
        return LayerCache(keys, values)
