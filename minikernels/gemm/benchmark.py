"""Times one kernel, ours or the reader's, beside cuBLAS."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import (
    Array,
    Call,
    Timer,
    check_writable,
    device,
    dtype_of,
    empty,
    library_of,
    measure,
    view,
    whole_number,
)
from .checks import MAX_SIDE, check_dtype, check_kernel
from .launch import matmul
from .reference import check_matmul
from .tuned import pick

Gemm = Callable[[Array, Array, Array], object]


class GpuTimer(Timer):
    """A stopwatch for device work: CUDA events on a GPU, the clock on the CPU.

    It also serves as a `with` block.
    """

    _running = False

    def start(self) -> None:
        self._running = True
        self.__enter__()

    def stop(self) -> None:
        """Waits until the work since `start` has finished."""
        if not self._running:
            raise RuntimeError("the timer has not been started")
        self._running = False
        self.__exit__()

    def elapsed_ms(self) -> float:
        if self._running or not hasattr(self, "ms"):
            raise RuntimeError("the timer has not been stopped")
        return self.ms


@dataclass(frozen=True)
class PerfStats:
    """What `benchmark_kernel` measured.

    `cublas_ratio` is the kernel's speed divided by cuBLAS's. Without a GPU it is None,
    and the time is that of an emulation.
    """

    kernel_time_ms: float
    gflops: float
    cublas_ratio: float | None
    device: str

    def __str__(self) -> str:
        time = f"{self.kernel_time_ms:.3g} ms on the {self.device}"
        if self.cublas_ratio is None:
            return f"{time}, which says nothing of its speed on a GPU"
        return f"{time}: {self.gflops:,.0f} GFLOP/s, {self.cublas_ratio:.0%} of cuBLAS"


def random_init(
    array: Array, low: float = -1.0, high: float = 1.0, *, seed: int | None = None
) -> Array:
    """Fills a host or device array with uniform random numbers, and returns it."""
    if not library_of(array):
        raise TypeError(f"array must be an array to fill, not a {type(array).__name__}")
    rng = np.random.default_rng(None if seed is None else whole_number("seed", seed, 0))
    with Call(array=array) as call:
        target = view(array)
        if "float" not in target.dtype.name:
            raise TypeError(
                f"array must hold floating-point numbers, not {target.dtype}"
            )
        check_writable("array", target)
        call.assign(target, rng.random(target.shape, np.float32) * (high - low) + low)
    return array


def benchmark_kernel(
    kernel: str | Gemm,
    m: int,
    n: int,
    k: int,
    *,
    dtype: DTypeLike = "float32",
    warmup: int = 5,
    iterations: int = 20,
) -> PerfStats:
    """Checks a kernel on random m × k and k × n matrices, and takes its median time.

    `kernel` is a name that `matmul` takes, or a function (a, b, out) of device arrays
    that launches kernels and does not wait for them.
    """
    m = whole_number("m", m, 1, MAX_SIDE)
    n = whole_number("n", n, 1, MAX_SIDE)
    k = whole_number("k", k, 1, MAX_SIDE)
    warmup = whole_number("warmup", warmup, 0)
    iterations = whole_number("iterations", iterations, 1)
    dtype = dtype_of(dtype).name
    check_dtype("dtype", dtype)
    if not callable(kernel):
        check_kernel(kernel)
        # Refuses what cannot run here before the matrices are made.
        pick.for_matmul(kernel, m, n, k, dtype, None, Call().device)

    a = random_init(empty((m, k), dtype), seed=0)
    b = random_init(empty((k, n), dtype), seed=1)
    out = random_init(empty((m, n), dtype), seed=2)
    # One small GEMM is too short to time well.
    calls = 10 if m * n * k < 2**32 else 1

    def milliseconds(which: str | Gemm) -> float:
        def work() -> object:
            if callable(which):
                return which(a, b, out)
            return matmul(a, b, kernel=which, out=out)

        work()
        check_matmul(a, b, out)
        timing = measure(work, warmup=warmup, iterations=iterations, calls=calls)
        return timing.device_ms

    ours = milliseconds(kernel)
    ratio = milliseconds("cublas") / ours if device().kind == "gpu" else None
    return PerfStats(ours, 2 * m * n * k / ours / 1e6, ratio, device().name)
