"""Shows how far a project's verdict has got, since one can take half a minute."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

from ...lm.progress import progress

_FORMAT = "{desc} |{bar:12}| {n} of {total} tiers, {elapsed}{postfix}"
_bar: ContextVar[tqdm | None] = ContextVar("bar", default=None)


@contextmanager
def bar_of_tiers(name: str, tiers: int) -> Iterator[tqdm]:
    """A bar that counts tiers. Inside the `with`, `now_doing` writes beside it."""
    with progress(f"Judging {name}", tiers, miniters=0, bar_format=_FORMAT) as bar:
        token = _bar.set(bar)
        try:
            yield bar
        finally:
            _bar.reset(token)


def now_doing(words: str) -> None:
    """Says what the judge is doing, if a project is being judged."""
    if (bar := _bar.get()) is not None:
        bar.set_postfix_str(words, refresh=False)
        bar.update(0)
