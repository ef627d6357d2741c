"""Works out, for one shape, the grids to launch and the matrices to repack first.

Nothing here touches an array, so a layout holds for all calls with those shapes.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...runtime import Device, ceil_div, tensor_map
from ..kernels import BOX, GemmLaunch, vector_length

_MAX_GRID_Y = 65535

# For each launch, the rows of C that it computes and its grid.
Grids = list[tuple[slice, tuple[int, ...]]]


class Layout(NamedTuple):
    """The copies and the launches that one GEMM needs.

    `lda`, `ldb` and `ldc` are the row lengths of the copies of A, B and C. One is None
    if the kernel can use that matrix as it is.
    """

    lda: int | None
    ldb: int | None
    ldc: int | None
    grids: Grids


def layout_of(
    launch: GemmLaunch,
    m: int,
    n: int,
    k: int,
    dtype: str,
    a_is_aligned: bool,
    b_is_aligned: bool,
    device: Device,
) -> Layout:
    """The layout for contiguous matrices of `dtype`, of which C is aligned."""
    converts = dtype != launch.dtype
    vector = vector_length(launch.dtype)

    def row_length_of_copy(name: str, cols: int, is_aligned: bool) -> int | None:
        ld = ceil_div(cols, vector) * vector if name in launch.padded else cols
        return ld if converts or ld != cols or not is_aligned else None

    lda = row_length_of_copy("a", k, a_is_aligned)
    ldb = row_length_of_copy("b", n, b_is_aligned)
    ldc = row_length_of_copy("c", n, True)
    return Layout(lda, ldb, ldc, _grids(launch, m, n, device))


def _grids(launch: GemmLaunch, m: int, n: int, device: Device) -> Grids:
    across = ceil_div(n, launch.block_n)
    if launch.kernel.name == "hopper":  # Persistent: at most one block for each SM.
        tiles = ceil_div(m, launch.block_m * launch.cluster) * across
        clusters = min(tiles, device.multiprocessors // launch.cluster)
        return [(slice(0, m), (clusters * launch.cluster,))]
    if launch.kernel.name == "few_rows":  # A cluster for each strip of columns.
        return [(slice(0, m), (across * launch.cluster,))]

    grids: Grids = []
    tallest = _MAX_GRID_Y * launch.block_m
    for top in range(0, m, tallest):
        rows = min(tallest, m - top)
        grid = across, ceil_div(rows, launch.block_m)
        grids.append((slice(top, top + rows), grid))
    return grids


def tensor_maps(
    launch: GemmLaunch, addresses: Sequence[int], shapes: Sequence[tuple[int, int]]
) -> list[bytes]:
    """The matrices that the TMA moves, with their boxes: A, B and perhaps C."""
    if launch.kernel.name == "few_rows":
        return [
            tensor_map(addresses[0], shapes[0], shapes[0][0], BOX),
            tensor_map(addresses[1], shapes[1], BOX, BOX),
        ]
    return [
        tensor_map(addresses[0], shapes[0], launch.block_m, BOX),
        tensor_map(addresses[1], shapes[1], BOX // launch.cluster, BOX),
        tensor_map(addresses[2], shapes[2], 16, BOX),
    ]
