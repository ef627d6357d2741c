"""Tokenizers laid out as real ones are, beside `tokenizers` and transformers."""

import copy
import json
import pickle

import numpy as np
import pytest
from tokenizers import (
    AddedToken,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from minikernels.lm import LanguageModel, Request
from minikernels.lm.checkpoints import Checkpoint
from minikernels.lm.text import Text
from minikernels.sampling import SamplingParams

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
END = "<|endoftext|>"
LLAMA = {"tokenizer_class": "LlamaTokenizer"}


def gpt2(texts):
    """Its merges cross words, so a text that is split wrongly gets other tokens."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=700,
        special_tokens=[END],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([text.replace("<", "") for text in texts], trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def digits(texts):
    tokenizer = gpt2(texts)
    tokenizer.normalizer = normalizers.NFKC()
    steps = [pre_tokenizers.Digits(True), tokenizer.pre_tokenizer]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    return tokenizer


def llama2(_):
    special = ["<unk>", "<s>", "</s>"]
    merges = [("▁", "a"), ("▁", "t"), ("h", "e"), ("▁t", "he"), ("▁", "▁")]
    words = [*special, *(f"<0x{byte:02X}>" for byte in range(256)), *"▁athe"]
    words += [first + second for first, second in merges]
    numbers = {word: number for number, word in enumerate(words)}
    model = models.BPE(numbers, merges, unk_token="<unk>", byte_fallback=True)
    tokenizer = Tokenizer(model)
    tokenizer.add_special_tokens([AddedToken(s, normalized=False) for s in special])
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A", special_tokens=[("<s>", 1)]
    )
    return tokenizer


def metaspace(texts):
    tokenizer = llama2(texts)
    tokenizer.normalizer = normalizers.Sequence([])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace("▁", "first", split=False)
    return tokenizer


@pytest.fixture
def save(tmp_path, awkward_texts):
    """Writes a model's files, but for its weights."""

    def write(layout, model_type, settings, in_two_files=False, **files):
        tokenizer = layout(awkward_texts)
        if in_two_files:
            tokenizer.model.save(str(tmp_path))
        else:
            tokenizer.save(str(tmp_path / "tokenizer.json"))
        files["config"] = {"model_type": model_type} | files.get("config", {})
        files["tokenizer_config"] = settings
        for name, content in files.items():
            (tmp_path / f"{name}.json").write_text(json.dumps(content))
        return tmp_path

    return write


def text_of(folder):
    checkpoint = Checkpoint(folder)
    tokenizer = checkpoint.tokenizer()
    return Text("a model", checkpoint.shape, tokenizer, None)


def assert_as_in_transformers(folder, texts):
    theirs = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(folder)
    ours = text_of(folder)
    for text in texts:
        ids = theirs(text).input_ids
        assert ours.encode(text, as_prompt=True) == ids, text
        assert ours.decode(ids) == theirs.decode(ids, skip_special_tokens=True), text


@pytest.mark.parametrize(
    ("layout", "model_type", "settings"),
    [
        (gpt2, "gpt2", {}),
        (digits, "llama", {"tokenizer_class": "GPT2Tokenizer"}),
        (digits, "gpt2", {"add_prefix_space": False}),
        (digits, "qwen2", {"tokenizer_class": "Qwen2TokenizerFast"}),
        (digits, "llama", LLAMA | {"legacy": False, "add_prefix_space": True}),
        (llama2, "llama", LLAMA),
        (llama2, "llama", LLAMA | {"legacy": True, "add_bos_token": True}),
        (metaspace, "llama", LLAMA | {"legacy": False, "add_eos_token": False}),
    ],
)
def test_a_tokenizer_json_is_used_as_it_stands(
    save, awkward_texts, layout, model_type, settings
):
    folder = save(layout, model_type, settings)
    ours, theirs = text_of(folder), Tokenizer.from_file(str(folder / "tokenizer.json"))
    for text in awkward_texts:
        ids = theirs.encode(text).ids
        assert ours.encode(text, as_prompt=True) == ids
        assert ours.decode(ids) == theirs.decode(ids)


def added(content, **flags):
    plain = dict.fromkeys(["lstrip", "rstrip", "single_word", "normalized"], False)
    return {"content": content} | plain | flags


SETTINGS_OF_BYTES = [
    {},
    {"add_prefix_space": True},
    {"split_special_tokens": True},
    {"clean_up_tokenization_spaces": True},
    {"pad_token": "there", "sep_token": "<tool>"},
    {"image_token": "<tool>"},
    {"extra_special_tokens": {"tool_token": "<tool>"}},
    {"extra_special_tokens": ["<tool>", "<|im_end|>"]},
    {"additional_special_tokens": ["<tool>"], "eos_token": "<|im_end|>"},
    {"added_tokens_decoder": {"700": added("<tool>", single_word=True, special=False)}},
]


@pytest.mark.parametrize("settings", SETTINGS_OF_BYTES, ids=str)
@pytest.mark.parametrize("form", ["gpt2", "gpt2 in two files", "qwen2 in two files"])
def test_settings_of_a_tokenizer_of_bytes(save, awkward_texts, form, settings):
    folder = save(gpt2, form.split()[0], settings, "two files" in form)
    assert_as_in_transformers(folder, awkward_texts)


@pytest.mark.parametrize("in_two_files", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"mask_token": added("<tool>", lstrip=True) | {"__type": "AddedToken"}},
        {"added_tokens_decoder": {"0": added(END, rstrip=True, special=True)}},
    ],
)
def test_special_tokens_that_swallow_spaces(
    save, awkward_texts, settings, in_two_files
):
    assert_as_in_transformers(save(gpt2, "gpt2", settings, in_two_files), awkward_texts)


@pytest.mark.parametrize("model_type", ["gpt2", "qwen3"])
def test_start_and_end_tokens_in_two_files(save, awkward_texts, model_type):
    settings = {"add_bos_token": True, "add_eos_token": True}
    assert_as_in_transformers(save(gpt2, model_type, settings, True), awkward_texts)


@pytest.mark.parametrize(
    ("layout", "settings"),
    [
        (llama2, LLAMA | {"legacy": False}),
        (llama2, LLAMA | {"add_prefix_space": False}),
        (llama2, LLAMA | {"legacy": False, "split_special_tokens": True}),
        (llama2, {"tokenizer_class": "PreTrainedTokenizerFast", "legacy": False}),
        (metaspace, LLAMA | {"legacy": True}),
        (metaspace, LLAMA | {"legacy": True, "add_prefix_space": False}),
        (gpt2, {"add_prefix_space": True}),
    ],
)
def test_settings_of_a_llama_s_tokenizer(save, awkward_texts, layout, settings):
    assert_as_in_transformers(save(layout, "llama", settings), awkward_texts)


def test_the_older_files_and_a_class_in_config_json(save, awkward_texts):
    folder = save(
        llama2,
        "llama",
        {"legacy": False},
        config=LLAMA,
        special_tokens_map={"pad_token": added("<tool>", rstrip=True)},
        added_tokens={"there": 269},
    )
    assert_as_in_transformers(folder, awkward_texts)


def test_legacy_false_adds_no_space_after_a_special_token(save):
    text = text_of(save(llama2, "llama", LLAMA | {"legacy": False}))
    tokens = map(text.tokenizer.id_to_token, text.encode("a</s>\na"))
    assert list(tokens) == ["▁a", "</s>", "<0x0A>", "a"]


def test_two_files_as_windows_saves_them(save, awkward_texts):
    folder = save(gpt2, "qwen2", {}, in_two_files=True)
    clean = text_of(folder)
    for path in (folder / "vocab.json", folder / "merges.txt"):
        path.write_text(path.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    saved = text_of(folder)
    assert all(saved.encode(text) == clean.encode(text) for text in awkward_texts)


@pytest.mark.parametrize("settings", [{}, {"tokenizer_class": "BartTokenizer"}])
def test_two_files_of_an_unknown_class_are_refused(save, settings):
    with pytest.raises(ValueError, match="tokenizer_class must be"):
        text_of(save(gpt2, "llama", settings, in_two_files=True))


@pytest.mark.parametrize(
    "settings",
    [
        {"add_bos_token": False},
        {"add_eos_token": True},
        {"sanitize_control_tokens": True},
        {"auto_map": {"AutoTokenizer": ["mine.Mine", None]}},
    ],
)
def test_a_setting_that_is_not_applied_is_named(save, settings):
    with pytest.warns(UserWarning, match=f"not applied: {next(iter(settings))}"):
        text_of(save(llama2, "llama", LLAMA | settings))


def test_a_copy_still_splits_special_tokens(save):
    text = text_of(save(gpt2, "gpt2", {"split_special_tokens": True}))
    assert len(text.encode(END)) > 1
    for twin in (copy.deepcopy(text), pickle.loads(pickle.dumps(text))):
        assert twin.encode(END) == text.encode(END)


def taken_in_pieces(text, prompt, new, rng):
    """A request's whole text, and what `take_text` gave at random moments."""
    request = Request(prompt, None, len(new), text)
    pieces = []
    for token in new:
        request.tokens.append(token)
        if rng.random() < 0.7:
            pieces.append(request.take_text())
    request.finish_reason = "length"
    return request.text, "".join([*pieces, request.take_text(), request.take_text()])


@pytest.mark.parametrize("layout", [gpt2, llama2])
def test_a_reply_continues_the_prompt_s_text(save, awkward_texts, rng, layout):
    text = text_of(save(layout, "llama", {}))
    for whole in [
        "a書書 a",
        "a" + "</s>" * 9 + "the",
        "書" * 20 + " a",
        *awkward_texts,
    ]:
        ids = text.encode(whole, as_prompt=True)
        for cut in range(1, len(ids)):
            before = text.tokenizer.decode(ids[:cut])
            if "\ufffd" not in before:  # The prompt ends at a character.
                expected = text.tokenizer.decode(ids).removeprefix(before)
                found = taken_in_pieces(text, ids[:cut], ids[cut:], rng)
                assert found == (expected, expected)


@pytest.mark.parametrize("layout", [gpt2, llama2])
def test_a_stream_of_any_tokens_adds_up_to_the_text(save, rng, layout):
    text = text_of(save(layout, "llama", {}))
    for _ in range(300):
        prompt, new = rng.integers(text.tokenizer.get_vocab_size(), size=(2, 9))
        whole, pieces = taken_in_pieces(text, prompt.tolist(), new.tolist(), rng)
        assert pieces == whole


@pytest.mark.parametrize("layout", [gpt2, llama2])
def test_text_may_be_taken_many_tokens_at_a_time(save, awkward_texts, rng, layout):
    text = text_of(save(layout, "llama", {}))
    first, *new = text.encode("a" + "".join(awkward_texts))
    request = Request([first], None, len(new), text)
    pieces = []
    for token in new:
        request.tokens.append(token)
        if rng.random() < 0.1:
            pieces.append(request.take_text())
    assert "a" + "".join(pieces) + request.take_text() == text.decode([first, *new])


def test_a_reply_that_is_cut_inside_a_character_keeps_those_before(save, rng):
    text = text_of(save(llama2, "llama", {}))
    first, *rest = text.encode("a書書")
    assert taken_in_pieces(text, [first], rest[:4], rng) == ("書\ufffd", "書\ufffd")


def test_a_model_keeps_the_first_space_after_byte_tokens(make_llama):
    tokenizer = llama2([])
    folder = make_llama(np.float32, vocab_size=tokenizer.get_vocab_size())
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").unlink()

    def say(logits, *_):
        logits[:, tokenizer.token_to_id("▁a")] = 1e4

    greedy = SamplingParams(temperature=0)
    model = LanguageModel.load(folder)
    assert model.generate("a書書", greedy, 2, processor=say) == " a a"
