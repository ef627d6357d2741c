from minikernels.workbook import exercises
from minikernels.workbook.exercises import edited

PENALIZE_SEEN = exercises.ALL["penalize_seen"].solution
PENALIZE_ONCE = exercises.ALL["penalize_once"].solution
LONG_HISTORY = exercises.ALL["long_history"].solution
HOLD_BACK = exercises.ALL["hold_back"].solution

MISTAKES = {
    "penalize_seen": {
        edited(
            PENALIZE_SEEN,
            "logit < 0.0f ? logit * penalty : logit / penalty",
            "logit * penalty",
        ): "should be",
        edited(
            PENALIZE_SEEN,
            "logit < 0.0f ? logit * penalty : logit / penalty",
            "logit - penalty",
        ): "should be",
        edited(
            PENALIZE_SEEN, "* penalty", "* 1.25f", "/ penalty", "/ 1.25f"
        ): "penalty = 0.75",
    },
    "penalize_once": {
        edited(
            PENALIZE_ONCE, "__syncthreads();", "if (blockDim.x > 32) __syncthreads();"
        ): "race",
        edited(PENALIZE_ONCE, "if (token >= 0) logits", "logits"): "The X-ray found",
        PENALIZE_ONCE.replace("token >= 0", "token > 0"): "logits[0] is",
    },
    "long_history": {
        edited(
            LONG_HISTORY, "atomicExch(&claimed[token], 1)", "claimed[token]++"
        ): "race",
        edited(
            LONG_HISTORY,
            " && atomicExch(&claimed[token], 1) == 0) logits[token] -= penalty",
            ") atomicAdd(&logits[token], -penalty)",
        ): "history = [0, 0]",
    },
    "hold_back": {
        edited(HOLD_BACK, "row >= rows", "row > rows"): "out-of-bounds",
        edited(HOLD_BACK, " + 1 - ", " - "): "logits[2, 0] is",
    },
}
