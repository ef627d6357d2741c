"""The book's RMSNorm as a PyTorch operator. Importing this file registers it."""

import torch
from torch import Tensor

from ...lm import kernels

C_TYPES = {torch.float32: "float", torch.float16: "half"}


def check(x: Tensor, gain: Tensor) -> None:
    if x.dim() != 2 or gain.shape != x.shape[1:]:
        raise ValueError("x must be [rows, width], and gain [width]")
    if x.dtype not in C_TYPES or gain.dtype != x.dtype:
        raise TypeError("x and gain must both be float32, or both float16")


@torch.library.custom_op("minikernels::rms_norm", mutates_args=())
def rms_norm(x: Tensor, gain: Tensor, epsilon: float) -> Tensor:
    check(x, gain)
    rows, width = x.shape
    y = x.new_empty(x.shape)
    if y.numel() > 0:  # CUDA refuses a grid of no blocks.
        kernel = kernels.get("rms_norm", C_TYPES[x.dtype], C_TYPES[gain.dtype])
        # Given tensors on a GPU, a Kernel launches on PyTorch's current stream.
        kernel(rows, 64, (x.contiguous(), gain.contiguous(), y, width, epsilon))
    return y


@rms_norm.register_fake
def fake_rms_norm(x: Tensor, gain: Tensor, epsilon: float) -> Tensor:
    check(x, gain)
    return x.new_empty(x.shape)
