"""What the engine accepts as an array."""

from typing import Any

from ..runtime import Array, array_of


def real_array(name: str, value: Any) -> Array:
    array = array_of(name, value)
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise TypeError(
            f"{name} must be an array of real numbers, not of {array.dtype}"
        )
    return array
