"""Launches attention's kernels, on arrays that have passed the checks."""

from dataclasses import dataclass

import numpy as np

from ..runtime import Array, Call, address_of, ceil_div, tensor_map
from . import kernels
from .kernels import Form

_MOST_SCORES = 2**30


@dataclass(frozen=True)
class Job:
    """Contiguous arrays on the device. `q` and `out` have four axes."""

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
        """The batch, the heads and the queries."""
        batch, heads, q_len, _ = self.q.shape
        return (batch, q_len, heads) if self.form.by_token else (batch, heads, q_len)

    @property
    def kv_len(self) -> int:
        if self.block_table is None:
            return self.k.shape[2]
        return self.block_table.shape[1] * self.form.page_size

    @property
    def rest(self) -> tuple[Array | None, Array | None, bytes]:
        """The arguments that end every kernel's."""
        batch, heads, q_len = self.sizes
        sizes = batch, heads, self.k.shape[1], q_len, self.kv_len
        problem = kernels.PROBLEM.pack(*sizes, self.causal, self.scale)
        return self.block_table, self.seq_lens, problem


def launch(kernel: str, call: Call, job: Job) -> None:
    if kernel == "naive":
        _in_three_kernels(call, job)
    elif kernel == "hopper":
        _on_hopper(call, job)
    elif kernel in kernels.KERNELS:
        _in_one_kernel(kernel, job)
    else:
        _in_splits(kernel, call, job)


def _in_three_kernels(call: Call, job: Job) -> None:
    batch, heads, q_len = job.sizes
    rows = batch * heads * q_len
    if rows * job.kv_len > _MOST_SCORES:
        raise ValueError(
            f"kernel 'naive' would store {4 * rows * job.kv_len / 2**30:,.1f} GiB of"
            " scores, and its limit is 4: use any other"
        )
    scores = call.empty((rows, job.kv_len), np.float32)
    get = job.form.kernel
    get("naive_scores")(rows, 64, (job.q, job.k, scores, *job.rest))
    get("naive_softmax")(rows, 64, (scores, *job.rest))
    get("naive_output")(rows, 64, (scores, job.v, job.out, *job.rest))


def _in_one_kernel(rung: str, job: Job) -> None:
    batch, heads, q_len = job.sizes
    plan = kernels.plan_of(rung, job.form, q_len)
    blocks = batch * heads * ceil_div(q_len, plan.queries)
    args = job.q, job.k, job.v, job.out, *job.rest
    plan.kernel(blocks, plan.threads, args, plan.shared_mem)


def _on_hopper(call: Call, job: Job) -> None:
    def described(array: Array, box_rows: int) -> bytes:
        if not array.size:  # The TMA has no empty matrices. This one is never read.
            array = job.q
        batch, heads, rows, head_dim = array.shape
        stack = batch * heads, rows, head_dim
        return tensor_map(address_of(array), stack, box_rows, kernels.BOX)

    batch, heads, q_len = job.sizes
    plan = kernels.plan_of("hopper", job.form, q_len)
    tiles = batch * heads * ceil_div(q_len, plan.queries)
    args = (
        described(job.q, plan.queries),
        described(job.k, plan.keys),
        described(job.v, plan.keys),
        described(job.out, 16),
        job.rest[-1],
    )
    blocks = min(tiles, call.device.multiprocessors)
    plan.kernel(blocks, plan.threads, args, plan.shared_mem)


def _in_splits(name: str, call: Call, job: Job) -> None:
    batch, heads, _ = job.sizes
    head_dim = job.form.head_dim
    group = kernels.heads_in_a_block(heads // job.k.shape[1])
    blocks = batch * heads // group
    splits = kernels.splits_for(blocks, job.kv_len, head_dim, call.device)
    stats = call.empty((batch, heads, splits, 2), np.float32)
    sums = call.empty((batch, heads, splits, head_dim), np.float32)

    plan = kernels.decode_plan(name, job.form, group, call.device.shared_memory)
    args = job.q, job.k, job.v, stats, sums, job.out, *job.rest
    plan.kernel((blocks, splits), plan.threads, args, plan.shared_mem)
    if splits > 1:
        merge = kernels.merge_kernel(job.form)
        merge(batch * heads, head_dim, (stats, sums, job.out, splits))
