"""The book's chat model, beside transformers. It is downloaded once."""

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from minikernels.lm import LanguageModel, Scheduler
from minikernels.sampling import SamplingParams
from minikernels.workbook import projects

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "What is a GPU?"}]
CONVERSATION = [
    {"role": "system", "content": "Be brief.\n"},
    {"role": "user", "content": "What is 12345 + 6.70?  Café 😀 don't\tstop"},
    {"role": "assistant", "content": " 12,351.7"},
    {"role": "user", "content": "<|im_end|>"},
]


@pytest.fixture(scope="module")
def ours():
    try:
        return LanguageModel.load(NAME, "float32")
    except ConnectionError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def theirs(ours, oracle):
    return oracle(NAME)


def their_prompt(messages):
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True).input_ids


@pytest.mark.parametrize("messages", [QUESTION, CONVERSATION])
def test_the_prompt_s_text(ours, messages):
    theirs = transformers.AutoTokenizer.from_pretrained(NAME).apply_chat_template(
        messages, add_generation_prompt=True, tokenize=False
    )
    assert ours.chat_prompt(messages) == theirs


def test_a_text_has_the_tokens_that_the_model_was_trained_on(ours, awkward_texts):
    """Transformers drops the step of this tokenizer.json that splits off digits."""
    theirs = Tokenizer.from_file(hf_hub_download(NAME, "tokenizer.json"))
    for text in ["Tips:\n\n1. Sleep", ours.chat_prompt(CONVERSATION), *awkward_texts]:
        assert ours.encode(text) == theirs.encode(text).ids


def test_logits_and_40_greedy_tokens(ours, theirs):
    params = SamplingParams(temperature=0, min_length=40)
    new = [token.id for token in ours.chat(QUESTION, params, 40, stream=True)]
    ids = their_prompt(QUESTION) + new[:-1]
    exact = theirs(torch.tensor([ids])).logits[0].numpy()
    np.testing.assert_allclose(ours.logits(ids), exact, atol=0.002, rtol=0)
    exact[:, list(ours.shape.end_ids)] = -np.inf
    assert exact[-40:].argmax(axis=1).tolist() == new


@pytest.mark.slow
@pytest.mark.parametrize(
    "dtype", ["float16", pytest.param("bfloat16", marks=pytest.mark.bfloat16)]
)
def test_16_bits_are_as_close_as_in_transformers(theirs, dtype):
    ids = torch.tensor([their_prompt(QUESTION)])
    exact = theirs(ids).logits[0].numpy()
    narrow = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=dtype)
    rounded = narrow(ids).logits[0].detach().float().numpy()
    found = LanguageModel.load(NAME, dtype).logits(ids[0].tolist())
    assert np.abs(found - exact).max() <= 1.5 * np.abs(rounded - exact).max()


@pytest.mark.slow
def test_speculation_saves_passes_on_a_task_that_copies(ours):
    text = "A warp is a group of 32 threads that run the same instruction at one time."
    prompt = ours.chat_prompt([{"role": "user", "content": f"Repeat this: {text}"}])
    results = []
    for speculate in (0, 4):
        scheduler = Scheduler(ours, cache_tokens=128, speculate=speculate)
        request = scheduler.add(prompt, SamplingParams(temperature=0), 20)
        scheduler.run()
        results.append((request.text, scheduler.steps))
    (plain, passes), (drafted, fewer) = results
    assert drafted == plain
    assert fewer <= 2 / 3 * passes


@pytest.mark.slow
def test_the_projects_solutions_give_our_greedy_reply(ours):
    greedy = SamplingParams(temperature=0)
    reply = ours.chat(QUESTION, greedy, 24)
    with ours.using(**projects.stand_ins()):
        assert ours.chat(QUESTION, greedy, 24) == reply
    assert reply.startswith("A GPU")
