"""Who holds each page of the KV cache, and the prefix cache."""

import hashlib
from array import array
from collections import OrderedDict
from collections.abc import Sequence


def hash_of(tokens: Sequence[int], hash_before: bytes) -> bytes:
    """A full page's keys and values depend on its tokens, and on all before them."""
    return hashlib.sha256(hash_before + array("i", tokens).tobytes()).digest()


class PagePool:
    """A page is empty, or held by requests, or idle: held by none, but still cached."""

    def __init__(self, pages: int) -> None:
        self.pages = pages
        self.holders: dict[int, int] = {}  # Each held page's reference count.
        self.touched = 0  # No page from this one on has ever been given out.
        self._empty: list[int] = []
        self._idle: OrderedDict[int, None] = OrderedDict()  # The longest idle is first.
        self._page_with: dict[bytes, int] = {}
        self._hash_of: dict[int, bytes] = {}

    @property
    def free(self) -> int:
        return self.pages - len(self.holders)

    def allocate(self) -> int:
        if self._empty:
            page = self._empty.pop()
        elif self.touched < self.pages:
            page = self.touched
            self.touched += 1
        elif self._idle:
            page, _ = self._idle.popitem(last=False)
            self.forget(page)
        else:
            raise ValueError(f"all {self.pages:,} pages are held, so none is free")
        self.holders[page] = 1
        return page

    def share(self, page: int) -> None:
        if page not in self.holders and page not in self._idle:
            raise ValueError(f"page {page} is empty, so it cannot be shared")
        self._idle.pop(page, None)
        self.holders[page] = self.holders.get(page, 0) + 1

    def release(self, page: int) -> None:
        if page not in self.holders:
            raise ValueError(f"page {page} is already free")
        self.holders[page] -= 1
        if self.holders[page] > 0:
            return
        del self.holders[page]
        if self.is_cached(page):
            self._idle[page] = None
        else:
            self._empty.append(page)

    def find(self, digest: bytes) -> int | None:
        return self._page_with.get(digest)

    def is_cached(self, page: int) -> bool:
        return page in self._hash_of

    def remember(self, page: int, digest: bytes) -> None:
        """Caches a full page. Nothing writes to one, so sharing it needs no copy."""
        if digest not in self._page_with:
            self._page_with[digest] = page
            self._hash_of[page] = digest

    def forget(self, page: int) -> None:
        if self.is_cached(page):
            del self._page_with[self._hash_of.pop(page)]
