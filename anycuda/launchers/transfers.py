"""Small copies between host and device that do not wait for the GPU's queued work.

The arrays are contiguous, and of one type. A GPU's is on the current GPU.
"""

from collections.abc import Callable

import numpy as np

from ..backend import Array


def start_upload(target: Array, source: np.ndarray) -> None:
    if isinstance(target, np.ndarray):
        target[...] = source
        return
    import cupy

    # The driver takes its own copy of ordinary memory before this returns.
    target.set(source, cupy.cuda.get_current_stream())


def start_download(array: Array) -> Callable[[], np.ndarray]:
    """The result waits for the work that is queued now, and for no later work."""
    if isinstance(array, np.ndarray):
        return array.copy().view
    import cupy
    import cupyx

    # Only a copy into pinned memory can be left to the GPU.
    result = cupyx.empty_pinned(array.shape, array.dtype)
    array.get(out=result, blocking=False)
    done = cupy.cuda.get_current_stream().record(cupy.cuda.Event(disable_timing=True))

    def wait() -> np.ndarray:
        done.synchronize()
        return result

    return wait
