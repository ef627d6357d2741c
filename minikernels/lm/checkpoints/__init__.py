"""Reads a model's files: its sizes, weights, tokenizer and chat template."""

from .checkpoint import Checkpoint, Reader
from .defaults import Defaults
from .shape import Rope, Shape
from .template import ChatTemplate, Messages

__all__ = [
    "ChatTemplate",
    "Checkpoint",
    "Defaults",
    "Messages",
    "Reader",
    "Rope",
    "Shape",
]
