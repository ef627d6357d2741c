"""Records some of distilgpt2's queries and keys: python tools/record_heads.py

Needs PyTorch and transformers. The model is Hugging Face's distillation of OpenAI's
GPT-2 (Apache 2.0 licence).
"""

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from minikernels.workbook.widgets.attention import HEADS, RECORDED

MODEL = "distilbert/distilgpt2"
TEXT = "The red fox jumped over the wall, and then the red fox slept"


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModel.from_pretrained(MODEL).eval().requires_grad_(False)
    ids = tokenizer(TEXT).input_ids
    inputs = model(torch.tensor([ids]), output_hidden_states=True).hidden_states
    chosen = []
    for layer, head in HEADS.values():
        block = model.h[layer]
        qkv = block.attn.c_attn(block.ln_1(inputs[layer])).view(len(ids), 3, 12, 64)
        chosen.append(qkv[:, :2, head].swapaxes(0, 1).numpy())
    tokens = [tokenizer.decode([token]).strip() for token in ids]
    np.savez_compressed(RECORDED, q_and_k=np.array(chosen), tokens=tokens)


if __name__ == "__main__":
    main()
