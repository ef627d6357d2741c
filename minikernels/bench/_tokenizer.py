"""A byte-level tokenizer of a real one's size, which needs no download."""

import random
import string

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

_SPACE = "Ġ"  # How a byte-level vocabulary spells a space.
_MARKS = '""",,:.{}[]()-' + _SPACE


def made_up_tokenizer(size: int) -> Tokenizer:
    """Every byte, then made-up words, numbers and punctuation, and an end token."""
    rng = random.Random(0)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    ids = {letter: index for index, letter in enumerate(alphabet)}
    merges = []
    # Each kind has the tokens that a new one may extend, and the letters to add.
    words = [_SPACE] * 40 + list(string.ascii_letters), string.ascii_lowercase
    numbers = list(string.digits), string.digits
    marks = list(_MARKS), _MARKS
    while len(ids) < size - 1:
        [(starts, letters)] = rng.choices([words, numbers, marks], [94, 1, 5])
        start = rng.choice(starts)
        letter = rng.choice(letters)
        if start + letter not in ids:
            ids[start + letter] = len(ids)
            merges.append((start, letter))
            if len(start) < (15 if starts is words[0] else 3):
                starts.append(start + letter)
    tokenizer = Tokenizer(models.BPE(ids, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|end_of_text|>"])
    return tokenizer
