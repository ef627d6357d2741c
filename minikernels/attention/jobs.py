"""Launches attention's kernels, on arrays that have passed the checks."""

import struct
from dataclasses import dataclass

import numpy as np

from ..runtime import Array, Call, address_of, ceil_div, tensor_map
from . import kernels
from .kernels import Form
from .tuned import pick

_MOST_SCORES = 2**30
_SIZES = struct.Struct("6if")  # The struct Problem of common.cuh.


@dataclass(frozen=True)
class Job:
    """The arguments of one attention.

    The arrays are contiguous and on the device. `q` and `out` have four axes.
    """

    form: Form
    q: Array
    k: Array
    v: Array
    out: Array
    scale: float
    causal: bool = True
    block_table: Array | None = None
    seq_lens: Array | None = None

    @property
    def sizes(self) -> tuple[int, int, int]:
        """How many sequences, heads and queries there are."""
        batch, heads, q_len, _ = self.q.shape
        return (batch, q_len, heads) if self.form.by_token else (batch, heads, q_len)

    @property
    def kv_len(self) -> int:
        """How many keys a sequence has. With pages, the most that it can have."""
        if self.block_table is None:
            return self.k.shape[2]
        return self.block_table.shape[1] * self.form.page_size

    @property
    def last_args(self) -> tuple[Array | None, Array | None, bytes]:
        """The last three arguments of each kernel: block_table, seq_lens and p."""
        batch, heads, q_len = self.sizes
        sizes = batch, heads, self.k.shape[1], q_len, self.kv_len
        p = _SIZES.pack(*sizes, self.causal, self.scale)
        return self.block_table, self.seq_lens, p


def launch(kernel: str, call: Call, job: Job) -> None:
    """Fills `job.out`, with a kernel from `KERNELS` or `DECODE_KERNELS`."""
    if kernel == "naive":
        _run_naive(call, job)
    elif kernel == "hopper":
        _run_hopper(call, job)
    elif kernel in kernels.KERNELS:
        _run_rung(kernel, job)
    else:
        _run_in_splits(kernel, call, job)


def _run_naive(call: Call, job: Job) -> None:
    batch, heads, q_len = job.sizes
    rows = batch * heads * q_len
    if rows * job.kv_len > _MOST_SCORES:
        raise ValueError(
            f"kernel 'naive' would store {4 * rows * job.kv_len / 2**30:,.1f} GiB of"
            " scores, and its limit is 4: use any other"
        )
    scores = call.empty((rows, job.kv_len), np.float32)
    get = job.form.kernel
    get("naive_scores")(rows, 64, (job.q, job.k, scores, *job.last_args))
    get("naive_softmax")(rows, 64, (scores, *job.last_args))
    get("naive_output")(rows, 64, (scores, job.v, job.out, *job.last_args))


def _run_rung(rung: str, job: Job) -> None:
    batch, heads, q_len = job.sizes
    plan = kernels.launch_of(rung, job.form, q_len)
    blocks = batch * heads * ceil_div(q_len, plan.queries)
    args = job.q, job.k, job.v, job.out, *job.last_args
    plan.kernel(blocks, plan.threads, args, plan.shared_mem)


def _run_hopper(call: Call, job: Job) -> None:
    def map_of(array: Array, box_rows: int) -> bytes:
        if not array.size:  # The TMA has no empty matrices. This one is never read.
            array = job.q
        batch, heads, rows, head_dim = array.shape
        stack = batch * heads, rows, head_dim
        return tensor_map(address_of(array), stack, box_rows, kernels.BOX)

    batch, heads, q_len = job.sizes
    plan = kernels.launch_of("hopper", job.form, q_len)
    tiles = batch * heads * ceil_div(q_len, plan.queries)
    args = (
        map_of(job.q, plan.queries),
        map_of(job.k, plan.keys),
        map_of(job.v, plan.keys),
        map_of(job.out, 16),
        job.last_args[-1],
    )
    blocks = min(tiles, call.device.multiprocessors)
    plan.kernel(blocks, plan.threads, args, plan.shared_mem)


def _run_in_splits(name: str, call: Call, job: Job) -> None:
    """Flash-Decoding: one kernel over splits of the keys, and one to merge them."""
    batch, heads, _ = job.sizes
    head_dim = job.form.head_dim
    group = pick.heads_in_a_block(heads // job.k.shape[1])
    blocks = batch * heads // group
    splits = pick.splits_for(blocks, job.kv_len, head_dim, call.device)
    stats = call.empty((batch, heads, splits, 2), np.float32)
    sums = call.empty((batch, heads, splits, head_dim), np.float32)

    if name == "tuned":
        plan = pick.decode_launch(job.form, group, call.device.shared_memory)
    else:
        plan = kernels.flash_decoding_launch(job.form, group)
    args = job.q, job.k, job.v, stats, sums, job.out, *job.last_args
    plan.kernel((blocks, splits), plan.threads, args, plan.shared_mem)
    if splits > 1:
        merge = kernels.merge_kernel(job.form)
        merge(batch * heads, head_dim, (stats, sums, job.out, splits))
