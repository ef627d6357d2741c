"""A network's linear layer: `matmul`, or a kernel that suits a layer better."""

from ..runtime import Array, Call
from .launch import can_write, is_aligned, matmul, run
from .presets import Preset
from .tuned import pick


def linear(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    relu: bool = False,
    preset: Preset | None = None,
    out: Array | None = None,
    constant_weights: bool = False,
) -> Array:
    """`x @ weights + bias`, for contiguous device arrays whose shapes and types agree.

    `constant_weights` promises that no running kernel writes the weights or the bias.
    A kernel may then fetch them while the kernel before it is still making `x`.
    """
    m, k = x.shape
    n = weights.shape[1]
    with Call(x=x) as call:
        is_plain = preset is None and (out is None or can_write(call, out, x.dtype))
        # Weights that are not aligned are copied first, and a copy is not constant.
        if is_plain and k and n and is_aligned(call, weights):
            dtype = x.dtype.name
            launch = pick.for_linear(m, n, k, dtype, constant_weights, call.device)
            if launch:
                y = call.empty((m, n), x.dtype) if out is None else out
                run(call, launch, x, weights, y, bias, relu)
                return y
    return matmul(x, weights, bias=bias, relu=relu, preset=preset, out=out)
