"""Checks a reader's operations against ours, inside the model."""

from .steps import compare
from .verdict import Comparison

__all__ = ["Comparison", "compare"]
