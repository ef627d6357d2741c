"""Changes whether a tokenizer.json puts a space before a text."""

from collections.abc import Iterator, Mapping
from typing import Any

Json = dict[str, Any]  # A tokenizer.json, or a part of one.

_SPACE = "▁"  # SentencePiece's symbol for a space.


def set_prefix_space(steps: Json, settings: Mapping[str, Any]) -> None:
    """Applies the settings add_prefix_space and legacy to a tokenizer.json."""
    adds_space = settings.get("add_prefix_space")
    # Some byte-level tokenizers name this class by mistake, and come with its settings.
    if adds_space is not None and settings["tokenizer_class"] != "LlamaTokenizer":
        for step in _flattened(steps.get("pre_tokenizer")):
            if step["type"] == "ByteLevel":
                step["add_prefix_space"] = bool(adds_space)

    scheme = _prepend_scheme(steps)
    if scheme is None:
        return
    if adds_space is None:
        adds_space = scheme != "never"
    # A legacy tokenizer puts a space after each special token too.
    is_legacy = settings.get("legacy", scheme == "always")
    wanted = "always" if is_legacy else "first"
    if not adds_space:
        wanted = "never"
    if wanted != scheme:
        _set_prepend_scheme(steps, wanted)


def _flattened(step: Json | None) -> Iterator[Json]:
    """The steps in a normaliser, a pre-tokenizer or a decoder, in their order."""
    if step and step["type"] == "Sequence":
        for key in ("normalizers", "pretokenizers", "decoders"):
            for inner in step.get(key, []):
                yield from _flattened(inner)
    elif step:
        yield step


def _prepend_scheme(steps: Json) -> str | None:
    """When a space is added: always, first or never. None if not SentencePiece."""
    for step in _flattened(steps.get("pre_tokenizer")):
        if step["type"] == "Metaspace":
            older = "always" if step.get("add_prefix_space", True) else "never"
            return step.get("prepend_scheme", older)
    normalizer = list(_flattened(steps.get("normalizer")))
    if any(step.get("prepend") == _SPACE for step in normalizer):
        return "always"
    if any(step.get("content") == _SPACE for step in normalizer):
        return "never"
    return None


def _set_prepend_scheme(steps: Json, scheme: str) -> None:
    """Sets the scheme in a Metaspace step, since a normaliser cannot do "first"."""
    normalizer = [
        step
        for step in _flattened(steps.get("normalizer"))
        if _SPACE not in (step.get("prepend"), step.get("content"))
    ]
    pre_tokenizer = list(_flattened(steps.get("pre_tokenizer")))
    if not any(step["type"] == "Metaspace" for step in pre_tokenizer):
        metaspace = {"type": "Metaspace", "replacement": _SPACE, "split": False}
        pre_tokenizer.insert(0, metaspace)
    # The decoder takes off the first space, if one was put there.
    decoder = [
        step for step in _flattened(steps.get("decoder")) if step["type"] != "Strip"
    ]
    if scheme != "never" and not any(step["type"] == "Metaspace" for step in decoder):
        decoder.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    for step in pre_tokenizer + decoder:
        if step["type"] == "Metaspace":
            step["prepend_scheme"] = scheme
            step.pop("add_prefix_space", None)  # The older spelling.
    steps["normalizer"] = {"type": "Sequence", "normalizers": normalizer}
    steps["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": pre_tokenizer}
    steps["decoder"] = {"type": "Sequence", "decoders": decoder}
