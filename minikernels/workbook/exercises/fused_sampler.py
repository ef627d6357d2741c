"""Chapter 05: fewer trips to memory, and blocks that work on one row together."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from . import UNWRITTEN, KernelExercise, Trial, Verdict, edited

_FUSE = """
__global__ void fuse_stages(const float* logits, const bool* seen, float factor, float penalty,
                            float* scratch, float* largest, int n) {
    float best = -INFINITY;
    for (int i = threadIdx.x; i < n; i += 32) {
        float logit = logits[i] * factor;
        if (seen[i]) logit -= penalty;
        best = fmaxf(best, logit);
    }
    for (int step = 16; step > 0; step /= 2) best = fmaxf(best, __shfl_down_sync(0xffffffff, best, step));
    if (threadIdx.x == 0) *largest = best;
}
"""
_ONE_LOOP = _FUSE[_FUSE.index("    for (int i") : _FUSE.index("    for (int step")]
_THREE_LOOPS = """\
    for (int i = threadIdx.x; i < n; i += 32) scratch[i] = logits[i] * factor;
    for (int i = threadIdx.x; i < n; i += 32) if (seen[i]) scratch[i] -= penalty;
    for (int i = threadIdx.x; i < n; i += 32) best = fmaxf(best, scratch[i]);
"""


def _fuse_trials(rng: np.random.Generator) -> Iterator[Trial]:
    for n in (3, 33, 1000):
        logits, seen = rng.normal(-20, 3, n).round(1).astype(np.float32), rng.random(n) < 0.2
        seen[logits.argmax()] = True
        arguments = {"logits": logits, "seen": seen, "factor": 2.0, "penalty": 1.5}
        arguments |= {"scratch": np.zeros(n, np.float32), "largest": UNWRITTEN, "n": n}
        expected = {"largest": (2 * logits - 1.5 * seen).max(keepdims=True).astype(np.float32)}
        # An answer may name `logits[i]` in both arms of a branch, which the X-ray counts as two loads.
        budget = {"global_load_sectors": 2 * -(-n // 8) + -(-n // 32), "global_store_sectors": 1}
        yield Trial(1, 32, arguments, expected, budget=budget, scratch=("scratch",))


FUSE_STAGES = KernelExercise(
    name="fuse_stages",
    solution=_FUSE,
    starter=edited(_FUSE, _ONE_LOOP, _THREE_LOOPS),
    hints=[
        "All three loops visit the same `i` in the same thread, so one loop can do their work.",
        "A local variable lives in a register, and costs no trip to memory. You need no `scratch` at all.",
    ],
    mistakes={
        edited(_FUSE, "best = fmaxf(best, logit);", "best = fmaxf(best, scratch[i] = logit);"): "budget",
        edited(_FUSE, "logit -= penalty", "logit -= penalty * factor"): "largest[0] is",
    },
    trials=_fuse_trials,
)

_MARK = """
__global__ void mark_seen(const int* history, int length, unsigned* seen, int chunk) {
    int first = blockIdx.x * chunk;
    for (int position = threadIdx.x; position < length; position += blockDim.x) {
        int token = history[position];
        if (token < first || token >= first + chunk) continue;
        atomicOr(&seen[token / 32], 1u << token % 32);
    }
}
"""
_ATOMIC_OR = "atomicOr(&seen[token / 32], 1u << token % 32);"


def _mark_trials(rng: np.random.Generator) -> Iterator[Trial]:
    for history, blocks, chunk in (([1, 2], 1, 32), ([40, -1, 40, 3], 2, 32), (rng.integers(-1, 1280, 700), 5, 256)):
        expected = np.packbits(np.isin(np.arange(blocks * chunk), history), bitorder="little").view(np.uint32)
        arguments = {"history": np.array(history, np.int32), "length": len(history), "seen": 0 * expected}
        yield Trial(blocks, 64, arguments | {"chunk": chunk}, {"seen": expected})


MARK_SEEN = KernelExercise(
    name="mark_seen",
    solution=_MARK,
    starter=edited(_MARK, _ATOMIC_OR, "seen[token / 32] |= 1u << token % 32;"),
    hints=[
        "Two threads with different tokens set different bits. But do they write different words?",
        "`|=` is a read and then a write. `atomicOr(&word, bits)` is both in one step.",
    ],
    mistakes={
        edited(_MARK, "atomicOr", "atomicAdd"): "seen[1] is",
        edited(_MARK, "token < first || ", ""): "seen[0] is",
    },
    trials=_mark_trials,
    rtol=0,
    atol=0,
)

_COUNT = """
__global__ void count_listed(const float* logits, const float* peaks, float floor, int* listed, int vocab_size) {
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
    for (int group = warp; group * 32 < vocab_size; group += warps) {
        if (peaks[group] < floor) continue;
        int token = group * 32 + lane;
        if (token < vocab_size && logits[token] >= floor) atomicAdd(listed, 1);
    }
}
"""


def _count_trials(rng: np.random.Generator) -> Iterator[Trial]:
    for vocab_size, k in ((5, 1), (70, 2), (5001, 10)):
        logits = rng.normal(0, 3, vocab_size).round(1).astype(np.float32)
        peaks = np.maximum.reduceat(logits, np.arange(0, vocab_size, 32))
        floor = np.sort(peaks)[-k]
        logits[logits.argmax() ^ 1] = floor  # A token that hides behind its group's peak.
        arguments = {"logits": logits, "peaks": peaks, "floor": float(floor), "listed": np.zeros(1, np.int32)}
        expected = {"listed": np.array([(logits >= floor).sum()], np.int32)}
        budget = {"global_load_sectors": len(peaks) + 4 * int((peaks >= floor).sum())}
        yield Trial(1, 128, arguments | {"vocab_size": vocab_size}, expected, budget=budget)


COUNT_LISTED = KernelExercise(
    name="count_listed",
    solution=_COUNT,
    starter=edited(
        _COUNT, _COUNT[_COUNT.index("        if (peaks") : _COUNT.index("    }\n")], "        // Your lines here.\n"
    ),
    hints=[
        "Look at `peaks[group]` first, and `continue` if no token of the group can reach the floor.",
        "A lane takes token `group * 32 + lane`. The last group may be short, and many lanes add to `listed`.",
    ],
    mistakes={
        edited(_COUNT, "if (peaks[group] < floor) continue;", ""): "budget",
        edited(_COUNT, "peaks[group] < floor", "peaks[group] <= floor"): "listed[0] is",
        edited(_COUNT, "token < vocab_size && logits[token] >= floor", "lane == 0"): "listed[0] is",
        edited(_COUNT, "token < vocab_size && ", ""): "out-of-bounds",
    },
    trials=_count_trials,
)

_LAST = """
__global__ void last_block(const float* logits, float* partial, int* arrived, float* largest, int n) {
    float best = -INFINITY;
    for (int i = blockIdx.x * 32 + threadIdx.x; i < n; i += gridDim.x * 32) best = fmaxf(best, logits[i]);
    for (int step = 16; step > 0; step /= 2) best = fmaxf(best, __shfl_down_sync(0xffffffff, best, step));
    if (threadIdx.x > 0) return;

    partial[blockIdx.x] = best;
    __threadfence();
    if (atomicAdd(arrived, 1) < gridDim.x - 1) return;
    __threadfence();
    for (int block = 0; block < gridDim.x; block++) best = fmaxf(best, partial[block]);
    *largest = best;
}
"""
_ARRIVAL = _LAST[_LAST.index("    __threadfence") : _LAST.index("    for (int block")]


def _last_trials(rng: np.random.Generator) -> Iterator[Trial]:
    for n, blocks in ((40, 2), (100, 4), (5001, 13)):
        logits = rng.normal(-20, 3, n).round(1).astype(np.float32)
        arguments = {"logits": logits, "partial": np.zeros(blocks, np.float32), "arrived": np.zeros(1, np.int32)}
        partial = [logits[np.arange(n) // 32 % blocks == block].max() for block in range(blocks)]
        expected = {"largest": logits.max(keepdims=True), "partial": np.array(partial)}
        yield Trial(blocks, 32, arguments | {"largest": UNWRITTEN, "n": n}, expected, scratch=("arrived",))


@dataclass(kw_only=True)
class _InEitherOrder(KernelExercise):
    """The X-ray runs blocks from first to last, and a card need not. So a right answer is also tried backwards."""

    def judge(self, source: str) -> Verdict:
        verdict = super().judge(source)
        if not verdict.passed:
            if "atomic" in source and ", race:" in verdict.message:
                advice = "A ticket orders other memory only if a __threadfence() stands between the two."
                return Verdict(False, f"{verdict.message}\n{advice}", verdict.report)
            return verdict
        if super().judge(re.sub(r"\bblockIdx\.x\b", "(gridDim.x - 1 - blockIdx.x)", source)).passed:
            return verdict
        return Verdict(
            False,
            "It is right only if the blocks run in order, and a card promises no order. "
            "Let the value that atomicAdd returns say which block is last, and have no block wait for another.",
        )


LAST_BLOCK = _InEitherOrder(
    name="last_block",
    solution=_LAST,
    starter=edited(_LAST, _ARRIVAL, "    if (blockIdx.x < gridDim.x - 1) return;\n"),
    hints=[
        "The block with the highest index need not be the last to finish. Have each block take a ticket: "
        "`atomicAdd(arrived, 1)` returns how many came before it.",
        "Another block may see the ticket before it sees `partial`, unless `__threadfence()` stands between the two. "
        "The last block needs one too, before it reads.",
    ],
    mistakes={
        edited(_LAST, _ARRIVAL, "    if (atomicAdd(arrived, 1) < gridDim.x - 1) return;\n"): "race",
        edited(_LAST, "atomicAdd(arrived, 1)", "(*arrived)++"): "race",
        _LAST.replace("__threadfence", "__threadfence_block"): "race",
        edited(_LAST, "if (atomicAdd(arrived, 1) <", "atomicAdd(arrived, 1);\n    if (blockIdx.x <"): "in order",
    },
    trials=_last_trials,
)
