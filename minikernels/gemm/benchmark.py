"""Times one kernel, ours or the reader's, beside cuBLAS."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import (
    Array,
    Call,
    Timer,
    asnumpy,
    device,
    dtype_of,
    empty,
    measure,
    whole_number,
)
from .checks import MAX_SIDE, check_kernel
from .kernels import DTYPES
from .launch import matmul
from .reference import cpu_matmul, random_init
from .tuned import pick

_ROUNDING = {"float32": 2.0**-24, "float16": 2.0**-11, "bfloat16": 2.0**-8}
_CHECKED_LINES = 300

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
    """`cublas_ratio` is the kernel's speed over cuBLAS's.

    Without a GPU it is None, and the time is an emulation's.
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


def check_matmul(a: Array, b: Array, c: Array) -> None:
    """Raises unless `c` is `a @ b` to within rounding.

    Of a large one, a grid of elements is checked.
    """
    a, b, c = asnumpy(a), asnumpy(b), asnumpy(c)
    rows = _spread_over(c.shape[0])
    cols = _spread_over(c.shape[1])
    got = c[np.ix_(rows, cols)].astype(np.float64)
    expected = cpu_matmul(a[rows], b[:, cols])

    # What is rounded to C's type is the result, or a partial sum of a typical size.
    typical = np.sqrt(np.mean(expected**2))
    from_result = 2 * _ROUNDING[c.dtype.name] * (np.abs(expected) + typical)
    from_sums = 1e-6 * a.shape[1]
    right = np.abs(got - expected) <= from_result + from_sums
    if not right.all():
        i, j = np.argwhere(~right)[0]
        raise ValueError(
            f"kernel is wrong: [{rows[i]}, {cols[j]}] is {got[i, j]:.6g}, "
            f"not {expected[i, j]:.6g}"
        )


def _spread_over(size: int) -> np.ndarray:
    return np.linspace(0, size - 1, min(size, _CHECKED_LINES)).astype(int)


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
    m = whole_number("m", m, 1)
    n = whole_number("n", n, 1)
    k = whole_number("k", k, 1)
    warmup = whole_number("warmup", warmup, 0)
    iterations = whole_number("iterations", iterations, 1)
    if max(m, n, k) > MAX_SIDE:
        raise ValueError(
            f"m, n and k are {m:,}, {n:,} and {k:,}, "
            f"and a side may be at most {MAX_SIDE:,}"
        )
    dtype = dtype_of(dtype).name
    if dtype not in DTYPES:
        raise TypeError(f"dtype must be float32, float16 or bfloat16, not {dtype}")
    if not callable(kernel):
        check_kernel(kernel)
        # Refuses what cannot run here before the matrices are made.
        pick.for_matmul(kernel, m, n, dtype, None, Call().device)

    a = random_init(empty((m, k), dtype), seed=0)
    b = random_init(empty((k, n), dtype), seed=1)
    out = random_init(empty((m, n), dtype), seed=2)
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
