"""The kernels of `attention`."""

from dataclasses import replace

import numpy as np

from minikernels import Kernel
from minikernels.attention.kernels import (
    KERNELS,
    TENSOR,
    AttentionVariant,
    launch_of,
    merge_kernel,
    rung,
)
from minikernels.attention.tuned import paged_prefill
from minikernels.attention.tuned.pick import decode_launch


def instances() -> list[Kernel]:
    """Every kernel, and between them every type, with pages and without."""
    paged = AttentionVariant(np.dtype("bfloat16"), 128, 16)
    odd = AttentionVariant(np.dtype("float32"), 40)
    return [
        *map(rung, [*KERNELS, "flash_decoding"]),
        *(launch_of(name, paged, 1).kernel for name in TENSOR[:2]),
        launch_of("hopper", replace(paged, page_size=0), 1).kernel,
        launch_of("hopper", AttentionVariant(paged.dtype, 256), 1).kernel,
        *map(odd.kernel, ["naive_softmax", "naive_output", "flash", "cpu_attention"]),
        decode_launch(paged, group=4, shared_memory=64 * 1024).kernel,
        merge_kernel(paged),
        paged.kernel("cpu_attention"),
        paged_prefill.launch_for(paged, group=4).kernel,
        paged_prefill.launch_for(replace(paged, head_dim=64), group=1).kernel,
    ]
