"""The kernels of `gemm`."""

import numpy as np

from minikernels import Kernel
from minikernels.gemm.kernels import KERNELS, TENSOR, get, launch_of, rung
from minikernels.gemm.tuned import few_rows
from minikernels.gemm.tuned import kernels as tuned


def instances() -> list[Kernel]:
    return _ladder() + _tuned()


def _ladder() -> list[Kernel]:
    """Every kernel outside tuned/, with every element type at least once."""
    ladder = [rung(name) for name in KERNELS]
    ladder += [launch_of(name, "bfloat16").kernel for name in TENSOR]
    return [*ladder, get("gemv_split_k"), get("sum_splits")]


def _tuned() -> list[Kernel]:
    launches = [
        tuned.cpu_gemm("float32"),
        tuned.cpu_gemm("float16"),
        tuned.split_k("float32", 4, 8, aligned=False),
        tuned.split_k("float16", 1, 4, aligned=True),
        tuned.split_k("bfloat16", 1, 4, aligned=True),
        tuned.split_k_tensor_core("float16", 32, 32, 384, 8, aligned=True),
        tuned.split_k_tensor_core("bfloat16", 32, 32, 384, 8, aligned=False),
        few_rows.launch_of("float16", few_rows.Sizes(16, 64, 4, 2), True),
        few_rows.launch_of("bfloat16", few_rows.Sizes(192, 128, 1, 1), False),
    ]
    copies = [
        get("repack", FROM=np.dtype(source), TO=np.dtype(target))
        for source, target in (("float16", "float32"), ("float32", "bfloat16"))
    ]
    return [launch.kernel for launch in launches] + copies
