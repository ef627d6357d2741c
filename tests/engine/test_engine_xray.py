import numpy as np
import pytest

import minikernels as mk
from minikernels.engine import (
    InferenceEngine,
    Tensor,
    add,
    add_bias,
    reference,
    relu,
    softmax,
)
from tools.kernel_lists.engine import instances


def test_every_kernel_is_clean(rng):
    x, bias = (
        Tensor.from_host(rng.normal(0, 1, (9, 37))),
        Tensor.from_host(rng.normal(0, 1, 37)),
    )
    with mk.xray() as reports:
        softmax(relu(add_bias(add(x, x), bias)))
    assert len(reports) == len(instances())
    assert not [finding for report in reports for finding in report.findings]


@pytest.mark.parametrize("batch", [3, 130])
def test_a_forward_pass_is_one_clean_launch_a_layer(rng, batch):
    engine, x = InferenceEngine(), rng.normal(0, 1, (batch, 21)).astype(np.float32)
    for shape in ((21, 12), (12, 64), (64, 10)):
        engine.add_layer(rng.normal(0, 1, shape), rng.normal(0, 1, shape[1]))
    with mk.xray() as reports:
        y = engine.forward(x)
    assert [report.findings for report in reports] == [[]] * 3
    np.testing.assert_allclose(y, reference.forward(engine.layers, x), atol=1e-3)
