from minikernels.workbook import exercises
from minikernels.workbook.exercises import edited

FUSE_STAGES = exercises.ALL["fuse_stages"].solution
MARK_SEEN = exercises.ALL["mark_seen"].solution
COUNT_LISTED = exercises.ALL["count_listed"].solution
LAST_BLOCK = exercises.ALL["last_block"].solution

MISTAKES = {
    "fuse_stages": {
        edited(FUSE_STAGES, "(best, logit)", "(best, scratch[i] = logit)"): "budget",
        edited(FUSE_STAGES, "-= penalty", "-= penalty * factor"): "largest[0] is",
    },
    "mark_seen": {
        edited(MARK_SEEN, "atomicOr", "atomicAdd"): "seen[0] is",
        edited(MARK_SEEN, "token < first || ", ""): "shifts a 32-bit integer",
    },
    "count_listed": {
        edited(COUNT_LISTED, "if (peaks[group] < floor) continue;", ""): "budget",
        edited(COUNT_LISTED, "< floor", "<= floor"): "listed[0] is",
        edited(
            COUNT_LISTED, "token < vocab_size && logits[token] >= floor", "lane == 0"
        ): "listed[0] is",
        edited(COUNT_LISTED, "token < vocab_size && ", ""): "out-of-bounds",
    },
    "last_block": {
        LAST_BLOCK.replace("__threadfence();", ""): "only with fences",
        edited(
            LAST_BLOCK, "return;\n  __threadfence();", "return;"
        ): "has not fenced since",
        edited(LAST_BLOCK, "int block = 0", "int block = 1"): "largest[0] is",
        edited(
            LAST_BLOCK, "block < gridDim.x;", "block < gridDim.x - 1;"
        ): "In another order: largest[0] is",
        edited(LAST_BLOCK, "atomicAdd(arrived, 1)", "(*arrived)++"): "race",
        LAST_BLOCK.replace("__threadfence", "__threadfence_block"): "race",
        edited(
            LAST_BLOCK,
            "if (atomicAdd(arrived, 1) <",
            "atomicAdd(arrived, 1);\n  if (blockIdx.x <",
        ): "in order",
    },
}
