import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import minikernels as mk

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and mk.device().kind != "gpu":
        pytest.skip("needs an NVIDIA card")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def on_cpu():
    """For kernels that would cost a GPU its context."""
    with mk.use("cpu"):
        yield
