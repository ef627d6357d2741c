"""Wrong answers to the exercises of chapter 10."""

from minikernels.workbook.exercises import ALL, edited

LOGADDEXP = ALL["logaddexp"].solution
ADD_STRIDED = ALL["add_strided"].solution
DROPOUT = ALL["packed_dropout"].solution

STABLE = "fmaxf(x[i], y[i]) + log1pf(expf(-gap))"
NAIVE_IN_FLOAT64 = "log(exp(1.0 * x[i]) + exp(1.0 * y[i]))"
COLUMN_MAJOR = edited(
    ADD_STRIDED, "row = i / cols", "row = i % rows", "col = i % cols", "col = i / rows"
)

MISTAKES = {
    "logaddexp": {
        edited(LOGADDEXP, "x[i] == y[i] ? 0.0f : ", ""): "should be -inf",
        edited(LOGADDEXP, "expf(-gap)", "exp2f(-gap)"): "out[0] is 100.4",
        edited(LOGADDEXP, STABLE, NAIVE_IN_FLOAT64): "inf",
    },
    "add_strided": {
        edited(ADD_STRIDED, "col * col_stride", "col"): "out-of-bounds",
        COLUMN_MAJOR: "out[0, 1] is",
    },
    "packed_dropout": {
        edited(DROPOUT, "first + 4 <= n", "first < n"): "out-of-bounds",
        edited(DROPOUT, "kept.at[i]", "kept.at[0]"): "should be",
    },
}
