"""A `matmul` on a GPU that skips the checks, because one like it has passed.

Two calls are alike if their options, and their arrays' shapes, types and GPUs, are the
same. Only the addresses are left to check. Whatever is in doubt goes the long way,
where the errors are.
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
from ..kernels import VECTOR_BYTES, Plan
from .layout import layout_of, tensor_maps

Arrays = tuple[Array, Array, Array | None, Array | None]  # a, b, bias and out.
Options = tuple[str, bool, Hashable]  # kernel, relu and preset.

_MOST_KEPT = 1024
_known: dict[Hashable, "_OneLaunch"] = {}


def matmul(arrays: Arrays, options: Options) -> Array | None:
    """The result, or None if the call must go the long way."""
    if not _known or interceptor.get():
        return None
    key, addresses = _key_of(arrays, options)
    known = _known.get(key)
    return None if known is None else known.run(arrays, addresses)


def add(arrays: Arrays, options: Options, plan: Plan, call: Call) -> None:
    """Keeps a call that has passed, if it is one launch with nothing to copy first."""
    if call.gpu is None or interceptor.get():
        return
    key, _ = _key_of(arrays, options)
    views = [view(array) for array in arrays if array is not None]
    if key in _known or not all(
        each.size and each.flags.c_contiguous for each in views
    ):
        return
    a, b = views[:2]
    m, k = a.shape
    n = b.shape[1]
    layout = layout_of(plan, m, n, k, a.dtype.name, True, True, call.device)
    if layout.lda or layout.ldb or layout.ldc or len(layout.launches) > 1:
        return
    if len(_known) >= _MOST_KEPT:
        _known.clear()
    _, grid = layout.launches[0]
    _known[key] = _OneLaunch(plan, grid, a, b, options[1], call)


def _key_of(arrays: Arrays, options: Options) -> tuple[Hashable, list[Any]]:
    signature, addresses = signature_of(arrays)
    shapes = [getattr(array, "shape", None) for array in arrays]
    return (signature, options, *shapes), addresses


class _OneLaunch:
    def __init__(
        self,
        plan: Plan,
        grid: tuple[int, ...],
        a: Array,
        b: Array,
        relu: bool,
        call: Call,
    ) -> None:
        m, k = a.shape
        n = b.shape[1]
        self._plan = plan
        self._grid = grid
        self._sizes = m, n, k
        self._shapes = (m, k), (k, n), (m, n)
        self._dtype = a.dtype
        self._relu = relu
        self._backend = call.backend
        self._is_torch = call.library == "torch"
        self._is_hopper = plan.kernel.name == "hopper"
        program: Any = plan.kernel.compile(call.device)
        self._program = program
        self._shortcut = Shortcut(program, str(call.library))

    def run(self, arrays: Arrays, addresses: list[int]) -> Array | None:
        a, _, _, c = arrays
        at_a, at_b, at_bias, at_c = addresses
        if not self._program.is_current():
            return None
        if c is not None:
            if self._overlaps(at_a, at_b, at_bias, at_c):
                return None
        elif self._is_torch:
            c = a.new_empty(self._shapes[2])
            at_c = c.data_ptr()
        else:
            c = self._backend.empty(self._shapes[2], self._dtype)
            at_c = c.data.ptr
        if at_a % VECTOR_BYTES or at_b % VECTOR_BYTES or at_c % VECTOR_BYTES:
            return None

        plan = self._plan
        matrices = [at_a, at_b, at_c]
        if self._is_hopper:
            try:
                matrices = tensor_maps(plan, matrices, self._shapes)
            except KernelError:  # As in a thread that has not used the GPU yet.
                return None
        values = [*matrices, *self._sizes, at_bias, self._relu]
        launched = self._shortcut.launch(
            self._grid, plan.block, values, plan.shared_mem
        )
        return c if launched else None

    def _overlaps(self, at_a: int, at_b: int, at_bias: int, at_c: int) -> bool:
        m, n, k = self._sizes
        itemsize = self._dtype.itemsize
        end_of_c = at_c + m * n * itemsize
        for start, count in (at_a, m * k), (at_b, k * n), (at_bias, n):
            if start and start < end_of_c and at_c < start + count * itemsize:
                return True
        return False
