"""Watches the launches that a reader's function makes, to check and to time them."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from anycuda.kernel import Dimensions

from ...runtime import Call, Device, Graph, Kernel, Timer, intercepted, use
from ...xray import Estimate

_TIMED_RUNS = 9


class Launch(NamedTuple):
    """A launch that has been caught on its way to the device."""

    kernel: Kernel
    grid: Dimensions
    block: Dimensions
    args: Sequence[Any]
    shared_mem: int

    def __str__(self) -> str:
        return f"{self.kernel.name}: grid {self.grid}, block {self.block}"

    @property
    def threads(self) -> int:
        """The number of threads in a block."""
        return int(np.prod(self.block))

    def run(self) -> None:
        self.kernel(self.grid, self.block, self.args, self.shared_mem)


@contextmanager
def handled_by(handle: Callable[[Launch], None]) -> Iterator[None]:
    """Inside the `with`, each launch goes to `handle`, which must run it."""
    with intercepted(lambda *launch: handle(Launch(*launch))), use("cpu"):
        yield


@contextmanager
def estimates() -> Iterator[list[tuple[Launch, Estimate]]]:
    """Lists each launch, and its estimate for an H100. They run on the CPU device."""
    found = []

    def estimate(launch: Launch) -> None:
        guess = launch.kernel.estimate(
            launch.grid, launch.block, launch.args, launch.shared_mem
        )
        found.append((launch, guess))
        launch.run()

    with handled_by(estimate):
        yield found


def estimates_of(call: Callable[[], object], card: str = "H100") -> list[Estimate]:
    """The estimate of each launch of a call whose result is not wanted.

    The last launch is not run, which saves most of the time. So the call must not read
    on the host what its kernels write.
    """
    found = []
    waiting: list[Launch] = []

    def estimate(launch: Launch) -> None:
        if waiting:
            waiting.pop().run()
        found.append(launch.kernel.estimate(*launch[1:], card=card))
        waiting.append(launch)

    with handled_by(estimate):
        call()
    return found


@contextmanager
def times_on(device: Device) -> Iterator[list[float]]:
    """Lists each launch's microseconds on a device, without the launcher's Python."""
    found = []

    def time(launch: Launch) -> None:
        with use(device), Call() as call:
            found.append(_microseconds(call, launch))
        launch.run()

    with handled_by(time):
        yield found


def _microseconds(call: Call, launch: Launch) -> float:
    args = [call.copy(x) if isinstance(x, np.ndarray) else x for x in launch.args]
    on_copies = launch._replace(args=args)
    on_copies.run()
    graph = Graph(on_copies.run)
    times = []
    for _ in range(_TIMED_RUNS):
        # A kernel that works in place must find its arrays as they were at first.
        for copy, array in zip(args, launch.args, strict=True):
            if isinstance(array, np.ndarray):
                call.assign(copy, array)
        with Timer() as timer:
            graph()
        times.append(1000 * timer.ms)
    return statistics.median(times)
