"""What the server's two processes send each other."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..sampling import SamplingParams


@dataclass(frozen=True)
class Settings:
    """Who may ask, and for how much.

    `max_queue` is how many replies may wait beyond a full batch.
    """

    api_key: str | None = None
    origins: tuple[str, ...] = ()
    max_queue: int = 1024


class Limits(NamedTuple):
    """The size of the scheduler's batch and KV cache."""

    max_batch: int
    pages: int
    page_size: int


class Add(NamedTuple):
    """Asks for one reply. `options` are more arguments of `Scheduler.add`."""

    id: int
    prompt: list[int]
    params: SamplingParams
    max_new_tokens: int
    options: dict[str, Any]


class Cancel(NamedTuple):
    id: int


class Update(NamedTuple):
    """What is new in a reply. Its first update says that the scheduler has taken it.

    `logprobs` has each new token with its entry of `Request.logprobs`. `generated` is
    set at the end. If `finish_reason` is "refused" or "error", `text` says why.
    """

    id: int
    text: str
    finish_reason: str | None
    logprobs: tuple[tuple[int, dict[int, float]], ...] = ()
    generated: int = 0
