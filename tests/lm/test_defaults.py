"""A generation_config.json gives the defaults, and what it cannot give is named."""

import json
from dataclasses import replace

import pytest

from minikernels import cli
from minikernels.lm import LanguageModel, Scheduler
from minikernels.sampling import SamplingParams

pytestmark = pytest.mark.filterwarnings("error:.*not applied")
GREEDY = SamplingParams(temperature=0)
HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture
def folder_with(make_llama):
    def make(**settings):
        folder = make_llama()
        settings = {"eos_token_id": 256} | settings
        (folder / "generation_config.json").write_text(json.dumps(settings))
        return folder

    return make


@pytest.fixture
def load(folder_with):
    return lambda **settings: LanguageModel.load(folder_with(**settings), "float32")


def ids(tokens):
    return [token.id for token in tokens]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {}),
        ({"temperature": 0.6, "top_p": 0.9}, {"temperature": 0.6, "top_p": 0.9}),
        ({"do_sample": True, "top_k": 20, "min_p": 0.1}, {"top_k": 20, "min_p": 0.1}),
        ({"do_sample": False, "temperature": 0.6}, {"temperature": 0}),
        ({"top_k": -1, "top_p": None, "num_beams": 1, "max_length": 600}, {}),
        ({"presence_penalty": 1.5}, {"presence_penalty": 1.5}),
    ],
)
def test_the_file_s_settings_are_the_defaults(load, settings, expected):
    assert load(**settings).default_params == SamplingParams(**expected)


def test_every_way_to_generate_has_them(load, llama):
    model = load(do_sample=True, top_k=1)
    expected = llama.generate("Hi", GREEDY, 6)
    assert model.generate("Hi", None, 6) == expected
    assert model.generate(["Hi", "Hi"], None, 6) == [expected] * 2
    assert "".join(token.text for token in model.stream("Hi", None, 6)) == expected
    assert model.chat(HI, None, 6) == llama.chat(HI, GREEDY, 6)
    scheduler = Scheduler(model)
    request = scheduler.add("Hi", max_new_tokens=6)
    scheduler.run()
    assert request.text == expected


def test_the_caller_s_params_take_their_place(load, llama):
    seeded = SamplingParams(seed=1)
    expected = ids(llama.stream("Hi", seeded, 9))
    assert ids(load(top_k=1).stream("Hi", seeded, 9)) == expected


def test_the_command_s_options_win_over_the_file_s(folder_with, llama, capsys):
    folder = folder_with(top_k=1, temperature=2.0)
    command = ["generate", "Hi", f"--model={folder}", "--dtype=float32", "--seed=1"]
    params = SamplingParams(temperature=2, seed=1)
    for options, top_k in [([], 1), (["--top-k=9"], 9)]:
        assert cli.main([*command, *options]) == 0
        expected = llama.generate("Hi", replace(params, top_k=top_k))
        assert capsys.readouterr().out == f"Hi{expected}\n"


@pytest.mark.parametrize("file", ["generation_config", "config"])
@pytest.mark.parametrize(
    "settings",
    [
        {"repetition_penalty": 3.0},
        {"suppress_tokens": list(range(200))},
        {"eos_token_id": list(range(200)), "min_new_tokens": 5},
    ],
)
def test_the_same_tokens_as_in_transformers(
    make_llama, folder_with, oracle, file, settings
):
    torch = pytest.importorskip("torch")
    make = make_llama if file == "config" else folder_with
    folder = make(do_sample=False, **settings)
    ours = LanguageModel.load(folder, "float32")
    prompt = torch.tensor([ours.encode("Hi there")])
    theirs = oracle(folder).generate(
        prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=30
    )
    assert ids(ours.stream("Hi there", None, 30)) == theirs[0, 8:].tolist()


@pytest.mark.parametrize("way", ["plain", "overlapped", "looking back", "a draft"])
def test_suppressed_tokens_are_never_drawn(request, load, llama, way):
    if way == "overlapped":
        request.getfixturevalue("as_on_a_gpu")
    model = load(suppress_tokens=[*range(3, 257), 999])
    options = {
        "looking back": {"speculate": 2},
        "a draft": {"speculate": 2, "draft_model": llama},
    }
    scheduler = Scheduler(model, **options.get(way, {}))
    requests = [scheduler.add("Hi", SamplingParams(seed=i), 12) for i in range(3)]
    scheduler.run()
    assert {token for each in requests for token in each.token_ids} <= {0, 1, 2}
    assert [each.finish_reason for each in requests] == ["length"] * 3


def test_max_new_tokens_is_the_length_of_a_reply(load):
    with pytest.warns(UserWarning, match="max_new_tokens = 3.*only chat"):
        model = load(max_new_tokens=3, min_new_tokens=9)
    assert len(list(model.chat(HI, stream=True))) == 3
    assert len(list(model.chat(HI, None, 5, stream=True))) == 5


@pytest.mark.parametrize(
    "settings",
    [
        {"num_beams": 4},
        {"no_repeat_ngram_size": 3},
        {"bad_words_ids": [[1, 2]]},
        {"begin_suppress_tokens": [1]},
        {"forced_eos_token_id": 0},
        {"stop_strings": ["\n"]},
        {"typical_p": 0.5},
        {"max_length": 50},
    ],
)
def test_a_setting_that_we_lack_is_named(load, settings):
    (key,) = settings
    with pytest.warns(UserWarning, match=f"generation_config.json: not applied: {key}"):
        load(**settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": "hot"},
        {"top_p": 2},
        {"max_new_tokens": 0},
        {"suppress_tokens": ["a"]},
    ],
)
def test_a_bad_setting_is_refused_with_its_file(load, settings):
    (key,) = settings
    with pytest.raises(ValueError, match=f"generation_config.json: {key}"):
        load(**settings)
