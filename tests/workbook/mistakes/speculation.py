from minikernels.workbook.exercises import ALL, edited

FIND = ALL["find_pair"].solution
GAINED = ALL["tokens_gained"].solution
RESIDUAL = ALL["residual"].solution
VERIFIER = ALL["my_speculation"].solution

MISTAKES = {
    "find_pair": {
        edited(FIND, "i + 2 >= length", "i + 1 >= length"): "found[0] is",
        edited(FIND, "atomicMax(found, i + 2)", "*found = i + 2"): "race",
    },
    "tokens_gained": {
        edited(GAINED, "accepted + 1;", "accepted;"): "gained[0] is",
        edited(GAINED, "accepted < k && ", ""): "out-of-bounds",
    },
    "residual": {
        edited(RESIDUAL, " / total", ""): "chances[",
        edited(RESIDUAL, "1 - total", "total"): "acceptance[0] is",
    },
    # The classic mistakes are in test_my_speculation.py.
    "my_speculation": {
        edited(VERIFIER, "tokens[row] = -1", "tokens[row] = 0"): "should be -1",
        edited(VERIFIER, "sum <= point", "sum < point"): "uniforms are 0",
        edited(VERIFIER, "q[token]) : 0", "0) : 0"): "do not follow p",
    },
}
