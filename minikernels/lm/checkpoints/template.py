"""A model's chat template, which writes a conversation out as one text."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from jinja2 import Template
    from jinja2.nodes import Node
    from jinja2.parser import Parser

Messages = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class ChatTemplate:
    """A template's Jinja source, and the special tokens, such as `bos_token`."""

    source: str
    tokens: Mapping[str, str]

    def render(self, messages: Messages, args: Mapping[str, Any] | None = None) -> str:
        """The conversation, and the words that begin the assistant's next turn.

        `args` are more variables for the template, such as `enable_thinking`.
        """
        variables = {
            "add_generation_prompt": True,
            "tools": None,
            "documents": None,
            **self.tokens,
            **(args or {}),
            "messages": [_for_template(message) for message in messages],
        }
        return _compiled(self.source).render(variables)


def _for_template(message: Mapping[str, Any]) -> dict[str, Any]:
    """A message as transformers gives it to a template.

    A key whose value is None is left out, and any reasoning has both its usual names.
    """
    fields = {key: value for key, value in message.items() if value is not None}
    for key in ("reasoning_content", "thinking", "reasoning"):
        if key in fields:
            return {"thinking": fields[key], **fields, "reasoning_content": fields[key]}
    return fields


@lru_cache(maxsize=8)
def _compiled(source: str) -> "Template":
    """Compiles a template in Jinja's sandbox, since it is a stranger's program."""
    from jinja2 import ext, sandbox

    class Generation(ext.Extension):
        """{% generation %} marks text for training, and changes none."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: "Parser") -> "list[Node]":
            next(parser.stream)
            return parser.parse_statements(("name:endgeneration",), drop_needle=True)

    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=[ext.loopcontrols, Generation],
    )
    # What transformers offers a template.
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _raise
    environment.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
    return environment.from_string(source)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """A tojson filter that, unlike Jinja's, does not escape HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise(message: str) -> NoReturn:
    raise ValueError(message)
