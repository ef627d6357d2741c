"""anycuda, in a process that cannot import minikernels."""

import subprocess
import sys

PROGRAM = """
import sys
sys.modules["minikernels"] = None  # Importing it now raises.

import numpy as np
import anycuda
from anycuda.gpu.inspection import MissingExtra

assert anycuda.include_folders == []
racy = anycuda.Kernel("__global__ void k(float* x) { *x += threadIdx.x + 1; }", "k")
x = anycuda.asarray(np.zeros(1, np.float32))
racy(1, 1, (x,))
assert anycuda.asnumpy(x) == 1

report = racy.xray(1, 2, (x,))
assert [finding.kind for finding in report.findings] == ["race"]
assert "data:image/svg+xml" in report._repr_mimebundle_()["text/html"]
estimate = racy.estimate(1, 1, (x,))
assert "limited by" in estimate._repr_mimebundle_()["image/svg+xml"]
try:
    assert racy.inspect().registers > 0
except MissingExtra:
    pass
"""


def test_it_launches_xrays_estimates_and_draws_alone():
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
