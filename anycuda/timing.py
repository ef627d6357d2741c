"""How long work takes on the device."""

import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Self

from . import devices
from .arrays import synchronize
from .machine import check_not_forked


def _current_gpu() -> int | None:
    """The GPU that `use` chose, or else CuPy's current one. None on the CPU device."""
    if devices.device().kind == "cpu":
        return None
    import cupy

    check_not_forked()
    if devices.was_chosen():
        return devices.device().index
    return cupy.cuda.runtime.getDevice()


def _made_current(index: int) -> AbstractContextManager[None]:
    """Makes a GPU current. It must be quick, or the GPU would idle while timed."""
    import cupy

    check_not_forked()
    return cupy.cuda.Device(index)


class Timer:
    """Times a `with` block: with CUDA events on a GPU, and with the clock on the CPU.

    The result is in `ms`.
    """

    ms: float

    def __enter__(self) -> Self:
        self._gpu = _current_gpu()
        self._start = self._now()
        return self

    def __exit__(self, *raised: object) -> None:
        end = self._now()
        if self._gpu is None:
            self.ms = 1e3 * (end - self._start)
        else:
            import cupy

            end.synchronize()
            self.ms = cupy.cuda.get_elapsed_time(self._start, end)

    def _now(self) -> Any:
        if self._gpu is None:
            return time.perf_counter()
        import cupy

        with _made_current(self._gpu):
            event = cupy.cuda.Event()
            event.record()
        return event


class Graph:
    """Records the launches that `work` makes. Calling the graph repeats them.

    On a GPU they replay as one CUDA graph.

    `work` must have run once before, so that its kernels are compiled, and must not
    wait for the device. A graph may share the scratch memory of one that it is
    `beside`. The two must then never run at once, and each may overwrite what the
    other's `work` made.

    On the CPU device a call runs `work` again, unless `only_launches` promises that it
    does nothing but launch kernels on device arrays.
    """

    _pool: Any
    _stream: Any

    def __init__(
        self,
        work: Callable[[], object],
        beside: "Graph | None" = None,
        only_launches: bool = False,
    ) -> None:
        self._work = work  # It keeps alive the arrays whose addresses a replay uses.
        self._gpu = _current_gpu()
        if self._gpu is None:
            from .cpu.backend import Capture

            self._on_cpu = Capture(work) if only_launches else work
            return
        import cupy

        with _made_current(self._gpu):
            # A replay uses the addresses that the capture saw, so its scratch memory
            # must stay out of the shared pool.
            if beside:
                self._pool = beside._pool
                self._stream = beside._stream
            else:
                self._pool = cupy.cuda.MemoryPool()
                self._stream = cupy.cuda.Stream(non_blocking=True)
            with self._stream, cupy.cuda.using_allocator(self._pool.malloc):
                self._stream.begin_capture()
                try:
                    work()
                finally:
                    self._graph = self._stream.end_capture()

    def __call__(self) -> None:
        if self._gpu is None:
            self._on_cpu()
        else:
            with _made_current(self._gpu):
                self._graph.launch()


@dataclass(frozen=True)
class Timing:
    """Medians for one call: the device's time, and the time that Python waits."""

    device_ms: float
    call_ms: float


def measure(
    work: Callable[[], object],
    *,
    warmup: int = 5,
    iterations: int = 20,
    calls: int = 10,
) -> Timing:
    """Times `work`.

    On a GPU, each of the `iterations` replays a graph of `calls` calls, to hide the
    launch gaps.
    """
    if warmup < 0 or iterations < 1 or calls < 1:
        raise ValueError(
            f"warmup must be 0 or more, iterations and calls 1 or more: {warmup},"
            f" {iterations}, {calls}"
        )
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
        graph()  # Keeps the GPU busy while Python records the event.
        with Timer() as timer:
            graph()
        replays.append(timer.ms / calls)
    return Timing(statistics.median(replays), statistics.median(waits))
