"""Records distilgpt2's logits for the book's prompts: python tools/record_logits.py

Needs PyTorch and transformers. The model is Hugging Face's distillation of OpenAI's
GPT-2 (Apache 2.0 licence).
"""

import json

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from minikernels.workbook.prompts import FILE

MODEL = "distilbert/distilgpt2"
TEXTS = {
    "drink": "After work I drank a cup of",
    "confident": "The President of the United",
    "open": "My favourite thing to eat is",
    "cat": "The cat sat on the",
    "loop": "I don't know what to say. I don't know what to",
    "twice": "I like to walk. I like to walk. I like to",
    "ending": (
        "This article was first published in our newsletter. Follow us on Twitter."
    ),
    "code": "for (int i = 0; i < n; i",
}


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    prompts = {
        name: {"text": text, "ids": tokenizer(text).input_ids}
        for name, text in TEXTS.items()
    }
    with torch.no_grad():
        outputs = [model(torch.tensor([each["ids"]])) for each in prompts.values()]
    logits = np.stack([output.logits[0, -1].numpy() for output in outputs])
    tokens = [
        tokenizer.decode([token], clean_up_tokenization_spaces=False)
        for token in range(logits.shape[1])
    ]
    about = json.dumps({"model": MODEL, "prompts": prompts, "tokens": tokens})
    np.savez_compressed(FILE, logits=logits, about=np.bytes_(about))


if __name__ == "__main__":
    main()
