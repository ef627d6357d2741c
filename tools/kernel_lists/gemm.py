"""The kernels of `gemm`."""

from minikernels import Kernel
from minikernels.gemm.kernels import ANY_GPU, KERNELS, TENSOR, get, plan_of, rung
from minikernels.gemm.tuned.kernels import (
    cpu_gemm,
    gemv_prefetch,
    repack,
    split_k,
    split_k_tensor_core,
)


def instances() -> list[Kernel]:
    return _ladder() + _tuned()


def _ladder() -> list[Kernel]:
    """Every kernel outside tuned/, with every element type at least once."""
    ladder = [rung(name) for name in KERNELS]
    ladder += [plan_of(name, "bfloat16", None, ANY_GPU).kernel for name in TENSOR]
    return [*ladder, get("gemv_split_k"), get("sum_splits")]


def _tuned() -> list[Kernel]:
    plans = [
        cpu_gemm("float32"),
        split_k("float32", 4, 8, aligned=False),
        split_k("float16", 1, 4, aligned=True),
        split_k("bfloat16", 1, 4, aligned=True),
        gemv_prefetch("float32", 8, 16, 12),
        gemv_prefetch("float16", 1, 16, 6),
        split_k_tensor_core("float16", 32, 32, 384, 8, aligned=True),
        split_k_tensor_core("bfloat16", 32, 32, 384, 8, aligned=False),
    ]
    copies = [repack("float16", "float32"), repack("float32", "bfloat16")]
    return [plan.kernel for plan in plans] + copies
