"""How long work takes on the device."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from . import devices
from .arrays import synchronize


class Timer:
    """Times a `with` block: with CUDA events on a GPU, and with the clock on the CPU. The result is in `ms`."""

    ms: float

    def __enter__(self) -> Self:
        self._on_gpu = devices.device().kind == "gpu"
        self._start = self._now()
        return self

    def __exit__(self, *raised: object) -> None:
        end = self._now()
        if self._on_gpu:
            import cupy

            end.synchronize()
            self.ms = cupy.cuda.get_elapsed_time(self._start, end)
        else:
            self.ms = 1e3 * (end - self._start)

    def _now(self) -> Any:
        if not self._on_gpu:
            return time.perf_counter()
        import cupy

        event = cupy.cuda.Event()
        event.record()
        return event


class Graph:
    """The launches that `work` makes, to be repeated by calling this. On a GPU they replay as one CUDA graph.

    `work` must have run once before, so that its kernels are compiled, and must not wait for the device.
    """

    def __init__(self, work: Callable[[], object]) -> None:
        self._replay = self._work = work  # It keeps alive the arrays whose addresses a replay uses.
        if devices.device().kind == "gpu":
            import cupy

            # A replay uses the addresses that the capture saw, so its scratch memory must stay out of the shared pool.
            self._pool = cupy.cuda.MemoryPool()
            self._stream = cupy.cuda.Stream(non_blocking=True)
            with self._stream, cupy.cuda.using_allocator(self._pool.malloc):
                self._stream.begin_capture()
                try:
                    work()
                finally:
                    graph = self._stream.end_capture()
            self._replay = graph.launch

    def __call__(self) -> None:
        self._replay()


@dataclass(frozen=True)
class Timing:
    """Medians for one call: the device's time alone, and the time that Python waits for it."""

    device_ms: float
    call_ms: float


def measure(work: Callable[[], object], *, warmup: int = 5, iterations: int = 20, calls: int = 10) -> Timing:
    """Times `work`. On a GPU, each of the `iterations` replays a graph of `calls` calls, to hide the launch gaps."""
    if warmup < 0 or iterations < 1 or calls < 1:
        raise ValueError(f"warmup must be 0 or more, iterations and calls 1 or more: {warmup}, {iterations}, {calls}")
    for _ in range(max(warmup, 1)):
        work()
    synchronize()
    waits = []
    for _ in range(iterations):
        start = time.perf_counter()
        work()
        synchronize()
        waits.append(1e3 * (time.perf_counter() - start))
    if devices.device().kind == "cpu":
        return Timing(statistics.median(waits), statistics.median(waits))

    def repeated() -> None:
        for _ in range(calls):
            work()

    graph = Graph(repeated)
    replays = []
    for _ in range(iterations):
        graph()  # Keeps the card busy while Python records the event.
        with Timer() as timer:
            graph()
        replays.append(timer.ms / calls)
    return Timing(statistics.median(replays), statistics.median(waits))
