from minikernels.workbook import exercises
from minikernels.workbook.exercises import edited

ONE_PASS = exercises.ALL["one_pass"].solution
MASKED = exercises.ALL["masked_keys"].solution
CAUSAL = exercises.ALL["causal_tiles"].solution
PAGES = exercises.ALL["paged_keys"].solution
MERGE = exercises.ALL["merge_splits"].solution

END = "kv_len - q_len + first_query + 32"

MISTAKES = {
    "one_pass": {
        edited(ONE_PASS, "total * expf(largest - new_largest)", "total"): "totals[",
        edited(ONE_PASS, "largest = -INFINITY", "largest = 0"): "largests[",
    },
    "masked_keys": {
        edited(MASKED, "if (score == -INFINITY) continue;", ""): "makes a NaN",
        edited(MASKED, "total == 0 ? 0 : ", ""): "0 / 0",
        edited(MASKED, "continue", "break"): "out[0] is 0",
    },
    "causal_tiles": {
        edited(CAUSAL, END, "kv_len"): "global load requests",
        edited(CAUSAL, END, "first_query + 32"): "out[",
        edited(CAUSAL, END, "visible"): "fault",
    },
    "paged_keys": {
        edited(PAGES, "seq * max_pages + ", ""): "keys[1, 0, 0] is",
        edited(PAGES, "pos % page_size", "pos"): "keys[0, 1, 0] is",
    },
    "merge_splits": {
        edited(MERGE, "correction * totals", "totals"): "out[0] is",
        edited(MERGE, " - largest)", ")"): "largests has values up to ±300",
    },
}
