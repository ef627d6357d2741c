import sys

import pytest

from minikernels.workbook import exercises

TILED_RELU = exercises.ALL["tiled_relu"]
HEAD = "@pl.jit\ndef tiled_relu(x, out):\n    "


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def tiled_relu(:", "SyntaxError"),
        ("def tiled_relu(x, out): pass", "marked with @pl.jit"),
        ("raise SystemExit", "Line 1: SystemExit"),
        (HEAD + "out[...] = x", "Line 3: TypeError"),
        (HEAD + "while x: y = 1", "Does its loop end?"),
        (HEAD + "pass", "out[0, 0] is never written"),
        (TILED_RELU.solution.replace("store(out", "store(x"), "x is read-only"),
    ],
)
def test_any_answer_gets_a_verdict(source, words):
    tracer = sys.gettrace()
    verdict = TILED_RELU.check(source)
    assert not verdict.passed and words in verdict.message
    assert sys.gettrace() is tracer
