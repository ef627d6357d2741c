"""A launch that skips the checks does what the first did, and every error stays."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import minikernels as mk
from anycuda import launch
from anycuda.errors import KernelError

pytestmark = pytest.mark.gpu

SOURCE = """
struct Pair { int a; int b; };
__global__ void k(const float4* x, float* y, int n, float scale, Pair pair, int2 more,
                  half h, bool on, long long big, const float* unused) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && on)
    y[i] = scale * x[i].y + pair.b + more.y + float(h) + (big >> 40);
}
"""
NAMES = "x", "y", "n", "scale", "pair", "more", "h", "on", "big", "unused"
N = 100


@pytest.fixture(params=["cupy", "torch"])
def upload(request):
    library = pytest.importorskip(request.param)
    if request.param == "cupy":
        return library.asarray
    return lambda array: library.from_numpy(array).cuda()


@pytest.fixture
def arguments(upload, rng):
    x = upload(rng.standard_normal(4 * N + 4, np.float32))
    y = upload(np.zeros(N, np.float32))
    pair = np.array([1, 2], np.int32).tobytes()
    values = x, y, N, 2.0, pair, (3, 4), 0.5, True, 8 << 40, None
    return dict(zip(NAMES, values, strict=True))


def run(kernel, arguments, grid=4, block=32, shared_mem=0, **changes):
    kernel(grid, block, tuple((arguments | changes).values()), shared_mem)


def expected(arguments, scale):
    return scale * mk.asnumpy(arguments["x"])[1 : 4 * N : 4] + 2 + 4 + 0.5 + 8


def test_later_launches_skip_the_checks_and_take_new_values(arguments, monkeypatch):
    kernel = mk.Kernel(SOURCE, "k")
    run(kernel, arguments)
    monkeypatch.setattr(launch, "checked_arguments", None)
    for scale, grid, block in [(3.0, 4, 32), (-1.0, (1, 1), [128]), (0.25, 100, 1)]:
        y = arguments["y"] * 0
        run(kernel, arguments, grid, block, scale=scale, y=y)
        np.testing.assert_allclose(mk.asnumpy(y), expected(arguments, scale), 1e-6)


def test_every_error_stays(arguments, upload):
    x = arguments["x"]
    mistakes = [
        {"grid": 4.0},
        {"grid": 0},
        {"grid": (1, 1, 1, 1)},
        {"grid": [[4]]},
        {"block": (32.0,)},
        {"block": 2048},
        {"shared_mem": 0.0},
        {"shared_mem": -1},
        {"shared_mem": 10**6},
        {"x": x[1:]},
        {"x": x[::2]},
        {"x": upload(np.zeros(4 * N))},
        {"x": np.zeros(4 * N, np.float32)},
        {"x": 0},
        {"n": 2**31},
        {"n": 1.0},
        {"n": None},
        {"big": 2**63},
        {"scale": "2"},
        {"pair": b"short"},
        {"more": (1, 2, 3)},
        {"more": (1, 2.0)},
        {"one_too_many": 1},
    ]
    cold = mk.Kernel(SOURCE, "k")
    warm = mk.Kernel(SOURCE, "k")
    run(warm, arguments)
    run(warm, arguments)
    for mistake in mistakes:
        with pytest.raises(KernelError) as first:
            run(cold, arguments, **mistake)
        with pytest.raises(type(first.value)) as later:
            run(warm, arguments, **mistake)
        assert str(later.value) == str(first.value)


def test_a_number_too_large_for_a_float_is_infinite(arguments):
    kernel = mk.Kernel(SOURCE, "k")
    run(kernel, arguments)
    run(kernel, arguments, h=1e6)
    assert np.isinf(mk.asnumpy(arguments["y"])).all()


def test_threads_keep_their_own_arguments(arguments):
    kernel = mk.Kernel(SOURCE, "k")
    run(kernel, arguments)
    outputs = [arguments["y"] * 0 for _ in range(400)]
    with ThreadPoolExecutor(8) as pool:
        jobs = [
            pool.submit(run, kernel, arguments, y=y, scale=float(scale))
            for scale, y in enumerate(outputs)
        ]
    for scale, (job, y) in enumerate(zip(jobs, outputs, strict=True)):
        job.result()
        np.testing.assert_allclose(
            mk.asnumpy(y), expected(arguments, scale), rtol=1e-5, atol=1e-4
        )


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_a_launch_goes_on_the_current_stream(library):
    """A stream that is being captured does not run what it is given."""
    module = pytest.importorskip(library)
    kernel = mk.Kernel("__global__ void k(int* x) { *x += 1; }", "k")
    if library == "cupy":
        x = module.zeros(1, np.int32)
        kernel(1, 1, (x,))
        with module.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            kernel(1, 1, (x,))
            replay = stream.end_capture().launch
    else:
        x = module.zeros(1, dtype=module.int32, device="cuda")
        kernel(1, 1, (x,))
        graph = module.cuda.CUDAGraph()
        with module.cuda.graph(graph):
            kernel(1, 1, (x,))
        replay = graph.replay
    assert mk.asnumpy(x)[0] == 1
    replay()
    replay()
    assert mk.asnumpy(x)[0] == 3
