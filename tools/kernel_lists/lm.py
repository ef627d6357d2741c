"""The kernels of `lm`."""

import numpy as np

from minikernels import Kernel
from minikernels.lm.kernels import DTYPES, get
from minikernels.lm.tuned.one_token import Matrix, gemv_for
from minikernels.runtime import Device

_TEMPLATES = (
    "embed",
    "add",
    "layer_norm",
    "rope",
    "store_kv",
    "load_kv",
    "gelu",
    "swiglu",
    "restore_logits",
    "fused_add_layer_norm",
    "gelu_packed",
    "cpu_add_norm",
    "cpu_gelu",
    "cpu_swiglu",
    "swiglu_packed",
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
    kernels += [
        get("rope_and_store", bfloat16, 4, 16),
        get("rope_and_store", float32, 1, 32),
    ]
    return [*kernels, get("rejection_sample"), get("newest_ids")]


def _fused_gemvs() -> list[Kernel]:
    """Those of GPT-2 on an old GPU, and of a Llama on one with clusters."""
    float16, bfloat16 = np.dtype("float16"), np.dtype("bfloat16")
    turing = Device("gpu", "a GPU", 75, 132, 64 << 10)
    hopper = Device("gpu", "a GPU", 90, 132, 64 << 10)
    gpt2_heads = {"HEADS": 12, "KV_HEADS": 12, "HEAD_DIM": 64}
    llama_heads = {"HEADS": 32, "KV_HEADS": 8, "HEAD_DIM": 64}
    gemvs = [
        gemv_for("gemv_qkv", Matrix(768, 2304, float16), True, turing, **gpt2_heads),
        gemv_for("gemv_gelu", Matrix(768, 3072, float16), True, turing),
        gemv_for("gemv_add", Matrix(3072, 768, float16), False, turing),
        gemv_for(
            "gemv_qkv", Matrix(2048, 3072, bfloat16), False, hopper, **llama_heads
        ),
        gemv_for("gemv_swiglu", Matrix(2048, 16_384, bfloat16), False, hopper),
        gemv_for("gemv_add", Matrix(8192, 2048, bfloat16), False, hopper),
        gemv_for("gemv_swiglu", Matrix(576, 3072, bfloat16, 4, 64), False, hopper),
        gemv_for("gemv_add", Matrix(1536, 576, float16, 8, 64), False, turing),
        gemv_for("gemv_linear", Matrix(1024, 4096, bfloat16), False, hopper),
    ]
    return [gemv.kernel for gemv in gemvs]
