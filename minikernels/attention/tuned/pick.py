"""Which kernel `auto` means, and how decoding divides its work among blocks."""

from ...runtime import Device, ceil_div
from ..kernels import (
    KERNELS,
    AttentionLaunch,
    AttentionVariant,
    tile_width,
    unsupported_reason,
)


def best_rung(variant: AttentionVariant, device: Device) -> str:
    """The kernel that `auto` means in `prefill`: the highest rung that can run."""
    if device.kind == "cpu":  # A processor gains nothing from threads that cooperate.
        return "online"
    rungs = [rung for rung in KERNELS if not unsupported_reason(rung, variant, device)]
    return rungs[-1]


def best_decode(variant: AttentionVariant, device: Device) -> str:
    """The kernel that `auto` means in `decode`."""
    if device.kind == "cpu":
        return "online"
    if variant.head_dim < 32:  # The tensor cores' tiles would be largely padding.
        return "flash_decoding"
    return "flash_decoding" if unsupported_reason("tuned", variant, device) else "tuned"


def heads_in_a_block(group: int) -> int:
    """How many of a group's heads one block takes: at most 8, or registers spill."""
    return max(count for count in range(1, 9) if group % count == 0)


def splits_for(blocks: int, capacity: int, head_dim: int, device: Device) -> int:
    """How many splits to cut a sequence of up to `capacity` keys into.

    Each SM gets two blocks, unless that would leave a split with too few keys.
    """
    if head_dim <= 64:
        keys = 512
    elif head_dim <= 128:
        keys = 256
    else:
        keys = 128
    return max(1, min(2 * device.multiprocessors // blocks, ceil_div(capacity, keys)))


def decode_launch(
    variant: AttentionVariant, group: int, shared_memory: int
) -> AttentionLaunch:
    """How to launch decode.cu: a block takes a split, for `group` heads.

    `shared_memory` is how much a block can have, if all the blocks are to run at once.
    """
    width = tile_width(variant.head_dim)
    warps = min(8, 512 // width)  # Two such blocks fit on an H100's SM.
    keys = 16
    # In a model's step, four stages have a whole split on its way before the query is.
    is_deep = (
        variant.one_new_key and variant.head_dim <= 64 and shared_memory >= 160 << 10
    )
    stages = 4 if is_deep else 2
    kernel = variant.kernel(
        "tuned_decode",
        80,
        GROUP=group,
        WIDTH=width,
        WARPS=warps,
        WM=16,
        BN=keys,
        STAGES=stages,
        ONE_NEW_KEY=variant.one_new_key,
    )
    rows = warps * (16 + 2 * stages * keys)
    return AttentionLaunch(kernel, group, 32 * warps, rows * width * 2, keys)
