"""A `matmul` on a GPU that skips the checks, because one like it has passed.

Two calls are alike if their options, and their arrays' shapes, types and GPUs, are the
same. Only the addresses are left to check. A call that is in any doubt takes the
ordinary path, which raises the errors.
"""

from collections.abc import Hashable
from typing import Any

from ...runtime import (
    Array,
    Call,
    KernelError,
    Shortcut,
    interceptor,
    signature_of,
    view,
)
from ..kernels import VECTOR_BYTES, GemmLaunch
from .layout import layout_of, tensor_maps

Arrays = tuple[Array, Array, Array | None, Array | None]  # a, b, bias and out.
Options = tuple[str, bool, Hashable]  # kernel, relu and preset.

_MOST_KEPT = 1024
_known: dict[Hashable, "_CheckedCall"] = {}


def matmul(arrays: Arrays, options: Options) -> Array | None:
    """Multiplies and returns the result, or None if the call needs the checks."""
    if not _known or interceptor.get():
        return None
    key, addresses = _key_of(arrays, options)
    known = _known.get(key)
    return None if known is None else known.run(arrays, addresses)


def add(arrays: Arrays, options: Options, launch: GemmLaunch, call: Call) -> None:
    """Keeps a call that has passed, if it is one launch with nothing to copy first."""
    if call.gpu is None or interceptor.get():
        return
    key, _ = _key_of(arrays, options)
    if key in _known:
        return
    views = [view(array) for array in arrays if array is not None]
    if not all(each.size and each.flags.c_contiguous for each in views):
        return
    a, b = views[:2]
    m, k = a.shape
    n = b.shape[1]
    layout = layout_of(launch, m, n, k, a.dtype.name, True, True, call.device)
    if layout.lda or layout.ldb or layout.ldc or len(layout.grids) > 1:
        return
    if len(_known) >= _MOST_KEPT:
        _known.clear()
    _, grid = layout.grids[0]
    _known[key] = _CheckedCall(launch, grid, a, b, options[1], call)


def _key_of(arrays: Arrays, options: Options) -> tuple[Hashable, list[int]]:
    signature, addresses = signature_of(arrays)
    shapes = [getattr(array, "shape", None) for array in arrays]
    return (signature, options, *shapes), addresses


class _CheckedCall:
    """A call that has passed the checks, ready to launch again on other arrays."""

    def __init__(
        self,
        launch: GemmLaunch,
        grid: tuple[int, ...],
        a: Array,
        b: Array,
        relu: bool,
        call: Call,
    ) -> None:
        m, k = a.shape
        n = b.shape[1]
        self._launch = launch
        self._grid = grid
        self._sizes = m, n, k
        self._shapes = (m, k), (k, n), (m, n)
        self._dtype = a.dtype
        self._relu = relu
        self._backend = call.backend
        self._is_torch = call.library == "torch"
        self._uses_tma = launch.uses_tma
        program: Any = launch.kernel.compile(call.device)
        self._program = program
        self._shortcut = Shortcut(program, str(call.library))

    def run(self, arrays: Arrays, addresses: list[int]) -> Array | None:
        a, _, _, c = arrays
        a_start, b_start, bias_start, c_start = addresses
        if not self._program.is_current():
            return None
        if c is not None:
            if self._overlaps(addresses):
                return None
        elif self._is_torch:
            c = a.new_empty(self._shapes[2])
            c_start = c.data_ptr()
        else:
            c = self._backend.empty(self._shapes[2], self._dtype)
            c_start = c.data.ptr
        if a_start % VECTOR_BYTES or b_start % VECTOR_BYTES or c_start % VECTOR_BYTES:
            return None

        launch = self._launch
        starts = a_start, b_start, c_start
        matrices: list[int | bytes] = list(starts)
        if self._uses_tma:
            try:
                maps = tensor_maps(launch, starts, self._shapes)
            except KernelError:  # As in a thread that has not used the GPU yet.
                return None
            matrices[: len(maps)] = maps
        values = [*matrices, *self._sizes, bias_start, self._relu]
        launched = self._shortcut.launch(
            self._grid, launch.block, values, launch.shared_mem
        )
        return c if launched else None

    def _overlaps(self, addresses: list[int]) -> bool:
        """Whether `out` shares any memory with an input."""
        a_start, b_start, bias_start, c_start = addresses
        m, n, k = self._sizes
        itemsize = self._dtype.itemsize
        c_end = c_start + m * n * itemsize
        for start, count in (a_start, m * k), (b_start, k * n), (bias_start, n):
            if start and start < c_end and c_start < start + count * itemsize:
                return True
        return False
