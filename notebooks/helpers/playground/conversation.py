"""A chat's messages: those that the reader sees, and those that the model does."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, Self

from minikernels.drawing import GREY
from minikernels.lm import LanguageModel, Token

from .coloured import coloured, literal, with_key

Message = Mapping[str, Any]

_ROW = "display:flex;gap:10px;padding:3px 8px;border-radius:4px"
_ROLE = "flex:none;min-width:5.5em"
# A reversed column starts scrolled to its end, where the newest message is.
_SCROLLING = (
    "display:flex;flex-direction:column-reverse;max-height:420px;overflow-y:auto"
)
_FORGOTTEN = (
    f'<div style="font-size:12px;margin:4px 0;border-top:1px dashed {GREY}">The context'
    " is full, so the model no longer sees the faded messages above this line.</div>"
)


@dataclass
class Exchange:
    """Some messages, the last of them the user's, and the model's reply to them."""

    messages: list[Message]
    reply: list[Token] = field(default_factory=list)

    def with_reply(self) -> list[Message]:
        text = "".join(token.text for token in self.reply)
        return [*self.messages, {"role": "assistant", "content": text}]


@dataclass
class Conversation:
    """`system` has the opening system messages, which the model always sees.

    It no longer sees the first `forgotten` of the `exchanges`.
    """

    system: list[Message]
    exchanges: list[Exchange]
    forgotten: int = 0

    @classmethod
    def of(cls, model: LanguageModel, messages: Any) -> Self:
        is_list = isinstance(messages, list | tuple)
        if not is_list or not all(isinstance(each, Mapping) for each in messages):
            raise TypeError(
                f"prompt must be a str or a list of messages, not {messages!r:.60}"
            )
        model.chat_prompt(messages)
        last = messages[-1]
        if last["role"] != "user" or not isinstance(last.get("content"), str):
            raise ValueError("the last message of a chat must be a text from the user")
        system = list(takewhile(lambda each: each["role"] == "system", messages))
        return cls(system, [Exchange(list(messages[len(system) :]))])

    @property
    def tokens(self) -> list[Token]:
        """Those of the last reply."""
        return self.exchanges[-1].reply if self.exchanges else []

    def followed_by(self, text: str) -> Self:
        exchange = Exchange([{"role": "user", "content": text}])
        return replace(self, exchanges=[*self.exchanges, exchange])

    def without_last_reply(self) -> Self:
        *earlier, last = self.exchanges
        return replace(self, exchanges=[*earlier, Exchange(last.messages)])

    def cleared(self) -> Self:
        return replace(self, exchanges=[], forgotten=0)

    def messages(self) -> list[Message]:
        """What the model must reply to."""
        *earlier, last = self.exchanges[self.forgotten :]
        past = [message for each in earlier for message in each.with_reply()]
        return [*self.system, *past, *last.messages]

    def make_room(self, model: LanguageModel, limit: int) -> int:
        """Forgets the oldest exchanges until a reply fits. Gives its most tokens."""
        context = model.shape.context
        while True:
            room = context - len(model.encode(model.chat_prompt(self.messages())))
            is_last = self.forgotten == len(self.exchanges) - 1
            if room >= min(limit, context // 4) or is_last:
                break
            self.forgotten += 1
        if room < 1:
            raise ValueError(
                f"This message is too long: the context holds {context:,} tokens, and"
                f" it would take {context - room + 1:,}. Please shorten it."
            )
        return min(limit, room)

    def __repr__(self) -> str:
        past = [message for each in self.exchanges for message in each.with_reply()]
        return "\n".join(
            f"{each['role']}: {each.get('content')}" for each in [*self.system, *past]
        )

    def html(self, tips: bool = False) -> str:
        rows = list(map(_message_row, self.system))
        for index, exchange in enumerate(self.exchanges):
            html = "".join(map(_message_row, exchange.messages))
            html += _row("assistant", coloured(exchange.reply, tips))
            if index < self.forgotten:
                html = f'<div style="opacity:0.55">{html}</div>'
            elif index == self.forgotten > 0:
                html = _FORGOTTEN + html
            rows.append(html)
        return with_key(f'<div style="{_SCROLLING}"><div>{"".join(rows)}</div></div>')


def _message_row(message: Message) -> str:
    return _row(message["role"], literal(str(message.get("content"))))


def _row(role: str, html: str) -> str:
    shade = "" if role == "assistant" else f";background:{GREY}22"
    return (
        f'<div style="{_ROW}{shade}"><b style="{_ROLE}">{literal(role)}</b>'
        f'<div style="min-width:0">{html}</div></div>'
    )
