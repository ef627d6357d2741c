from minikernels.workbook import exercises
from minikernels.workbook.exercises import edited

MMA = exercises.ALL["mma_scores"].solution
KEYS = exercises.ALL["tile_scores"].solution
SOFTMAX = exercises.ALL["lane_softmax"].solution
VALUES = exercises.ALL["weigh_values"].solution

MISTAKES = {
    "mma_scores": {
        edited(MMA, "pair_at(k, row, col + 8)", "pair_at(k, row + 8, col)"): (
            "out-of-bounds"
        ),
        edited(MMA, "= c[1]", "= c[2]"): "scores[0, 1] is",
    },
    "tile_scores": {
        edited(KEYS, "PIECES = 9", "PIECES = 8"): "bank conflict",
        edited(KEYS, "lane / 16 * 8 + lane % 8", "lane % 16"): "scores[0, 0] is",
    },
    "lane_softmax": {
        edited(SOFTMAX, "warp_sum(total, 4)", "warp_sum(total)"): "weights[0, 0] is",
        edited(SOFTMAX, "largest = warp_max(largest, 4);", ""): "weights[0, 0] is",
        edited(SOFTMAX, "largest = -INFINITY", "largest = 0"): "is nan",
    },
    "weigh_values": {
        edited(VALUES, "at < 16 * 8", "at < keys * 8"): "uninitialized",
        edited(VALUES, "ldmatrix_trans", "ldmatrix"): "out[0, 1] is",
    },
}
