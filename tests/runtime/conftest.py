import pytest

import minikernels as mk


@pytest.fixture(
    params=[
        "cpu",
        pytest.param("xray", marks=pytest.mark.slow),
        pytest.param("gpu", marks=pytest.mark.gpu),
    ]
)
def run(request):
    """Launches the kernel k on the CPU device, under the X-ray, or on a GPU.

    Only a GPU is held to `arch`, since the CPU device takes newer instructions too.
    """

    def launch(source, threads, *args, arch=80, blocks=1):
        kernel = mk.Kernel(source, "k")
        if request.param == "xray":
            with mk.xray() as reports:
                kernel(blocks, threads, args)
            assert reports[0].findings + reports[0].warnings == []
            return
        with mk.use(request.param):
            if request.param == "gpu" and mk.device().arch < arch:
                pytest.skip(f"needs sm_{arch}")
            kernel(blocks, threads, args)

    return launch
