"""A kernel's parameters, and the checks that turn Python values into its arguments."""

import struct
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..errors import ArgumentError, LaunchError

_MARKER = b"mk:parameters:1\0"
_C_TYPES = {
    np.dtype(np.float32): "float",
    np.dtype(np.float16): "half",
    np.dtype(np.int32): "int",
    np.dtype(np.int8): "int8_t",
    np.dtype(np.uint8): "uint8_t",
}


@cache
def bfloat16() -> np.dtype:
    """The dtype. Its package takes longer to import than all the rest together."""
    import ml_dtypes

    return np.dtype(ml_dtypes.bfloat16)


def is_bfloat16(dtype: np.dtype) -> bool:
    return dtype.type.__name__ == "bfloat16"


def c_type(dtype: np.dtype) -> str:
    return "nv_bfloat16" if is_bfloat16(dtype) else _C_TYPES[dtype]


@dataclass(frozen=True)
class Parameter:
    """One parameter of a kernel, as the compiler sees it.

    For a pointer, `dtype`, `size` and `alignment` describe what it points to. A struct
    has no `dtype`.
    """

    kernel: str
    position: int
    name: str
    is_pointer: bool
    is_const: bool
    dtype: np.dtype | None
    size: int
    alignment: int

    @property
    def label(self) -> str:
        place = f"argument {self.position}"
        if self.name != place:
            place += f" ({self.name})"
        return f"{self.kernel}: {place}"

    def check_array(self, dtype: np.dtype, contiguous: bool) -> None:
        if not self.takes(dtype):
            raise ArgumentError(
                f"{self.label} points to {self.dtype or 'a struct'}, but the array"
                f" holds {dtype}"
            )
        if not contiguous:
            raise ArgumentError(
                f"{self.label} is not contiguous, and a kernel sees only its first"
                " address: pass a copy"
            )

    def takes(self, dtype: np.dtype) -> bool:
        """Whether this pointer may point to an array of `dtype`."""
        if dtype.hasobject or not dtype.isnative:
            return False
        if self.dtype is None or self.dtype == dtype:
            return True
        if self.dtype.kind not in "iu":
            return False
        # CUDA code says void* or char* for any bytes, and short* for the bits of
        # floating-point numbers.
        size = self.dtype.itemsize
        is_float = dtype.kind == "f" or is_bfloat16(dtype)
        if size == 1 or (size == 2 and is_float):
            return True
        return dtype.kind in "iu" and dtype.itemsize == size

    def pack(self, value: Any) -> bytes:
        """The bytes of an argument that is passed by value."""
        if self.dtype is None and isinstance(value, bytes) and len(value) == self.size:
            return value
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value[()]
        if self.dtype is None:
            if isinstance(value, np.void) and value.nbytes == self.size:
                return value.tobytes()
            raise ArgumentError(
                f"{self.label} is a struct: pass a dict of its fields, {self.size}"
                " bytes, or a NumPy record of that size"
            )
        count = self.size // self.dtype.itemsize
        if count == 1:
            return self._pack_number(value, self.dtype)
        if isinstance(value, tuple | list) and len(value) == count:
            return b"".join(self._pack_number(each, self.dtype) for each in value)
        raise ArgumentError(
            f"{self.label} is a vector: pass a tuple of {count} numbers"
        )

    def _pack_number(self, value: Any, dtype: np.dtype) -> bytes:
        is_whole = dtype.kind in "iub"
        fits = isinstance(value, (Integral if is_whole else Real, np.bool_))
        if not fits and not is_whole:
            fits = isinstance(value, bfloat16().type)
        if not fits:
            raise ArgumentError(
                f"{self.label} takes one {dtype} number, not {describe(value)}"
            )
        number: Any = value
        if not is_whole:
            with np.errstate(over="ignore"):
                return np.array(float(number), dtype).tobytes()
        if dtype.kind == "b":
            return bytes([bool(number)])
        is_signed = dtype.kind == "i"
        try:
            return int(number).to_bytes(dtype.itemsize, "little", signed=is_signed)
        except OverflowError:
            raise LaunchError(
                f"{self.label} is {dtype}, which cannot hold {value}"
            ) from None


def describe(value: object) -> str:
    return "an array" if getattr(value, "ndim", 0) else f"a {type(value).__name__}"


def read_parameters(
    binary: bytes, kernel: str, names: tuple[str, ...]
) -> tuple[Parameter, ...]:
    """Reads the table that prelude.h has the compiler leave in a binary."""
    start = binary.index(_MARKER) + len(_MARKER)
    (count,) = struct.unpack_from("<i", binary, start)
    parameters = []
    for index in range(count):
        row = struct.unpack_from("<5i", binary, start + 4 + 20 * index)
        passing, kind, scalar_size, size, alignment = row
        parameter = Parameter(
            kernel=kernel,
            position=index + 1,
            name=names[index] if len(names) == count else f"argument {index + 1}",
            is_pointer=passing > 0,
            is_const=passing == 2,
            dtype=_dtype_of(chr(kind), scalar_size),
            size=size,
            alignment=alignment,
        )
        parameters.append(parameter)
    return tuple(parameters)


def _dtype_of(kind: str, size: int) -> np.dtype | None:
    """The dtype for NumPy's letter `kind`. E is bfloat16, and a struct, V, has none."""
    if kind == "V":
        return None
    return bfloat16() if kind == "E" else np.dtype(f"{kind}{size}")
