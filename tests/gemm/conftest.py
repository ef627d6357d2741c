import numpy as np
import pytest

import minikernels as mk
from minikernels import gemm
from minikernels.gemm import kernels

ROUNDING = {"float32": 2.0**-24, "float16": 2.0**-11, "bfloat16": 2.0**-8}
PATHS = [(rung, "float32") for rung in gemm.KERNELS if rung not in kernels.TENSOR]
PATHS += [(rung, dtype) for rung in kernels.TENSOR for dtype in ("float16", "bfloat16")]
PATHS += [("auto", dtype) for dtype in ROUNDING]
PATHS += [("cublas", "float32"), ("cublas", "float16")]


class Problem:
    """Random operands, and a check against float64 that allows only for rounding."""

    def __init__(self, m, k, n, dtype, seed=0):
        rng = np.random.default_rng(seed)
        self.a, self.b, self.bias = (
            rng.standard_normal(shape).astype(dtype) for shape in ((m, k), (k, n), n)
        )

    def check(self, result, bias=False, relu=False):
        a, b = self.a.astype(np.float64), self.b.astype(np.float64)
        product, added = a @ b, self.bias.astype(np.float64) * bias
        exact = np.maximum(product + added, 0) if relu else product + added
        result = mk.asnumpy(result)
        assert (result.shape, result.dtype) == (exact.shape, self.a.dtype)
        allowed = 1.01 * ROUNDING[result.dtype.name] * np.abs(exact) + 1e-6 * (
            np.abs(a) @ np.abs(b) + np.abs(added)
        )
        assert (np.abs(result.astype(np.float64) - exact) <= allowed + 1e-7).all()


@pytest.fixture(scope="session")
def problem():
    return Problem


@pytest.fixture(scope="session", params=PATHS, ids="-".join)
def path(request):
    """Each kernel that this device can run, with a type that it multiplies."""
    kernel, dtype = request.param
    device = mk.device()
    if kernel == "cublas" and device.kind != "gpu":
        pytest.skip("needs an NVIDIA GPU")
    if (kernel == "hopper" and device.arch != 90) or (
        kernel == "tensor_core" and device.arch < kernels.tensor_arch(dtype)
    ):
        pytest.skip(f"{kernel} cannot multiply {dtype} on sm_{device.arch}")
    return request.param
