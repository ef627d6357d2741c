"""Records SmolLM2's replies under a JSON schema: python tools/record_masks.py

The model is Hugging Face's (Apache 2.0 licence).
"""

import json
from typing import Any

import numpy as np

from minikernels import use
from minikernels.lm import LanguageModel, Scheduler
from minikernels.sampling import SamplingParams, reference
from minikernels.workbook import smollm2

QUESTIONS = ("Who wrote Frankenstein?", "Who first walked on Mars?")
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "born": {"type": "integer"}},
    "required": ["name", "born"],
    "additionalProperties": False,
}


def steps_of(model: LanguageModel, question: str) -> list[dict[str, Any]]:
    content = f"{question} Reply in JSON, with the keys name and born."
    prompt = model.chat_prompt([{"role": "user", "content": content}])
    scheduler = Scheduler(model, cache_tokens=256)
    request = scheduler.add(prompt, SamplingParams(temperature=0), json_schema=SCHEMA)
    scheduler.run()
    rows = model.logits(request.tokens.tolist())[request.prompt_length - 1 : -1]
    grammar = model.text.grammar(SCHEMA, None)
    assert grammar

    def text_of(token: int) -> str:
        return model.text.token_bytes(token).decode(errors="replace")

    steps = []
    for logits, token in zip(rows, request.token_ids, strict=True):
        mask = np.frombuffer(grammar.matcher.compute_bitmask(), np.int32)
        grammar.matcher.consume_token(token)
        is_allowed = np.isfinite(reference.bitmask(logits, mask))
        chances = reference.softmax(logits)
        order = np.argsort(-logits, kind="stable")
        # The best three that are allowed, and the best of all to make up ten.
        shown = list(dict.fromkeys([*order[is_allowed[order]][:3], *order[:10]]))[:10]
        candidates = [
            [text_of(int(each)), float(f"{chances[each]:.4g}"), bool(is_allowed[each])]
            for each in sorted(shown, key=lambda each: -logits[each])
        ]
        steps.append(
            {
                "token": text_of(token),
                "allowed": int(is_allowed.sum()),
                "kept": float(f"{chances[is_allowed].sum():.4g}"),
                "candidates": candidates,
            }
        )
    return steps


def main() -> None:
    model = LanguageModel.load(smollm2.NAME, "float32")
    replies = {question: steps_of(model, question) for question in QUESTIONS}
    smollm2.MASKED_FILE.write_text(json.dumps(replies) + "\n", encoding="utf-8")


if __name__ == "__main__":
    with use("cpu"):
        main()
