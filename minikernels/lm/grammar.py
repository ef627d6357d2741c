"""Grammars: which tokens may come next, if the text is to match a schema or a pattern.

llguidance does the parsing, and is imported when the first grammar is asked for. Its
answer is a bitmask, with a bit for each token, which `sampling/bitmask.cu` applies.
"""

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from tokenizers import Tokenizer

from ..runtime import ceil_div

if TYPE_CHECKING:
    from llguidance import LLExecutor, LLMatcher

Schema = Mapping[str, Any] | str

MAX_GRAMMAR_LENGTH = 100_000  # In characters.
# llguidance recurses along a chain of $ref, and a stack overflow ends the process.
# So a grammar longer than this is compiled on a stack with room for the longest.
_SHORT_GRAMMAR = 1500
_LARGE_STACK = 128 * 2**20
_starting_a_thread = threading.Lock()
# Given the choice, a small model can write white space until its tokens run out.
_WHITE_SPACE = " "


class Grammar:
    """One request's place in its grammar.

    It catches up with the request's tokens whenever a mask is wanted. So pre-emption,
    a rejected draft and an interrupted step need no care elsewhere.
    """

    def __init__(
        self,
        matcher: "LLMatcher",
        words: int,
        end_ids: Sequence[int],
        known_ends: set[int],
    ) -> None:
        self.matcher = matcher
        self.words = words  # Of 32 bits, in a mask.
        self.end_ids = set(end_ids)
        self.other_ends = self.end_ids - known_ends  # llguidance takes these for text.
        # How many of the reply's tokens it has read, and how many drafted ones. It is
        # None during a move, and stays so if that is interrupted.
        self._place: tuple[int, int] | None = (0, 0)

    @property
    def error(self) -> str:
        """Why llguidance has given up, or "" if it has not."""
        return self.matcher.get_error().removesuffix("\n<non-verbose/>")

    def move_to(self, tokens: Sequence[int], start: int, draft: list[int]) -> bool:
        """Moves past `tokens[start:]` and a draft. False if no token can follow it."""
        if draft and not self.end_ids.isdisjoint(draft):
            return False
        place = self._place
        self._place = None
        if place is None:
            self.matcher.reset()
        read, drafted = place or (0, 0)
        if drafted:
            self.matcher.rollback(drafted)
        for token in tokens[start + read :]:
            self.matcher.consume_token(token)
        drafted = self.matcher.try_consume_tokens(draft) if draft else 0
        self._place = len(tokens) - start, drafted
        return drafted == len(draft)

    def mask_other_ends(self, mask: np.ndarray) -> None:
        """Allows the `other_ends` if the text is complete, and else bans them."""
        for token in self.other_ends:
            bit = np.uint32(1 << (token % 32))
            if self.matcher.is_accepting():
                mask[token // 32] |= bit
            else:
                mask[token // 32] &= ~bit


class GrammarCompiler:
    """Makes grammars for one tokenizer.

    The model's rows past the tokenizer's last token are never allowed.
    """

    def __init__(
        self, tokenizer: Tokenizer, vocab_size: int, end_ids: Sequence[int]
    ) -> None:
        from llguidance import LLTokenizer

        size = max(vocab_size, max(tokenizer.get_vocab().values()) + 1)
        self._words = ceil_div(size, 32)
        try:
            self._tokens = LLTokenizer(tokenizer.to_str(), size, list(end_ids))
        except ValueError as error:
            raise ValueError(
                f"json_schema and regex do not work with this tokenizer: {error}"
            ) from None
        self._known_ends = set(filter(self._tokens.is_special_token, end_ids))

    def grammar(self, kind: str, source: str, end_ids: Sequence[int]) -> Grammar:
        """`kind` and `source` are from `checked_grammar`.

        Each call compiles afresh. Copies of a matcher share its lexer, so they would
        wait for each other, and all would fail once one had passed its limits.
        """
        matcher = self._compile(kind, source)
        return Grammar(matcher, self._words, end_ids, self._known_ends)

    def _compile(self, kind: str, source: str) -> "LLMatcher":
        if len(source) <= _SHORT_GRAMMAR:
            return self._matcher(kind, source)
        with ThreadPoolExecutor(1) as thread:
            with _starting_a_thread:
                usual = threading.stack_size(_LARGE_STACK)
                try:
                    matcher = thread.submit(self._matcher, kind, source)
                finally:
                    threading.stack_size(usual)
            return matcher.result()

    def _matcher(self, kind: str, source: str) -> "LLMatcher":
        from llguidance import LLMatcher, LLParserLimits

        try:
            if kind == "regex":
                rules = LLMatcher.grammar_from_regex(source)
            else:
                rules = LLMatcher.grammar_from_json_schema(
                    source, {"whitespace_pattern": _WHITE_SPACE}
                )
        except ValueError as error:
            raise ValueError(f"{kind} cannot be used: {error}") from None
        limits = LLParserLimits(precompute_large_lexemes=False, verbose_errors=False)
        matcher = LLMatcher(self._tokens, rules, log_level=0, limits=limits)
        matcher.compute_bitmask()  # Some grammars fail only now.
        if matcher.get_error().startswith("NoExtension"):
            raise ValueError(f"{kind} cannot be used: no text matches it")
        if problem := matcher.get_error() or "".join(matcher.get_grammar_warnings()):
            raise ValueError(f"{kind} cannot be used: {problem.strip():.500}")
        return matcher


def mask_filler(masks: np.ndarray, grammars: Sequence[Grammar]) -> Callable[[], None]:
    """A function that fills `masks[i]` with the tokens that `grammars[i]` allows.

    It works on all the cores, and hardly needs the interpreter lock.
    """
    from llguidance.numpy import fill_next_token_bitmask_par

    matchers = [(grammar.matcher, index) for index, grammar in enumerate(grammars)]
    to_fix = [index for index, grammar in enumerate(grammars) if grammar.other_ends]

    def fill() -> None:
        fill_next_token_bitmask_par(_executor(os.getpid()), matchers, masks)
        for index in to_fix:
            grammars[index].mask_other_ends(masks[index].view(np.uint32))

    return fill


@cache
def _executor(process: int) -> "LLExecutor":
    """A pool of threads for each process, since a fork leaves the threads behind."""
    from llguidance import LLExecutor

    return LLExecutor()


def checked_grammar(
    json_schema: Schema | None, regex: str | None
) -> tuple[str, str] | None:
    """The name of the argument that was given and its text, or None for neither."""
    if json_schema is not None and regex is not None:
        raise ValueError("give json_schema or regex, not both")
    if json_schema is not None:
        return "json_schema", _schema_text(json_schema)
    if regex is None:
        return None
    if not isinstance(regex, str):
        raise TypeError(f"regex must be a str, not {regex!r:.60}")
    _check_length("regex", regex)
    return "regex", regex


def _schema_text(schema: Schema) -> str:
    try:
        if isinstance(schema, str):
            _check_length("json_schema", schema)
            schema = json.loads(schema.removeprefix("\ufeff"))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"json_schema is not valid JSON: {error}") from None
    if not isinstance(schema, Mapping):
        raise TypeError(
            'json_schema must be a dict such as {"type": "object"}, or the JSON text of'
            f" one, not {schema!r:.60}"
        )
    if "x-guidance" in schema:  # Its options could let invalid JSON through.
        raise ValueError('json_schema cannot be used: it has the keyword "x-guidance"')
    try:
        text = json.dumps(dict(schema), ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"json_schema is not valid JSON: {error}") from None
    _check_length("json_schema", text)
    return text


def _check_length(name: str, text: str) -> None:
    if len(text) > MAX_GRAMMAR_LENGTH:
        raise ValueError(
            f"{name} may have at most {MAX_GRAMMAR_LENGTH:,} characters,"
            f" not {len(text):,}"
        )
