"""The ladder's kernels, and the sizes that each is compiled with."""

import struct
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..runtime import Device, Kernel, KernelFolder, ceil_div

FOLDER = KernelFolder(Path(__file__).parent)

KERNELS = ("naive", "online", "flash", "tensor_core", "pipelined", "hopper")
TENSOR = ("tensor_core", "pipelined", "hopper")
DECODE_KERNELS = ("online", "flash_decoding", "tuned")
THREADS = 128
BOX = 64  # The columns that the TMA moves at once.

PROBLEM = struct.Struct("6if")  # As in common.cuh.


@dataclass(frozen=True)
class Form:
    """What a kernel is compiled for. Without pages, `page_size` is 0.

    The last two are for a model. `by_token` swaps the queries' axes of heads and
    tokens. `one_new_key` promises that no running kernel writes the block table, the
    lengths, or any key or value but each sequence's last.
    """

    dtype: np.dtype
    head_dim: int
    page_size: int = 0
    by_token: bool = False
    one_new_key: bool = False

    def kernel(self, name: str, arch: int = 0, **macros: object) -> Kernel:
        if self.dtype.name == "bfloat16" and arch:
            arch = max(arch, 80)
        return FOLDER.get(
            name,
            arch=arch,
            ELEMENT=self.dtype,
            HEAD_DIM=self.head_dim,
            PAGE_SIZE=self.page_size,
            BY_TOKEN=self.by_token,
            **macros,
        )


@dataclass(frozen=True)
class Plan:
    """A rung's kernel, whose blocks each take this many `queries`."""

    kernel: Kernel
    queries: int
    threads: int
    shared_mem: int = 0
    keys: int = 0  # In a tile, on the tensor cores.


def plan_of(rung: str, form: Form, q_len: int) -> Plan:
    """For any rung above `naive`."""
    if rung not in TENSOR:
        # Threads with no query can help `flash` to load, and are no use to `online`.
        threads = THREADS if rung == "flash" else min(THREADS, q_len)
        return Plan(form.kernel(rung), threads, threads)
    if rung == "hopper":
        return _hopper_plan(form)
    width = _tile_width(form.head_dim)
    if rung == "tensor_core":
        arch, warp_queries, row = 75, 16, width + 8
        keys = 64 if width <= 128 else 16  # More would not fit in a T4's 64 KiB.
    else:
        arch, row = 80, width
        # A warp's sums and scores must fit in its registers. So a wider head gets
        # fewer keys, or else fewer queries.
        if width <= 64:
            warp_queries, keys = 32, 64
        elif width <= 128:
            warp_queries, keys = 32, 32
        else:
            warp_queries, keys = 16, 64
    kernel = form.kernel(rung, arch, WIDTH=width, WM=warp_queries, BN=keys)
    queries = THREADS // 32 * warp_queries
    return Plan(kernel, queries, THREADS, (queries + 2 * keys) * row * 2, keys)


def _tile_width(head_dim: int) -> int:
    """The length of a tile's rows. Eight threads load 64 elements at a time."""
    return 32 if head_dim <= 32 else 64 * ceil_div(head_dim, 64)


def _hopper_plan(form: Form) -> Plan:
    """The TMA pads a head with zeros, to a whole number of boxes."""
    width = BOX * ceil_div(form.head_dim, BOX)
    # A narrow head leaves the registers and the shared memory for more of both.
    consumers, stages = (3, 3) if width == BOX else (2, 2)
    queries = 64 * consumers
    # A wide head's sums leave registers for fewer scores, and its Q is too large to
    # keep twice.
    keys, q_stages = (128, 2) if width <= 128 else (64, 1)
    kernel = replace(form, head_dim=width).kernel(
        "hopper",
        90,
        WM=16,
        BN=keys,
        CONSUMERS=consumers,
        STAGES=stages,
        Q_STAGES=q_stages,
    )
    inputs = (q_stages * queries + 2 * stages * keys) * width
    output = queries * (128 if width % 128 == 0 else 64)  # One SLICE of it.
    mbarriers = 3 * 1024  # Those of Q, K and V, each rounded up to a tile's alignment.
    threads = 128 * (consumers + 1)
    return Plan(kernel, queries, threads, (inputs + output) * 2 + mbarriers, keys)


def objection(rung: str, form: Form, device: Device) -> str | None:
    """Why a rung cannot do this work, if it cannot."""
    if rung not in (*TENSOR, "tuned"):
        return None
    if form.dtype.name == "float32":
        return "takes float16 or bfloat16, and the arrays are float32"
    if rung == "hopper":
        return _hopper_objection(form, device)
    arch = 75 if rung == "tensor_core" and form.dtype.name == "float16" else 80
    if device.arch < arch:
        return (
            f"needs sm_{arch} for {form.dtype.name}, and this device ({device.name}) is"
            f" sm_{device.arch}"
        )
    return None


def _hopper_objection(form: Form, device: Device) -> str | None:
    if device.arch != 90:  # Later GPUs have no wgmma.
        return f"needs sm_90, and this device ({device.name}) is sm_{device.arch}"
    if form.page_size:
        return "cannot read a paged cache"
    return None


def best_rung(form: Form, device: Device) -> str:
    if device.kind == "cpu":  # A processor gains nothing from threads that cooperate.
        return "online"
    return [rung for rung in KERNELS if not objection(rung, form, device)][-1]


def best_decode(form: Form, device: Device) -> str:
    if device.kind == "cpu":
        return "online"
    if form.head_dim < 32:  # The tensor cores' tiles would be largely padding.
        return "flash_decoding"
    return "flash_decoding" if objection("tuned", form, device) else "tuned"


def decode_plan(name: str, form: Form, group: int, shared_memory: int = 0) -> Plan:
    """For a kernel whose blocks each take one split, for `group` query heads."""
    if name == "tuned":
        return _tuned_decode_plan(form, group, shared_memory)
    lanes = 1  # A team is a power of two of lanes.
    while 8 * lanes < form.head_dim:
        lanes *= 2
    return Plan(form.kernel("decode_split", GROUP=group, LANES=lanes), group, THREADS)


def _tuned_decode_plan(form: Form, group: int, shared_memory: int) -> Plan:
    width = _tile_width(form.head_dim)
    warps = min(8, 512 // width)  # Two such blocks fit on an H100's SM.
    keys = 16
    # In a model's step, four stages have a whole split on its way before the query is.
    is_deep = form.one_new_key and form.head_dim <= 64 and shared_memory >= 160 << 10
    stages = 4 if is_deep else 2
    kernel = form.kernel(
        "tuned_decode",
        80,
        GROUP=group,
        WIDTH=width,
        WARPS=warps,
        WM=16,
        BN=keys,
        STAGES=stages,
        ONE_NEW_KEY=form.one_new_key,
    )
    rows = warps * (16 + 2 * stages * keys)
    return Plan(kernel, group, 32 * warps, rows * width * 2, keys)


def merge_kernel(form: Form) -> Kernel:
    return form.kernel("decode_merge", GROUP=1, LANES=32)


def heads_in_a_block(group: int) -> int:
    """Of the query heads that share their keys. More than 8 would spill."""
    return max(count for count in range(1, 9) if group % count == 0)


def splits_for(blocks: int, capacity: int, head_dim: int, device: Device) -> int:
    """Enough to give each SM two blocks, while a split still has enough keys."""
    if head_dim <= 64:
        keys = 512
    elif head_dim <= 128:
        keys = 256
    else:
        keys = 128
    return max(1, min(2 * device.multiprocessors // blocks, ceil_div(capacity, keys)))


def rung(name: str) -> Kernel:
    """A rung's kernel in float16, with heads of 64, to read."""
    form = Form(np.dtype("float16"), 64)
    if name == "naive":
        return form.kernel("naive_scores")
    if name == "flash_decoding":
        return decode_plan(name, Form(form.dtype, 64, 16), 4).kernel
    if name not in KERNELS:
        raise ValueError(f"name must be one of {', '.join(KERNELS)}, not {name!r}")
    return plan_of(name, form, THREADS).kernel
