"""Wrong answers to the exercises of chapter 11."""

from minikernels.workbook.exercises import ALL, edited

COLUMN_PEAKS = ALL["column_peaks"].solution
SQUARE = ALL["square_by_hand"].solution
RELU = ALL["tiled_relu"].solution
GREEDY = ALL["greedy_token"].solution

WHOLE_TILES_ONLY = edited(RELU, "x.shape[0], 64)", "x.shape[0] - 63, 64)")
NO_TIE_BREAK = edited(GREEDY, " || (other == best && other_index < index)", "")
ONE_LANE_READS_ALL = edited(
    ALL["greedy_token"].starter,
    "i = threadIdx.x; i < vocab; i += 32",
    "i = 0; i < vocab && threadIdx.x == 0; i++",
)

MISTAKES = {
    "column_peaks": {
        edited(COLUMN_PEAKS, "0x1E000", "0x1E004"): "misaligned",
        edited(COLUMN_PEAKS, "0xF000", "0x30000"): "overflows",
        edited(COLUMN_PEAKS, "dim=1", "dim=0"): "reduces each row",
    },
    "square_by_hand": {
        edited(SQUARE, "wait(STORE, LOAD)", ""): "MTE2 does not wait for MTE3",
        edited(SQUARE, "STORE, LOAD)", "VECTOR, LOAD)"): "overwrite values",
        edited(ALL["square_by_hand"].starter, "False", "True"): "by hand",
    },
    "tiled_relu": {
        edited(RELU, "values.next()", "values.current()"): "the budget is 12,000",
        edited(RELU, "[0, 1, 2]", "[0, 0, 0]"): "the budget is 12,000",
        WHOLE_TILES_ONLY: "x = 1 × 128 values",
    },
    "greedy_token": {
        NO_TIE_BREAK: "tokens[0] is 2",
        edited(GREEDY, "best = -INFINITY", "best = 0"): "tokens[0] is 0",
        ONE_LANE_READS_ALL: "global load requests, where the budget is",
    },
}
