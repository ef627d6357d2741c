"""Values that the watcher keeps: the first NaN, and shared memory at each barrier."""

import math

import numpy as np

from ...cpu.backend import index_text
from ..records import FirstNaN, Snapshot
from ..watcher.tables import Space
from ..watcher.watch import Watched

_ON_TENSOR_CORES = -1
_MASKED_ROW = (
    " In a softmax, that is a row whose every score is masked, or a running maximum"
    " that is still -inf."
)
_OVERFLOW = (
    " An infinity often comes from the exponential of a large number, or from a float16"
    " above 65,504."
)


def first_nan(watched: Watched) -> FirstNaN | None:
    record = watched.summary["first_nan"]
    if not record["operation"]:
        return None
    if record["operation"] == _ON_TENSOR_CORES:
        line = watched.facts["sites"][record["access"]["site"]]["line"]
        how = f"in its warp's mma, from inf * 0 or inf - inf.{_OVERFLOW}"
    else:
        operation = watched.facts["operations"][record["operation"]]
        line = operation["line"]
        operands = record["operands"][: operation["operands"]].tolist()
        how = f"from {_expression(operation['name'], operands)}."
        if operation["name"] == "-" and operands == [-math.inf, -math.inf]:
            how += _MASKED_ROW
        elif math.inf in operands:
            how += _OVERFLOW
    thread = index_text(int(record["access"]["thread"]), watched.geometry.block)
    block = index_text(int(record["access"]["block"]), watched.geometry.grid)
    message = f"Thread {thread} of block {block} makes a NaN {how}"
    return FirstNaN(line, message, thread, block)


def _expression(name: str, operands: list[float]) -> str:
    """An operation as the source might write it, such as "0 / 0" or "sqrt(-1)"."""
    numbers = [f"{operand:g}" for operand in operands]
    if name.startswith("fm") and len(numbers) == 3:
        return "{} * {} + {}".format(*numbers)
    if name == "atomic":
        return " + ".join(numbers)
    if name.isalnum():
        return f"{name}({', '.join(numbers)})"
    left, right = numbers
    return f"{left} {name} ({right})" if right[0] == "-" else f"{left} {name} {right}"


def snapshots(watched: Watched) -> list[Snapshot]:
    copies = np.array(watched.snapshots)
    arrays: dict[str, np.ndarray] = {}
    for region, array in enumerate(watched.facts["arrays"], 1):
        if array["space"] != Space.SHARED:
            continue
        extents = watched.memory.names[region].extents
        dtype = np.dtype(array["dtype"])
        start = array["phase"]
        size = math.prod(extents) * array["element"]
        # A struct such as float4 has one more axis, for its fields.
        fields = array["element"] // dtype.itemsize
        shape = (*extents, fields) if fields > 1 else extents
        values = copies[:, start : start + size].copy().view(dtype)
        # Two functions may each have a shared array of one name.
        name = array["name"]
        while name in arrays:
            name += "'"
        arrays[name] = values.reshape(len(copies), *shape)
    return [
        Snapshot(
            watched.facts["sites"][site]["line"],
            {name: values[number, ...] for name, values in arrays.items()},
        )
        for number, site in enumerate(watched.snapshot_sites)
    ]
