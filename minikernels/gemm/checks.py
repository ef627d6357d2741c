"""Checks `matmul`'s arguments."""

from ..runtime import Array, checked_out, library_of, view
from .kernels import DTYPES, KERNELS

# A kernel counts rows and columns in an int, and its last tile may hang over the edge.
MAX_SIDE = 2**31 - 2**16


def check_kernel(kernel: object) -> None:
    names = ("auto", *KERNELS, "cublas")
    if not isinstance(kernel, str) or kernel not in names:
        error = ValueError if isinstance(kernel, str) else TypeError
        raise error(f"kernel must be one of {', '.join(names)}, not {kernel!r}")


def check_dtype(name: str, dtype: str) -> None:
    if dtype not in DTYPES:
        raise TypeError(f"{name} must be float32, float16 or bfloat16, not {dtype}")


def checked_arrays(
    a: Array, b: Array, bias: Array | None, out: Array | None
) -> tuple[Array, Array, Array | None, Array | None]:
    """Checks that the arrays fit together, and returns NumPy or CuPy views of them."""
    a = checked_matrix("a", a)
    b = checked_matrix("b", b)
    if a.dtype.name != b.dtype.name:
        raise TypeError(
            "a and b must have one type, "
            f"but a is {a.dtype.name} and b is {b.dtype.name}"
        )
    if a.shape[1] != b.shape[0]:
        raise ValueError(
            "a must have as many columns as b has rows, "
            f"but a is {a.shape} and b is {b.shape}"
        )
    m, n = a.shape[0], b.shape[1]
    if bias is not None:
        bias = _checked_bias(bias, n, a.dtype.name)
    if out is not None:
        out = checked_out(out, (m, n), a.dtype, a=a, b=b, bias=bias)
    return a, b, bias, out


def checked_matrix(name: str, value: object, max_side: int = MAX_SIDE) -> Array:
    matrix = _array(name, value)
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} must have two dimensions, but its shape is {matrix.shape}"
        )
    check_dtype(name, matrix.dtype.name)
    if max(matrix.shape) > max_side:
        raise ValueError(
            f"{name} has the shape {matrix.shape}, "
            f"and a side may be at most {max_side:,}"
        )
    return matrix


def _checked_bias(value: object, n: int, dtype: str) -> Array:
    bias = _array("bias", value)
    if bias.dtype.name != dtype:
        raise TypeError(f"bias must be {dtype}, as a and b are, not {bias.dtype.name}")
    if bias.shape != (n,):
        raise ValueError(f"bias must have the shape {(n,)}, not {bias.shape}")
    return bias


def _array(name: str, value: object) -> Array:
    if not library_of(value):
        raise TypeError(
            f"{name} must be a NumPy, CuPy or PyTorch array, "
            f"not a {type(value).__name__}"
        )
    return view(value)
