"""NumPy, CuPy and PyTorch arrays, and their copies on the device.

Launchers work on device arrays; callers get back the kind of array that they gave.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from numbers import Integral
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from . import devices
from .backend import Array
from .launchers.checks import check_unmasked
from .source.signature import bfloat16, is_bfloat16

# While this is set, it runs every launch in the device's place. The X-ray sets it.
interceptor: ContextVar[Callable[..., None] | None] = ContextVar(
    "interceptor", default=None
)


@contextmanager
def intercepted(handle: Callable[..., None]) -> Iterator[None]:
    """Inside the `with`, each launch goes to `handle`, which must run it.

    It gets the kernel, the grid, the block, the arguments and the shared memory.
    """
    outer = interceptor.get()

    def intercept(*launch: object) -> None:
        token = interceptor.set(outer)
        try:
            handle(*launch)
        finally:
            interceptor.reset(token)

    token = interceptor.set(intercept)
    try:
        yield
    finally:
        interceptor.reset(token)


def library_of(value: object) -> str | None:
    """One of "numpy", "cupy" and "torch", or None for what is not an array."""
    if isinstance(value, np.ndarray):
        return "numpy"
    for name, kind in (("cupy", "ndarray"), ("torch", "Tensor")):
        if isinstance(value, getattr(sys.modules.get(name), kind, ())):
            return name
    return None


def gpu_of(value: Array) -> int | None:
    """The index of the GPU that holds an array; None for anything in host memory."""
    library = library_of(value)
    if library == "cupy":
        return value.device.id
    return value.device.index if library == "torch" and value.is_cuda else None


def view(value: Array) -> Array:
    """A NumPy or CuPy array over the same memory.

    Lists and numbers become NumPy arrays.
    """
    library = library_of(value)
    if library != "torch":
        return value if library == "cupy" else np.asarray(value)
    torch = sys.modules["torch"]
    has_bfloat16 = value.dtype == torch.bfloat16
    plain = value.detach().view(torch.int16) if has_bfloat16 else value.detach()
    if value.is_cuda:
        array = _gpu_backend().view_tensor(plain)
    else:
        array = plain.cpu().numpy()
    return array.view(bfloat16()) if has_bfloat16 else array


def array_of(name: str, value: Array) -> Array:
    """`view` of an argument, with errors that name it."""
    check_unmasked(name, value)
    try:
        return view(value)
    except ValueError:
        raise ValueError(f"{name} must have rows of one length") from None


def as_tensor(array: Array) -> Array:
    """A PyTorch tensor over the memory of a NumPy or CuPy array."""
    torch = sys.modules["torch"]
    if is_bfloat16(array.dtype):
        return as_tensor(array.view(np.int16)).view(torch.bfloat16)
    if isinstance(array, np.ndarray):
        return torch.from_numpy(array)
    # -1: we are already on PyTorch's stream.
    return torch.from_dlpack(array.__dlpack__(stream=-1))


class Call:
    """One call of a function that launches kernels.

    It picks the device and the stream from the named arrays:

        with Call(x=x) as call:
            y = call.copy(x)
            KERNEL(grid, block, (y, y.size))
            return call.result(y)

    `library` is that of the first array. `gpu` is the index of the GPU that holds the
    arrays, or None if they are on the host.
    """

    def __init__(self, **arrays: Array) -> None:
        given = {name: value for name, value in arrays.items() if library_of(value)}
        for name, value in given.items():
            check_unmasked(name, value)
        if not interceptor.get():  # The X-ray copies every array, wherever it is.
            _check_one_place(given)
        self._first = next(iter(given.values()), None)
        self.library = library_of(self._first)
        self.gpu = gpu_of(self._first)
        if interceptor.get():
            self.device = devices.cpu()
        elif self.gpu is None:
            self.device = devices.device()
        else:
            self.device = _gpu_backend().gpu_device(self.gpu)
        self.backend = devices.backend_of(self.device)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(devices.use(self.device))
            if self.gpu is not None:
                for_torch = self.library == "torch"
                stack.enter_context(_gpu_backend().working_on(self.gpu, for_torch))
            elif self.device.kind == "gpu":
                stack.enter_context(_gpu_backend().working_on(self.device.index))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *raised: Any) -> None:
        self._stack.__exit__(*raised)

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        sizes = (shape,) if isinstance(shape, Integral) else tuple(shape)  # type: ignore[arg-type]
        if not all(isinstance(size, Integral) and int(size) >= 0 for size in sizes):
            raise ValueError(
                f"shape must be whole numbers, none negative, not {shape!r}"
            )
        if isinstance(dtype, Integral):
            raise TypeError(f"shape must be one tuple, as in ({shape}, {dtype})")
        if isinstance(dtype, str) and dtype == "bfloat16":  # NumPy may not know it yet.
            dtype = bfloat16()
        if np.dtype(dtype).kind in "OSUTmM":
            raise TypeError(f"a device array holds numbers, not {np.dtype(dtype)}")
        native = np.dtype(dtype).newbyteorder("=")
        return self.backend.empty(tuple(map(int, sizes)), native)

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        array = self.empty(shape, dtype)
        # As bytes, since not every version of CuPy can fill an array of bfloat16.
        array.reshape(-1).view(np.uint8).fill(0)
        return array

    def copy(self, value: Array, dtype: DTypeLike | None = None) -> Array:
        """A new contiguous device array with these values."""
        source = view(value)
        target = self.empty(source.shape, source.dtype if dtype is None else dtype)
        self.assign(target, source)
        return target

    def input(self, value: Array, dtype: DTypeLike | None = None) -> Array:
        """A contiguous device array with these values. It may be the caller's own."""
        array = view(value)
        has_the_type = dtype is None or array.dtype == dtype
        if has_the_type and array.flags.c_contiguous and self.holds(array):
            return array
        return self.copy(array, dtype)

    def holds(self, array: Array) -> bool:
        """Whether the array is in this device's memory."""
        return self.backend.address(array) is not None

    def assign(self, target: Array, source: Array) -> None:
        """`target[...] = source` for arrays of one shape, wherever each of them is."""
        target, source = view(target), view(source)
        if not isinstance(target, np.ndarray):
            _gpu_backend().assign(target, source)
        elif isinstance(source, np.ndarray):
            target[...] = source
        else:
            target[...] = _gpu_backend().download(source)

    def result(self, array: Array) -> Array:
        """A device array, as the kind of array that the caller gave."""
        is_on_host = isinstance(array, np.ndarray)
        if self.gpu is not None:
            if is_on_host:  # The X-ray worked it out, on the CPU.
                backend = devices.backend_of(_gpu_backend().gpu_device(self.gpu))
                uploaded = backend.empty(array.shape, array.dtype)
                _gpu_backend().assign(uploaded, array)
                array = uploaded
        elif not (self.library == "numpy" and self.holds(self._first)):
            array = np.array(array) if is_on_host else _gpu_backend().download(array)
        return as_tensor(array) if self.library == "torch" else array


def _check_one_place(arrays: dict[str, Array]) -> None:
    gpus = {name: gpu_of(array) for name, array in arrays.items()}
    if len(set(gpus.values())) > 1:
        places = ", ".join(
            f"{name} is on the host" if gpu is None else f"{name} is on GPU {gpu}"
            for name, gpu in gpus.items()
        )
        raise TypeError(f"the arrays of one call must be in one place, but {places}")


def _gpu_backend() -> ModuleType:
    """The GPU back end, which is imported on first use since it needs CuPy."""
    from .gpu import backend

    return backend


def asarray(x: Array, dtype: DTypeLike | None = None) -> Array:
    """`x` as a contiguous array on the device.

    An array that is there already is not copied.
    """
    check_unmasked("x", x)
    with Call(x=x) if devices.device().kind == "gpu" else Call() as call:
        return call.input(x, dtype)


def asnumpy(x: Array) -> np.ndarray:
    """`x` as a NumPy array.

    A device array is copied, after the kernels that write it have finished.
    """
    with Call(x=x) if gpu_of(x) is not None else ExitStack():
        array = view(x)
        if not isinstance(array, np.ndarray):
            return _gpu_backend().download(array)
    is_on_device = devices.backend_of(devices.cpu()).address(array) is not None
    return array.copy() if is_on_device else array


def empty(shape: int | tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """A device array that nothing has written yet.

    On the CPU device, the X-ray knows which elements are unwritten.
    """
    with Call() as call:
        return call.empty(shape, dtype)


def zeros(shape: int | tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """A device array full of zeros, such as one that kernels will add to."""
    with Call() as call:
        return call.zeros(shape, dtype)


def synchronize() -> None:
    """Waits until the device has finished its work."""
    with Call() as call:
        call.backend.synchronize()


def empty_beside(array: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """As `empty`, but in the same place as `array`, and of its kind."""
    with Call(array=array) as call:
        return call.result(call.empty(shape, dtype))
