"""The kernels of `lm`."""

import numpy as np

from minikernels import Kernel
from minikernels.lm.checkpoints import Shape
from minikernels.lm.kernels import DTYPES, get
from minikernels.lm.tuned.one_token import plans_for
from minikernels.runtime import Device

_TEMPLATES = (
    "embed",
    "add",
    "layer_norm",
    "rope",
    "store_kv",
    "gelu",
    "swiglu",
    "restore_logits",
    "fused_add_layer_norm",
    "rope_and_store",
)


def instances() -> list[Kernel]:
    return _plain() + _fused_gemvs()


def _plain() -> list[Kernel]:
    """Every kernel, and between them every type."""
    float32, float16, bfloat16 = map(np.dtype, DTYPES)
    kernels = [get(name, dtype) for name in _TEMPLATES for dtype in (float32, bfloat16)]
    kernels += [
        get("rms_norm", float32, float16),
        get("fused_add_rms_norm", float16, 2),
    ]
    return [*kernels, get("rejection_sample"), get("newest_ids")]


def _fused_gemvs() -> list[Kernel]:
    llama = Shape(width=2048, heads=32, inner=8192, model_type="llama")
    kernels = []
    for shape, dtype, arch in (Shape(), "float16", 75), (llama, "bfloat16", 90):
        gpu = Device("gpu", "a GPU", arch, 132, 64 << 10)
        plans = plans_for(shape, np.dtype(dtype), gpu)
        kernels += [plan.kernel for plan in vars(plans).values()]
    return kernels
