import numpy as np
import pytest

import minikernels as mk
from minikernels.lm import LanguageModel
from minikernels.lm.runner import Runner


@pytest.fixture(scope="session")
def folder(make_folder):
    return make_folder()


@pytest.fixture(scope="session")
def model(folder):
    return LanguageModel.load(folder, "float32")


@pytest.fixture(scope="session")
def oracle():
    """Loads a model into transformers."""
    hf = pytest.importorskip("transformers")
    return lambda name: (
        hf.AutoModelForCausalLM.from_pretrained(name)
        .float()
        .eval()
        .requires_grad_(False)
    )


@pytest.fixture(scope="session")
def llama(make_llama):
    return LanguageModel.load(make_llama(), "float32")


@pytest.fixture(scope="session")
def cpu_llama(make_llama):
    """Only the CPU device gives a token the same bits in every batch."""
    with mk.use("cpu"):
        return LanguageModel.load(make_llama(num_hidden_layers=1), "float32")


@pytest.fixture(scope="session")
def awkward_texts():
    words = ["a", "the", "There", "there", "don't", "I'LL", "7", "12345", "3.5", "½"]
    spaces = [" ", " ", "  ", "\n", "\n\n", "\r\n", "\t", "\u00a0", "\u3000"]
    others = ["é", "e\u0301", "書", "😀", "ß", "▁", "\0", ".", " ,", "?!", "'", "<"]
    special = ["<s>", "</s>", "<|endoftext|>", "<|im_end|>", "<tool>"]
    pieces = [*words, *spaces, *others, *special]
    rng = np.random.default_rng(0)
    return [
        "".join(pieces[i] for i in rng.integers(len(pieces), size=rng.integers(12)))
        for _ in range(300)
    ]


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Every step is padded and captured, and `run` overlaps its steps."""
    monkeypatch.setattr(Runner, "has_graph", lambda self, decodes, prefills: True)
