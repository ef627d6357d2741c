"""What a plan comes to for one shape: its grids, and the operands to repack first.

Nothing here touches an array, so a layout holds for every call of the same signature.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...runtime import Device, ceil_div, tensor_map
from ..kernels import BOX, Plan, vector_length

_MAX_GRID_Y = 65535


class Layout(NamedTuple):
    """`lda`, `ldb` and `ldc` are the row lengths of the copies that the kernel needs.

    One is None if the kernel can use that operand as it is. `launches` has, for each
    launch, the rows of C that it computes and its grid.
    """

    plan: Plan
    lda: int | None
    ldb: int | None
    ldc: int | None
    converts_bias: bool
    launches: tuple[tuple[slice, tuple[int, ...]], ...]


def layout_of(
    plan: Plan,
    m: int,
    n: int,
    k: int,
    dtype: str,
    a_is_aligned: bool,
    b_is_aligned: bool,
    device: Device,
) -> Layout:
    """For contiguous operands of `dtype`. C must start at a multiple of 16 bytes."""
    converts = dtype != plan.dtype
    vector = vector_length(plan.dtype)

    def copy_of(name: str, cols: int, is_aligned: bool) -> int | None:
        ld = ceil_div(cols, vector) * vector if name in plan.padded else cols
        return ld if converts or ld != cols or not is_aligned else None

    lda = copy_of("a", k, a_is_aligned)
    ldb = copy_of("b", n, b_is_aligned)
    ldc = copy_of("c", n, True)
    return Layout(plan, lda, ldb, ldc, converts, _launches(plan, m, n, device))


def _launches(
    plan: Plan, m: int, n: int, device: Device
) -> tuple[tuple[slice, tuple[int, ...]], ...]:
    across = ceil_div(n, plan.block_n)
    if plan.kernel.name == "hopper":  # Persistent: at most one block for each SM.
        tiles = ceil_div(m, plan.block_m * plan.cluster) * across
        clusters = min(tiles, device.multiprocessors // plan.cluster)
        return ((slice(0, m), (clusters * plan.cluster,)),)

    launches = []
    tallest = _MAX_GRID_Y * plan.block_m
    for top in range(0, m, tallest):
        rows = min(tallest, m - top)
        grid = across, ceil_div(rows, plan.block_m)
        launches.append((slice(top, top + rows), grid))
    return tuple(launches)


def tensor_maps(
    plan: Plan, addresses: Sequence[int], shapes: Sequence[tuple[int, int]]
) -> list[Any]:
    """A, B and C as the TMA sees them, with the shapes of the boxes that it moves."""
    return [
        tensor_map(addresses[0], shapes[0], plan.block_m, BOX),
        tensor_map(addresses[1], shapes[1], BOX // plan.cluster, BOX),
        tensor_map(addresses[2], shapes[2], 16, BOX),
    ]
