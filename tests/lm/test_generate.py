from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import minikernels as mk
from minikernels import cli, sampling
from minikernels.lm import LanguageModel, generation
from minikernels.sampling import SamplingParams

GREEDY = SamplingParams(temperature=0)
SEEDED = SamplingParams(
    temperature=1.3,
    top_k=20,
    repetition_penalty=1.2,
    frequency_penalty=0.3,
    min_length=99,
    seed=5,
)
FORCE = mk.Kernel(
    """
__global__ void force(float* logits, const int* generated, const int* script,
                      int vocab_size) {
  logits[blockIdx.x * vocab_size + script[generated[blockIdx.x]]] = 1e4f;
}
""",
    "force",
)


def scripted(ids):
    """A processor that makes the model write these tokens."""
    script = mk.asarray(np.array([*ids, 0], np.int32))
    return lambda logits, history, generated: FORCE(
        len(logits), 1, (logits, generated, script, logits.shape[1])
    )


def without_a_cache(model, prompt, params, count):
    """The definition of the loop: the whole sequence goes through for every token."""
    ids = model.encode(prompt)
    for step in range(count):
        logits = model.logits(ids)[-1:]
        ending = replace(params, end_ids=256)
        ids.append(int(sampling.sample(logits, ending, history=[ids], step=step)[0]))
    return ids[-count:]


@pytest.mark.parametrize(
    ("sizes", "length"),
    [
        ({}, 1),
        ({}, 37),
        ({"n_layer": 1}, 600),
        ({"n_embd": 60, "n_head": 5, "n_inner": 77, "tie_word_embeddings": False}, 70),
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float16", 0.03)])
def test_logits_agree_with_transformers(
    make_folder, oracle, rng, sizes, length, dtype, tolerance
):
    torch = pytest.importorskip("torch")
    folder = make_folder(**sizes)
    ids = rng.integers(0, 257, length)
    logits = LanguageModel.load(folder, dtype).logits(ids)
    assert logits.dtype == np.float32
    np.testing.assert_allclose(
        logits, oracle(folder)(torch.tensor(ids)[None]).logits[0], atol=tolerance
    )


@pytest.mark.gpu
def test_float16_at_full_size_is_as_close_as_in_transformers(make_folder, oracle, rng):
    torch = pytest.importorskip("torch")
    folder = make_folder(
        n_layer=6, n_embd=768, n_head=12, n_positions=1024, vocab_size=50257
    )
    model = LanguageModel.load(folder)
    theirs = oracle(folder).cuda()
    ids = rng.integers(0, 50257, 700)
    exact, rounded = (
        theirs.to(kind)(torch.tensor(ids)[None].cuda()).logits[0].cpu().numpy()
        for kind in (torch.float, torch.half)
    )
    allowed = np.abs(rounded - exact).max()
    assert model.network.dtype == np.float16
    assert np.abs(model.logits(ids) - exact).max() <= allowed

    seen = []
    prompts = ["x" * 600, "y" * 9]

    def keep(logits, history, _):
        seen.append((mk.asnumpy(logits), mk.asnumpy(history)))

    model.generate(prompts, GREEDY, 4, processor=keep)
    for logits, history in zip(*seen[-1], strict=True):
        assert np.abs(logits - model.logits(history[history >= 0])[-1]).max() <= allowed


@pytest.mark.parametrize("params", [replace(GREEDY, min_length=99), SEEDED])
@pytest.mark.parametrize("prompt", ["a", "A longer prompt, of more than 32 tokens."])
def test_the_cache_changes_nothing(model, prompt, params):
    expected = without_a_cache(model, prompt, params, 12)
    tokens = list(model.stream(prompt, params, 12))
    assert [token.id for token in tokens] == expected
    assert (
        model.generate(prompt, params, 12)
        == "".join(token.text for token in tokens)
        == model.decode(expected)
    )
    last = special.softmax(model.logits(model.encode(prompt) + expected[:-1])[-1])
    assert tokens[-1].probability == pytest.approx(last[expected[-1]], rel=1e-3)


@settings(max_examples=5)
@given(st.lists(st.text(max_size=12), min_size=2, max_size=4))
def test_a_sequence_is_the_same_alone_and_in_a_batch(model, prompts):
    params = [
        replace(SEEDED, seed=row, top_k=row * 7, min_length=0, end_ids=range(30 * row))
        for row in range(len(prompts))
    ]
    assert model.generate(prompts, params, 10) == [
        model.generate(*each, 10) for each in zip(prompts, params, strict=True)
    ]


def test_prompts_that_fill_the_cache_in_groups(model, monkeypatch):
    prompts = ["a", "b", "four", "", "seven.."]
    expected = model.generate(prompts, GREEDY, 3)
    monkeypatch.setattr(generation, "prefill_tokens", lambda _: 4)
    assert model.generate(prompts, GREEDY, 3) == expected
    assert model.generate(prompts, GREEDY, 3, processor=lambda *_: None) == expected


def test_prompts_that_share_settings_have_a_seed_each(model):
    alone = [model.generate("a", replace(SEEDED, seed=seed), 5) for seed in (5, 6)]
    assert model.generate(["a", "a"], SEEDED, 5) == alone
    assert alone[0] != alone[1]


def test_a_processor_has_every_sequence_in_its_row_until_the_end(model):
    seen = []

    def end_the_first(logits, history, generated):
        seen.append((mk.asnumpy(history).tolist(), mk.asnumpy(generated).tolist()))
        logits[0, 256] = 1e4
        logits[1, 7] = 1e4

    model.generate(["a", "bc"], GREEDY, 3, processor=end_the_first)
    assert [generated for _, generated in seen] == [[0, 0], [1, 1], [1, 2]]
    assert seen[-1][0] == [[64, 256, -1, -1, -1], [65, 66, 7, 7, -1]]


def test_two_streams_at_once_and_a_cache_that_grows(make_folder, monkeypatch):
    folder = make_folder(n_embd=48)
    model = LanguageModel.load(folder, "float32")
    expected = [list(model.stream(prompt, SEEDED, 20)) for prompt in ("a" * 15, "b")]
    model = LanguageModel.load(folder, "float32")
    monkeypatch.setattr("minikernels.lm.runner._FEWEST_PAGES", 1)
    streams = [model.stream(prompt, SEEDED, 20) for prompt in ("a" * 15, "b")]
    assert list(zip(*streams, strict=True)) == list(zip(*expected, strict=True))
    with model._spare_runner.borrowed() as runner:
        assert runner.kv_cache.pages == 2


def test_a_stream_keeps_the_overrides_that_it_was_made_with(llama):
    def unturned(x, *_):
        return x

    def start():
        return llama.stream("Hello there", GREEDY, 4)

    expected = [token.id for token in start()]
    plain = start()
    with llama.using(rope=unturned):
        changed = [token.id for token in start()]
        overridden = start()
        assert [token.id for token in plain] == expected != changed
    with llama.using(swiglu=lambda x: 1 / 0):
        assert [token.id for token in overridden] == changed


def test_sequences_finish_one_by_one(model):
    say = scripted([*model.encode("Hi. Bye"), 256, *model.encode("never")])
    params = [replace(GREEDY, end_ids=model.encode(".")), GREEDY]
    assert model.generate(["a", "bcd"], params, 12, processor=say) == ["Hi.", "Hi. Bye"]
    assert len(list(model.stream("a", GREEDY, 12, processor=say))) == 8


def test_a_character_is_streamed_whole(model):
    say = scripted(model.encode("é😀!"))
    texts = [token.text for token in model.stream("a", GREEDY, 7, processor=say)]
    assert texts == ["", "é", "", "", "", "😀", "!"]


def test_a_sequence_may_fill_the_context_and_no_more(model):
    assert len(list(model.stream("x" * 597, SEEDED, 3))) == 3
    with pytest.raises(
        ValueError, match=r"597 tokens.*holds 600.*at most 3 new tokens"
    ):
        model.stream("x" * 597, GREEDY, 4)
    with pytest.raises(
        ValueError, match=r"prompt 1 has 700 tokens.*shorten the prompt$"
    ):
        model.generate(["x", "x" * 700], GREEDY)


def test_a_narrow_numpy_count_does_not_wrap_around(model):
    prompt = "x" * 255
    expected = model.generate(prompt, GREEDY, 2)
    assert model.generate(prompt, GREEDY, np.uint8(2)) == expected
    assert (
        "".join(token.text for token in model.stream(prompt, GREEDY, np.uint8(2)))
        == expected
    )


def test_nothing_to_do(model):
    assert model.generate([], GREEDY) == []
    assert model.generate("a", GREEDY, 0) == ""
    assert list(model.stream("a", GREEDY, 0)) == []
    assert model.generate("", GREEDY, 3) == model.generate("<|endoftext|>", GREEDY, 3)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: model.generate(b"hi"), "prompt must"),
        (lambda model: model.generate("\ud800"), "Unicode"),
        (lambda model: model.generate("hi", {"temperature": 1}), "params must"),
        (lambda model: model.generate(["a", "b"], [GREEDY]), "params must"),
        (lambda model: model.generate("hi", GREEDY, -1), "max_new_tokens"),
        (lambda model: model.generate("hi", GREEDY, processor=3), "processor must"),
        (
            lambda model: model.generate(
                "hi", GREEDY, processor=lambda logits, *_: logits.fill(np.nan)
            ),
            "NaN",
        ),
        (lambda model: model.logits([1, 257]), "holds 257"),
        (lambda model: model.logits([[1, 2], [3]]), "token_ids"),
        (lambda model: model.logits([]), "token_ids"),
        (lambda model: model.logits([0] * 601), "600 tokens"),
        (lambda model: model.logits("hi"), "encode"),
    ],
)
def test_bad_arguments(model, call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call(model)


def test_the_command(model, folder, capsys):
    options = ["--model", str(folder), "--dtype", "float32"]
    assert (
        cli.main(
            ["generate", "Hi", *options, "--temperature", "0", "--max-new-tokens", "5"]
        )
        == 0
    )
    assert capsys.readouterr().out == f"Hi{model.generate('Hi', GREEDY, 5)}\n"
    assert cli.main(["generate", "x" * 600, *options]) == 1
    printed = capsys.readouterr()
    assert "shorten the prompt" in printed.err
    assert not printed.out


@pytest.mark.gpu
def test_a_warm_call_launches_nothing_from_python(model, monkeypatch):
    expected = list(model.stream("abc", SEEDED, 9))
    monkeypatch.setattr(mk.Kernel, "__call__", None)
    assert list(model.stream("abc", SEEDED, 9)) == expected
