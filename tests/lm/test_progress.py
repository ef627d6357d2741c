import io
import sys

import pytest

from minikernels.lm import LanguageModel


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_bar_is_drawn_only_on_a_terminal(folder, monkeypatch, is_terminal):
    stderr = io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    LanguageModel.load(folder)
    assert "Loading" in stderr.getvalue() if is_terminal else not stderr.getvalue()
