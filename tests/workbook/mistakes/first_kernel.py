from minikernels.workbook import exercises
from minikernels.workbook.exercises import edited

ADD_BIAS = exercises.ALL["add_bias"].solution
RELU = exercises.ALL["relu"].solution
SHIFT_ROWS = exercises.ALL["shift_rows"].solution

MISTAKES = {
    "add_bias": {
        edited(ADD_BIAS, "blockDim", "gridDim"): "race",
        edited(ADD_BIAS, "blockDim.x", "4"): "grid 2, block 1",
    },
    "relu": {
        edited(RELU, "gridDim.x * blockDim.x", "blockDim.x"): "more than once",
        edited(RELU, "i < n", "i <= n"): "out-of-bounds",
    },
    "shift_rows": {
        edited(SHIFT_ROWS, "if (col < width) ", ""): "The X-ray found",
        edited(SHIFT_ROWS, "shifts[row]", "shifts[0]"): "logits[1, 0] is",
    },
}
