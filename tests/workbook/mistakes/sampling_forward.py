from minikernels.workbook import exercises
from minikernels.workbook.exercises import edited

KEEP_MIN_P = exercises.ALL["keep_min_p"].solution
KEEP_TOP_K = exercises.ALL["keep_top_k"].solution
THROW_DART = exercises.ALL["throw_dart"].solution

MISTAKES = {
    "keep_min_p": {
        edited(KEEP_MIN_P, "< p)", "<= p)"): "is -inf",
        edited(
            KEEP_MIN_P,
            "expf(logits[token] - largest) < p",
            "expf(logits[token]) < p * expf(largest)",
        ): "should be -inf",
    },
    "keep_top_k": {
        edited(KEEP_TOP_K, " || wins_tie", ""): "kept[3] is 3",
        edited(KEEP_TOP_K, "other < token", "other > token"): "kept[1] is -inf",
        edited(KEEP_TOP_K, "other < n;", "other < n - 1;"): "and should be -inf",
    },
    "throw_dart": {
        edited(THROW_DART, "< prefix_sum", "<= prefix_sum"): "tokens[",
        edited(THROW_DART, " || skip[row]", ""): "tokens[",
    },
}
