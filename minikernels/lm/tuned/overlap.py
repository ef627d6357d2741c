"""Overlap scheduling: the host plans the next step while the GPU works on this one.

A plan hardly depends on which tokens were drawn, only on there being one more. So a
token that is still on the GPU has a placeholder in its request: -1 for the first row's,
-2 for the second's, and so on. newest_ids.cu puts the tokens in their place.
"""

from collections.abc import Callable, Generator
from contextlib import AbstractContextManager

from ...runtime import Array
from ..batch import Chunk
from ..batcher import Batcher
from ..request import Request, draws_for
from ..runner import Runner

Forward = Callable[[list[Chunk], list[Chunk]], Array]


def overlapped_steps(
    batcher: Batcher, runner: Runner, forward: Forward, lock: AbstractContextManager
) -> Generator[list[Request], None, None]:
    """Yields the requests that each step gave a token, until all have finished.

    Other threads may add and cancel requests whenever `lock` is free.
    """
    in_flight: list[Request] = []
    wait: Callable[[], list[int]] = list
    try:
        while in_flight or not batcher.is_idle:
            with lock:
                prefills, ready = batcher.plan()
                decodes = [each.newest([]) for each in ready]
            if prefills or ready:
                forward(decodes, list(prefills.values()))

            tokens = wait()
            with lock:
                landed = _land(batcher, in_flight, tokens)
            in_flight = ready
            wait = runner.start_draw(draws_for(ready)) if ready else list
            with lock:
                _advance(batcher, prefills, ready)
            yield landed
    except BaseException:
        with lock:
            for request in in_flight:
                _drop_placeholder(request)  # The same seed and step draw it again.
                if not request.is_finished:
                    batcher.running.append(request)
        raise


def _advance(
    batcher: Batcher, prefills: dict[Request, Chunk], ready: list[Request]
) -> None:
    """Does a step's bookkeeping before its tokens are known."""
    for request, chunk in prefills.items():
        if not request.is_finished:
            batcher.advance(request, chunk.end)
    for row, request in enumerate(ready):
        # One that has just met an end token has made this step for nothing.
        if not request.is_finished:
            batcher.advance(request, len(request.tokens))
            request.tokens.append(-1 - row)
            if request.generated == request.max_new_tokens:
                batcher.remove(request)


def _land(
    batcher: Batcher, requests: list[Request], tokens: list[int]
) -> list[Request]:
    landed = []
    for request, token in zip(requests, tokens, strict=True):
        _drop_placeholder(request)
        if not request.is_finished:
            request.append(token)
            landed.append(request)
            if request.is_finished:
                batcher.remove(request)
    return landed


def _drop_placeholder(request: Request) -> None:
    if request.tokens[-1] < 0:
        request.tokens.pop()
