import numpy as np

import minikernels as mk
from minikernels.npu import programs
from tools.kernel_lists.npu import instances


def test_the_vector_unit(rng):
    x = rng.standard_normal((5, 40), np.float32)
    out = np.empty((5, 40), np.float16)
    index = np.empty((5, 1), np.int32)
    with mk.xray() as reports:
        programs.logaddexp2(x, x, out)
        programs.argmax(x, index)
    np.testing.assert_allclose(out, x + 1, atol=2e-3)
    np.testing.assert_array_equal(index.ravel(), x.argmax(1))
    assert {kernel.name for kernel in instances()} <= {
        report.name for report in reports
    }
    assert [
        str(finding)
        for report in reports
        for finding in report.findings + report.warnings
    ] == []
