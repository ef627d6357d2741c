"""Attention: a ladder from three kernels to FlashAttention, and paged decode."""

import ml_dtypes  # noqa: F401  # It teaches NumPy the name "bfloat16".

from .kernels import DECODE_KERNELS, KERNELS
from .launch import decode, prefill

__all__ = ["DECODE_KERNELS", "KERNELS", "decode", "prefill"]
