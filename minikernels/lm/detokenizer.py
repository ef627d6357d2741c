"""Turns new tokens into text, a piece at a time."""

from collections.abc import Callable, Sequence

Decode = Callable[[list[int]], str]

_UNFINISHED = "\ufffd"  # What the first bytes of a character decode to.


class Detokenizer:
    """Gives the text of the tokens after a prompt, in whole characters.

    A token's text can depend on those before it: a decoder may drop the space before
    the first word. So new tokens are decoded after some context, whose text is then
    taken off.
    """

    def __init__(self, decode: Decode, prompt: Sequence[int]) -> None:
        self.count = 0  # How many new tokens it has been given.
        self._decode = decode
        self._context = _last_characters(decode, prompt)
        self._pending: list[int] = []

    def add(self, ids: list[int]) -> str:
        """The text that these tokens complete."""
        pieces = []
        for token in ids:
            self.count += 1
            self._pending.append(token)
            piece = self._text_of(self._pending)
            if piece and not piece.endswith(_UNFINISHED):
                pieces.append(piece)
                self._context = self._pending
                self._pending = []
        return "".join(pieces)

    def finish(self) -> str:
        """The text of the tokens that `add` has held back."""
        rest = self._text_of(self._pending)
        self._pending = []
        return rest

    def whole_text(self, ids: list[int]) -> str:
        """What `add` and then `finish` would give, but usually faster."""
        text = self._text_of(ids)
        if _UNFINISHED in text:
            # One bad byte can make a decoder spoil the good ones beside it.
            return self.add(ids) + self.finish()
        return text

    def _text_of(self, ids: list[int]) -> str:
        before = self._decode(self._context)
        after = self._decode(self._context + ids)
        if after.startswith(before):
            return after[len(before) :]
        return self._decode(ids)  # Their first bytes have joined the context's last.


def _last_characters(decode: Decode, prompt: Sequence[int]) -> list[int]:
    """A prompt's last tokens: enough to have a text, which starts at a character."""
    count = 1
    while count < len(prompt):
        text = decode(list(prompt[-count:]))
        if text and not text.startswith(_UNFINISHED):
            break
        count = count + 1 if count < 8 else 2 * count
    return list(prompt[-count:])
