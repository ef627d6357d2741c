"""Runs a whole CUDA program, host code and all, on the CPU device."""

from .running import run

__all__ = ["run"]
