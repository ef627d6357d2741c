"""The kernels of `workbook`."""

import numpy as np

from minikernels import Kernel
from minikernels.workbook.kernels import get
from minikernels.workbook.projects.casts import KERNELS as CASTS


def instances() -> list[Kernel]:
    lessons = "sign", "read_global", "read_shared", "causal_attention"
    float32, float16, bfloat16 = map(np.dtype, ("float32", "float16", "bfloat16"))
    return [
        *(get(name) for name in lessons),
        CASTS.get("cast", bfloat16, float16),
        CASTS.get("cast_rows", float16, float32),
        CASTS.get("add_bias", float16),
    ]
