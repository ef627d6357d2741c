"""One sequence that a scheduler is generating."""

import copy
import secrets
import threading
from array import array

import numpy as np

from ..runtime import whole_number
from ..sampling import SamplingParams
from ..sampling.checks import MAX_LOGPROBS, check_token_ids
from .batch import Chunk, Draws
from .detokenizer import Detokenizer, make_detokenizer
from .grammar import Schema
from .pages import hash_of
from .stop import Stop, checked_stops
from .text import Text


class Request:
    """A prompt, its settings, and the new tokens so far. `Scheduler.add` makes one.

    `finish_reason` is None, and then "stop" for an end token or a stop string,
    "length", "cancelled", or "error" if the logits left nothing to draw.
    """

    def __init__(
        self,
        prompt: list[int],
        params: SamplingParams | None,
        max_new_tokens: int,
        text: Text,
        *,
        stop: Stop = (),
        logprobs: int | None = None,
        json_schema: Schema | None = None,
        regex: str | None = None,
    ) -> None:
        if params is None:
            params = text.defaults.params
        if not isinstance(params, SamplingParams):
            raise TypeError(f"params must be a SamplingParams, not {params!r:.60}")
        vocab_size = text.shape.vocab_size
        check_ids_in(params, vocab_size)
        # A draw depends only on the seed and the step, whatever row it is made in.
        seed = secrets.randbits(64) if params.seed is None else params.seed
        # `replace` would check every setting again, which takes longer than all the
        # rest.
        self.params = copy.copy(params)
        end_ids = (*params.end_ids, *text.shape.end_ids)
        vars(self.params).update(seed=seed, end_ids=end_ids, logit_bias=None)
        # The scheduler adds the bias, so that a reader's sampler need not know of it.
        self.logit_bias = params.logit_bias or {}
        self.stops = checked_stops(stop)
        self._stop_ends = {ord(stop[-1]) for stop in self.stops}
        if self.stops:
            text.decode([])  # This raises if there is no tokenizer.
        if logprobs is not None:
            logprobs = whole_number(
                "logprobs", logprobs, 0, min(MAX_LOGPROBS, vocab_size)
            )
        self.top_logprobs = logprobs
        self.grammar = text.grammar(json_schema, regex, end_ids)
        self.max_new_tokens = max_new_tokens
        self.finish_reason: str | None = None
        self.tokens = array("i", prompt)  # The prompt's, and then the new ones.
        self.prompt_length = len(prompt)
        self.computed = 0  # How many of the tokens are in the KV cache.
        self.pages: list[int] = []
        self.may_share = True  # Whether its pages may go into the prefix cache.
        self._hashes: list[bytes] = []
        self._text = text
        self._logprobs: list[dict[int, float]] = []
        self._streamed: Detokenizer | None = None  # For `take_text`.
        self._searched: Detokenizer | None = None  # For finding a stop string.
        self._taking = threading.Lock()

    def __repr__(self) -> str:
        state = self.finish_reason or "unfinished"
        return f"<Request, {self.prompt_length} + {self.generated} tokens, {state}>"

    @property
    def is_finished(self) -> bool:
        return self.finish_reason is not None

    @property
    def generated(self) -> int:
        return len(self.tokens) - self.prompt_length

    @property
    def token_ids(self) -> list[int]:
        """The new tokens so far."""
        return self.ids_after(0)

    @property
    def text(self) -> str:
        return self._new_detokenizer().whole_text(self.token_ids)

    @property
    def logprobs(self) -> list[dict[int, float]] | None:
        """For each new token, the log-probabilities of itself and then of the best.

        They are the model's own, before any bias, mask, temperature or penalty.
        """
        if self.top_logprobs is None:
            return None
        return self.logprobs_after(0)

    def logprobs_after(self, count: int) -> list[dict[int, float]]:
        """Those of `ids_after`, or an empty list if none were asked for."""
        return self._logprobs[count : count + len(self.ids_after(count))]

    def note_logprobs(self, place: int, logprobs: dict[int, float]) -> None:
        """Is called before the token is appended, which a rejected one never is."""
        self._logprobs[place:] = [logprobs]

    def take_text(self) -> str:
        """The text that is new since the last call. A character comes whole.

        What could be the start of a stop string is held back until that is known.
        """
        with self._taking:
            # This is read first, since another thread may add the last token meanwhile.
            is_finished = self.is_finished
            if self._streamed is None:
                self._streamed = self._new_detokenizer()
            new = self._streamed.add(self.ids_after(self._streamed.count))
            return new + self._streamed.finish() if is_finished else new

    def ids_after(self, count: int) -> list[int]:
        """The new tokens from `count` on, without overlap scheduling's placeholder."""
        ids = self.tokens[self.prompt_length + count :].tolist()
        if ids and ids[-1] < 0:
            ids.pop()
        return ids

    def _new_detokenizer(self) -> Detokenizer:
        prompt = self.tokens[: self.prompt_length]
        silent = self.grammar.end_ids if self.grammar else ()
        return make_detokenizer(self._text.decode, prompt, self.stops, silent)

    def append(self, token: int) -> None:
        if token < 0:
            self.finish_reason = "error"
            return
        self.tokens.append(token)
        self.check_finished()

    def drop_placeholder(self) -> None:
        """Takes away what overlap scheduling put in place of the newest token."""
        if self.tokens[-1] < 0:
            self.tokens.pop()

    def check_finished(self) -> None:
        generated = self.generated
        if self.finish_reason or not generated:
            return
        if self.tokens[-1] in self.params.end_ids or (
            self.stops and self._has_stop_string()
        ):
            self._finish("stop")
        elif generated >= self.max_new_tokens:
            self._finish("length")

    def _finish(self, reason: str) -> None:
        """A grammar that has failed allows only end tokens, and so comes here next."""
        has_failed = self.grammar and self.grammar.error
        self.finish_reason = "error" if has_failed else reason

    def _has_stop_string(self) -> bool:
        is_last = self.generated >= self.max_new_tokens
        newest = self._text.token_bytes(self.tokens[-1])
        # Decoding is slow, and most tokens lack the last character of every stop.
        if not is_last and newest.isascii() and self._stop_ends.isdisjoint(newest):
            return False
        searched = self._searched or self._new_detokenizer()
        self._searched = None  # After an interruption, the search starts again.
        searched.add(self.ids_after(searched.count))
        if is_last:
            searched.finish()
        self._searched = searched
        return searched.has_stopped

    def chunk(self, start: int, count: int) -> Chunk:
        return Chunk(self.tokens[start : start + count], start, self.pages)

    def newest(self, draft: list[int]) -> Chunk:
        """The token that has not been through the model, and guesses at the next."""
        return Chunk([self.tokens[-1], *draft], len(self.tokens) - 1, self.pages)

    def page_hash(self, index: int, page_size: int) -> bytes:
        while len(self._hashes) <= index:
            start = len(self._hashes) * page_size
            before = self._hashes[-1] if self._hashes else b""
            self._hashes.append(hash_of(self.tokens[start : start + page_size], before))
        return self._hashes[index]


def check_ids_in(params: SamplingParams, vocab_size: int) -> None:
    if params.end_ids:
        check_token_ids("end_ids", np.array(params.end_ids), vocab_size)
    if params.logit_bias:
        check_token_ids("logit_bias", np.array(list(params.logit_bias)), vocab_size)


def draws_for(requests: list[Request], drafts: list[list[int]] | None = None) -> Draws:
    """A row for each request, and one more after each token of its draft."""
    draws = Draws([], [], [])
    for index, request in enumerate(requests):
        draws.params.append(request.params)
        draws.histories.append(request.tokens)
        draws.steps.append(request.generated)
        if not drafts:
            continue
        for count in range(1, len(drafts[index]) + 1):
            draws.params.append(request.params)
            draws.histories.append([*request.tokens, *drafts[index][:count]])
            draws.steps.append(request.generated + count)
    return draws
