from minikernels.workbook.exercises import ALL, edited

SLOTS = ALL["slot_mapping"].solution
LAST = ALL["last_rows"].solution
RELEASE = ALL["release_pages"].solution
PLANNER = ALL["my_scheduler"].solution
SHARE = """    for page in request.pages:
        batcher.pool.share(page)
"""
OVERDUE = "if batcher.overtaken[request] + batcher.max_batch > MOST_OVERTAKEN"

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
    "my_scheduler": {
        edited(PLANNER, "batcher.pool.release(page)", "pass"): "lost page",
        edited(PLANNER, SHARE, ""): "Each must allocate or share it",
        edited(PLANNER, "    request.computed = 0\n", ""): "do not hold the keys",
        edited(PLANNER, "len(request.pages) * batcher.page_size", "0"): "or cached",
        edited(PLANNER, "tokens) - 1 - request", "tokens) - request"): "last token",
        edited(PLANNER, "budget -= prefills[request]", "pass"): "prefill_tokens is",
        edited(PLANNER, "rows -= 1", "pass"): "max_batch is",
        edited(PLANNER, "release(batcher, running.pop())", "break"): "none is free",
        edited(PLANNER, "running.pop()", "running[-1]"): "still going after",
        edited(PLANNER, OVERDUE, "if False"): "is starving",
        edited(PLANNER, " + batcher.max_batch >", " >="): "is starving",
        edited(PLANNER, "rows = 0  #", "#"): "is starving",
    },
}
