"""A prompt or a chat, every sampling setting, and tokens coloured by probability."""

from .coloured import Coloured
from .widget import Playground

__all__ = ["Coloured", "Playground"]
