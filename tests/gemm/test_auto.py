"""What `auto` picks for several GPUs. Each choice is run on the device at hand."""

import itertools

import numpy as np
import pytest

import minikernels as mk
from minikernels.gemm.launch import run
from minikernels.gemm.tuned import pick
from minikernels.runtime import Call, Device

GTX_1080 = Device("gpu", "GTX 1080", 61, 20, 48 * 1024)
V100 = Device("gpu", "V100", 70, 80, 96 * 1024)
T4 = Device("gpu", "T4", 75, 40, 64 * 1024)
A100 = Device("gpu", "A100", 80, 108, 163 * 1024)
H100 = Device("gpu", "H100", 90, 132, 227 * 1024)
SHAPES = list(
    itertools.product(
        [1, 4, 16, 32, 200, 512, 1024, 4096], [10, 256, 1024, 3072, 8192, 50257, 50264]
    )
)


def choices(gpus, dtypes):
    return {
        pick.auto(m, n, dtype, None, gpu): gpu
        for gpu in gpus
        for dtype in dtypes
        for m, n in SHAPES
    }


def label(launch):
    macros = [value for _, value in launch.kernel.unit.defines]
    return "-".join([launch.kernel.name, *macros])


@pytest.mark.parametrize(
    "gpu", [GTX_1080, V100, T4, A100, H100], ids=lambda gpu: gpu.name
)
def test_a_choice_fits_its_gpu(gpu):
    for launch in choices([gpu], ["float32", "float16", "bfloat16"]):
        assert launch.kernel.arch <= gpu.arch and launch.shared_mem <= gpu.shared_memory


def test_float32_never_goes_to_the_tensor_cores():
    names = {launch.kernel.name for launch in choices([T4, H100], ["float32"])}
    assert names == {"warp_tiled", "pipelined", "split_k"}


def test_a_few_rows_never_cost_a_copy_of_the_weights():
    for gpu, m, dtype in itertools.product(
        [T4, H100], [1, 2, 8], ["float32", "float16", "bfloat16"]
    ):
        launch = pick.auto(m, 50257, dtype, None, gpu)
        assert "b" not in launch.padded and launch.dtype == dtype


@pytest.mark.parametrize(
    "launch", choices([T4, H100], ["float32", "float16"]), ids=label
)
def test_every_choice(problem, launch):
    if launch.kernel.arch > mk.device().arch:
        pytest.skip(f"needs sm_{launch.kernel.arch}")
    aligned = dict(launch.kernel.unit.defines).get("ALIGNED") == "1"
    for m, k, n in [
        (launch.block_m + 1, 803, launch.block_n + 8),
        (1, 1, 8),
        (3, 9, 8),
    ]:
        for ragged in [0] if aligned else [0, 1, 6, 7]:
            case = problem(m, k if ragged < 2 else k % 50, n - ragged, launch.dtype)
            with Call() as call:
                c = call.copy(np.full((m, n - ragged), np.nan, launch.dtype))
                a, b, bias = map(call.copy, (case.a, case.b, case.bias))
                run(call, launch, a, b, c, bias, relu=True)
            case.check(c, bias=True, relu=True)
