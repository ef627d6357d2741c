"""Settings, from a file of KEY=value lines and from the environment."""

import configparser
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self, TypeVar

Value = TypeVar("Value")

_QUOTED = re.compile(r"""(["'])(.*?)\1\s*(?:[#;].*)?""")
# A section's header, a comment, both or neither.
_IGNORED = re.compile(r"(?:\[[^]]*\]\s*)?(?:[#;].*)?")
_SETTING = re.compile(r"([^=[][^=]*)=(.*)")
_COMMENT = re.compile(r"(?:^|\s)[#;].*")


class Config:
    """Keys and their values, as text. A key's case does not matter.

    The environment fills in the keys that `values` lacks. An empty value is unset.
    """

    def __init__(self, values: Mapping[str, object] | None = None) -> None:
        if not isinstance(values, Mapping | None):
            raise TypeError(
                f"values must be a dict, not a {type(values).__name__}; for a file, use"
                " Config.from_file"
            )
        self._values = {
            str(key).upper(): str(value)
            for key, value in (values or {}).items()
            if value is not None
        }
        self._origin = "the Config"

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        try:
            text = Path(path).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        values = {}
        for number, line in enumerate(map(str.strip, text.split("\n")), 1):
            if _IGNORED.fullmatch(line):
                continue
            setting = _SETTING.fullmatch(line)
            if not setting:
                raise ValueError(
                    f"{path}, line {number}: expected KEY=value, not {line!r:.60}"
                )
            key, value = map(str.strip, setting.groups())
            values[key.upper()] = _unquoted(value)
        config = cls(values)
        config._origin = str(path)
        return config

    def get(self, key: str, default: str | None = None) -> str | None:
        return self.parsed(key, str, default)

    def get_int(self, key: str, default: int | None = None) -> int | None:
        return self.parsed(key, int, default, "a whole number")

    def get_float(self, key: str, default: float | None = None) -> float | None:
        return self.parsed(key, float, default, "a number")

    def get_bool(self, key: str, default: bool | None = None) -> bool | None:
        states = configparser.ConfigParser.BOOLEAN_STATES
        expected = "true or false, 1 or 0, yes or no, on or off"
        return self.parsed(key, lambda text: states[text.lower()], default, expected)

    def parsed(
        self,
        key: str,
        parse: Callable[[str], Value],
        default: Value | None = None,
        expected: str = "valid",
    ) -> Value | None:
        """The key's text converted by `parse`, or `default` if the key is unset.

        If `parse` raises `ValueError` or `KeyError`, the error says what is `expected`.
        """
        if not isinstance(key, str):
            raise TypeError(f"key must be a string, not {key!r}")
        text = self._values.get(key.upper(), os.environ.get(key.upper(), "")).strip()
        try:
            return parse(text) if text else default
        except (KeyError, ValueError):
            raise ValueError(
                f"{self.where(key)} must be {expected}, not {text!r}"
            ) from None

    def where(self, key: str) -> str:
        """Names a key and where its value came from, for an error message."""
        origin = self._origin if key.upper() in self._values else "the environment"
        return f"{key.upper()} in {origin}"

    def __repr__(self) -> str:
        return f"Config({self._values})"


def _unquoted(value: str) -> str:
    """A value without its quotes, and without the comment after it."""
    quoted = _QUOTED.fullmatch(value)
    return quoted[2] if quoted else _COMMENT.sub("", value)
