"""The CPU device's own norms and activations, and the kernels that they replace."""

import numpy as np
import pytest

import minikernels as mk
from minikernels.lm import kernels, reference
from minikernels.lm.tuned import launchers

pytestmark = pytest.mark.usefixtures("on_cpu")
WIDTH = 44  # Five vectors and a half.


def arguments_of(name, rng):
    x = rng.normal(3, 4, (3, WIDTH)).astype(np.float32)
    gain, bias = rng.normal(0, 1, (2, WIDTH)).astype(np.float32)
    return {
        "layer_norm": (x, gain, bias),
        "rms_norm": (x, gain),
        "gelu": (x,),
        "swiglu": (x,),
    }[name]


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm", "gelu", "swiglu"])
def test_both_kernels_agree_with_the_reference(rng, name):
    x, *weights = arguments_of(name, rng)
    launcher = getattr(launchers, name)
    expected = getattr(reference, name)(x, *weights)
    found = launcher(x, *weights)
    np.testing.assert_allclose(found, expected, 1e-5, 1e-5)
    np.testing.assert_array_equal(launcher(x[1:2], *weights), found[1:2])
    with mk.xray() as reports:
        np.testing.assert_allclose(launcher(x, *weights), expected, 1e-5, 1e-5)
    assert not reports[0].name.startswith("cpu_")


def test_the_xray_finds_nothing(rng):
    x, gain, bias = arguments_of("layer_norm", rng)
    y = np.zeros_like(x)
    launches = {
        "cpu_add_norm": (x.copy(), x, gain, bias, y, WIDTH, 1e-5),
        "cpu_gelu": (x, y, WIDTH),
        "cpu_swiglu": (x, y, WIDTH // 2),
    }
    for name, args in launches.items():
        report = kernels.get(name, x.dtype).xray(len(x), 1, args)
        assert (report.findings, report.first_nan) == ([], None)


def test_the_exponential_is_precise_at_every_size():
    gates = np.append(np.linspace(-87, 87, 10_001), [-1e30, 1e30, np.inf, np.nan])
    gates = gates.astype(np.float32)
    found = launchers.swiglu(np.append(gates, np.ones_like(gates))[None])[0]
    wide = gates[:-4].astype(float)
    np.testing.assert_allclose(found[:-4], wide / (1 + np.exp(-wide)), 4e-7)
    np.testing.assert_array_equal(found[-4:], [0, *gates[-3:]])
