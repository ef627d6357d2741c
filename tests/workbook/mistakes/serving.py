from minikernels.workbook.exercises import ALL, edited

SLOTS = ALL["slot_mapping"].solution
LAST = ALL["last_rows"].solution
RELEASE = ALL["release_pages"].solution

MISTAKES = {
    "slot_mapping": {
        edited(SLOTS, "computed[r] + ", ""): "slots[0] is",
        edited(SLOTS, "position % page_size", "token % page_size"): "slots[0] is",
    },
    "last_rows": {
        edited(LAST, "(starts[r + 1] - 1)", "starts[r + 1]"): "out-of-bounds",
        edited(LAST, "(starts[r + 1] - 1)", "r"): "y[0, 0] is",
    },
    "release_pages": {
        edited(RELEASE, "before == 1", "before == 0"): "free_pages[0] is",
        edited(RELEASE, "before == 1", "holders[page] == 0"): "race",
    },
}
