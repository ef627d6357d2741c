"""The sizes and the launch of paged_prefill.cu."""

import math

from ...runtime import Array, Device, address_of, ceil_div, tensor_map
from ..kernels import BOX, AttentionLaunch, AttentionVariant, hopper_launch
from ..problem import AttentionProblem

TILE = 64


def can_run(variant: AttentionVariant, device: Device) -> bool:
    """The TMA needs rows of a multiple of 16 bytes, and swizzles eight at a time."""
    if device.arch != 90 or variant.dtype.name == "float32":
        return False
    return variant.head_dim % 8 == 0 and variant.page_size % 8 == 0


def launch_for(variant: AttentionVariant, group: int) -> AttentionLaunch:
    """A block has a consumer for each of as many heads of a group as it can take."""
    consumers = min(group, 2)
    if variant.head_dim <= BOX and group not in (1, 2, 4):
        consumers = 3
    return hopper_launch(
        "paged_prefill", variant, consumers, PIECE_ROWS=_piece_rows(variant)
    )


def run(problem: AttentionProblem, device: Device) -> None:
    """Causal attention for `q` of [tiles, 64, heads, head_dim], on a paged cache."""
    variant = problem.variant
    tiles, heads, _ = problem.sizes
    kv_heads = problem.k.shape[1]
    launch = launch_for(variant, heads // kv_heads)

    def map_of_tokens(array: Array, box_tokens: int) -> bytes:
        shape = tiles * TILE, heads, variant.head_dim
        return tensor_map(address_of(array), shape, 1, BOX, box_tokens)

    def map_of_cache(array: Array) -> bytes:
        shape = array.size // variant.head_dim, variant.head_dim
        return tensor_map(address_of(array), shape, _piece_rows(variant), BOX)

    consumers = launch.queries // TILE
    jobs = tiles * kv_heads * ceil_div(heads // kv_heads, consumers)
    fits_twice = consumers == 1 and variant.head_dim <= BOX
    blocks = min(jobs, device.multiprocessors * (2 if fits_twice else 1))
    args = (
        map_of_tokens(problem.q, TILE),
        map_of_cache(problem.k),
        map_of_cache(problem.v),
        map_of_tokens(problem.out, 16),
        *problem.last_args,
    )
    launch.kernel(blocks, launch.threads, args, launch.shared_mem)


def _piece_rows(variant: AttentionVariant) -> int:
    """How many keys the TMA fetches at once. They must lie in one page and one tile."""
    return math.gcd(variant.page_size, 64)
