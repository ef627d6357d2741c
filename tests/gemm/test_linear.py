"""`linear` has picks of its own, which the X-ray shows for a small imaginary GPU."""

from dataclasses import replace

import pytest

import minikernels as mk
from anycuda import devices
from minikernels import gemm
from minikernels.gemm.linear import linear
from minikernels.gemm.tuned import pick
from minikernels.runtime import Device

H100 = Device("gpu", "H100", 90, 132, 227 * 1024)


def picked(m, n, dtype="float32", device=H100):
    launch = pick.for_linear(m, n, 256, dtype, False, device)
    return launch and (launch.kernel.name, launch.block_m, launch.block_n)


def test_a_large_batch_has_sizes_of_its_own():
    assert picked(4096, 10) == ("split_k", 16, 12)
    assert picked(4096, 128) == ("pipelined", 64, 64)
    assert picked(4096, 128, "float16") is None
    assert picked(4096, 128, device=replace(H100, arch=75)) is None


@pytest.mark.parametrize("with_out", [False, True])
@pytest.mark.parametrize("constant_weights", [False, True])
@pytest.mark.parametrize("shape", [(1, 70, 24), (5, 9, 33), (2200, 9, 10)], ids=str)
def test_the_result(problem, shape, constant_weights, with_out):
    case = problem(*shape, "float32")
    arrays = [mk.asarray(each) for each in (case.a, case.b, case.bias)]
    out = mk.empty((shape[0], shape[2])) if with_out else None
    y = linear(*arrays, relu=True, out=out, constant_weights=constant_weights)
    case.check(y, bias=True, relu=True)
    assert out is None or y is out


def test_a_preset_overrules_the_picks(problem):
    case = problem(16 * devices.cpu().multiprocessors, 9, 10, "float32")
    with mk.xray() as reports:
        x, weights = mk.asarray(case.a), mk.asarray(case.b)
        case.check(linear(x, weights))
        case.check(linear(x, weights, preset=gemm.PRESETS["small"]))
    names = [report.name for report in reports if report.name != "repack"]
    assert names == ["split_k", "pipelined"]
