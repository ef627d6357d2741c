"""Records what the widgets show of SmolLM2: python tools/record_smollm2.py

The model is Hugging Face's (Apache 2.0 licence).
"""

import json

import numpy as np

from minikernels import use
from minikernels.lm import OPERATIONS, LanguageModel
from minikernels.workbook import smollm2

LAYER = 10
HI = {"role": "user", "content": "Hi!"}
CHATS = {
    "one message": [HI],
    "a system message": [{"role": "system", "content": "Answer in French."}, HI],
    "a second turn": [
        HI,
        {"role": "assistant", "content": "Hello!"},
        {"role": "user", "content": "What is a warp?"},
    ],
}
PROMPTS = (
    "After work I drank a cup of",
    "My favourite animal is the",
    "The capital of France is",
)


def main() -> None:
    model = LanguageModel.load(smollm2.NAME, "float32")
    draft = LanguageModel.load(smollm2.NAME, "float32", bits=4)
    weight = model.network.layers[LAYER].qkv_proj.weight
    inputs = []

    def linear(x: np.ndarray, matrix: np.ndarray, bias: None) -> np.ndarray:
        if matrix is weight:
            inputs.append(x.copy())
        return OPERATIONS["linear"].tuned(x, matrix, bias)

    with model.using(linear=linear):
        model.logits(model.encode(smollm2.CALIBRATION))

    def text_of(token: int) -> str:
        assert model.text.tokenizer
        return model.text.tokenizer.decode([int(token)], skip_special_tokens=False)

    chats = {
        name: list(map(text_of, model.encode(model.chat_prompt(messages))))
        for name, messages in CHATS.items()
    }
    next_tokens = {}
    for prompt in PROMPTS:
        p, q = (each.logits(each.encode(prompt))[-1] for each in (model, draft))
        best = np.argsort(-p)[:8]
        next_tokens[prompt] = {
            "tokens": list(map(text_of, best)),
            "target": p[best].astype(float).round(3).tolist(),
            "draft": q[best].astype(float).round(3).tolist(),
        }
    np.savez_compressed(
        smollm2.FILE,
        weight=weight[:, :64],
        mean_squares=(np.concatenate(inputs) ** 2).mean(axis=0),
        chats=json.dumps(chats),
        next_tokens=json.dumps(next_tokens),
    )


if __name__ == "__main__":
    with use("cpu"):
        main()
