"""Two short texts, and what tools/record_smollm2.py kept of the book's chat model."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
_DATA = Path(__file__).parents[1] / "data"
FILE = _DATA / "smollm2.npz"
MASKED_FILE = _DATA / "masked_replies.json"  # From tools/record_masks.py.

CALIBRATION = (_DATA / "calibration.txt").read_text(encoding="utf-8")
HELD_OUT = (_DATA / "held_out.txt").read_text(encoding="utf-8")


@cache
def _recorded() -> dict[str, np.ndarray]:
    with np.load(FILE) as file:
        return dict(file)


def layer() -> tuple[np.ndarray, np.ndarray]:
    """The first 64 columns of one `qkv_proj`, and its inputs' mean squares."""
    return _recorded()["weight"].copy(), _recorded()["mean_squares"].copy()


def chats() -> dict[str, list[str]]:
    """The tokens of some conversations."""
    return json.loads(_recorded()["chats"].item())


def next_tokens() -> dict[str, Any]:
    """For some prompts, the likeliest `tokens`, and their `target` and `draft` logits.

    The draft is the model in 4 bits.
    """
    return json.loads(_recorded()["next_tokens"].item())


def masked_replies() -> dict[str, list[dict[str, Any]]]:
    """For some questions, each step of the greedy reply under a JSON schema.

    A step has its `token`, how many tokens were `allowed`, their total probability
    (`kept`), and some `candidates`: a text, a probability, and whether it was allowed.
    """
    return json.loads(MASKED_FILE.read_text(encoding="utf-8"))
