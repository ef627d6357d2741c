"""The GEMM that a layer gets for a small batch on an H100."""

import numpy as np
import pytest

import minikernels as mk
from minikernels.gemm.linear import linear
from minikernels.gemm.tuned import few_rows
from minikernels.runtime import Device

H100 = Device("gpu", "an H100", 90, 132, 227 << 10)


def test_every_choice_of_sizes_fits_and_gives_each_split_some_work(rng):
    chosen = 0
    for _ in range(500):
        m = int(rng.integers(1, 300))
        n, k = (8 * int(2 ** rng.uniform(0, 14)) for _ in range(2))
        if sizes := few_rows.sizes_for(m, n, k, "bfloat16", H100):
            chosen += 1
            launch = few_rows.launch_of("bfloat16", sizes, b_is_constant=True)
            assert m <= sizes.block_m
            assert launch.shared_mem <= H100.shared_memory
            assert sizes.splits <= mk.ceil_div(k, 64)
    assert chosen > 200


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("m", [1, 2, 17, 63, 65, 130, 256])
@pytest.mark.parametrize("is_constant", [False, True])
def test_a_layer_of_few_rows(rng, m, dtype, is_constant):
    if mk.device().arch != 90:
        pytest.skip("needs sm_90")
    for k, n in (8, 8), (200, 72), (1096, 1032), (2056, 4104), (328, 20_008):
        x, weights = (rng.normal(0, 1, size).astype(dtype) for size in [(m, k), (k, n)])
        bias = rng.normal(0, 1, n).astype(dtype)
        arrays = map(mk.asarray, (x, weights, bias))
        y = linear(*arrays, relu=m % 2 == 1, constant_weights=is_constant)
        expected = x.astype(float) @ weights.astype(float) + bias.astype(float)
        if m % 2:
            expected = expected.clip(0)
        rounding = 2**-10 if dtype == "float16" else 2**-7
        found = mk.asnumpy(y).astype(float)
        np.testing.assert_allclose(found, expected, rtol=rounding, atol=2e-3)
