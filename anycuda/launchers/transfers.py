"""Small copies between host and device that do not wait for the GPU's queued work.

The arrays are contiguous, and of one type. A GPU's is on the current GPU.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from ..backend import Array


def empty_pinned(beside: Array, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Host memory that the device of `beside` can copy from with no work for the host.

    After `start_upload`, keep it as it is until the device has done the copy.
    """
    if isinstance(beside, np.ndarray):
        return np.empty(shape, dtype)
    import cupyx

    return cupyx.empty_pinned(shape, dtype)


def start_upload(target: Array, source: np.ndarray) -> None:
    """Copies `source` to the first rows of `target`."""
    if source.nbytes > target.nbytes:
        raise ValueError(f"{source.shape} does not fit into {target.shape}")
    if isinstance(target, np.ndarray):
        target[: len(source)] = source
    else:
        # The driver takes its own copy of ordinary memory before this returns.
        target.data.copy_from_host_async(source.ctypes.data, source.nbytes)


def start_download(array: Array) -> Callable[[], np.ndarray]:
    """The result waits for the work that is queued now, and for no later work."""
    if isinstance(array, np.ndarray):
        return array.copy().view
    import cupy
    import cupyx

    # Only a copy into pinned memory can be left to the GPU.
    result = cupyx.empty_pinned(array.shape, array.dtype)
    array.data.copy_to_host_async(result.ctypes.data, result.nbytes)
    done = cupy.cuda.get_current_stream().record(cupy.cuda.Event(disable_timing=True))

    def wait() -> np.ndarray:
        done.synchronize()
        return result

    return wait
