import json
from unittest.mock import Mock

import ml_dtypes
import numpy as np
import pytest
from tokenizers import Tokenizer

from minikernels.lm import LanguageModel

IDS = [5, 200, 31]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "bert"}, "model_type is 'bert'.*distilgpt2"),
        ({"activation_function": "relu"}, "activation_function"),
        ({"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ({"is_causal": False}, "is_causal"),
        ({"sliding_window": 4}, "sliding_window"),
        ({"attention_chunk_size": 4}, "attention_chunk_size"),
        ({"transformers_weights": "other.safetensors"}, "transformers_weights"),
        ({"eos_token_id": "</s>"}, "eos_token_id"),
        ({"tie_word_embeddings": False}, "no tensor named lm_head"),
        ({"n_head": 32}, "multiple of 4"),
        ({"n_positions": 10**6}, "limit is 8,192"),
        ({"n_layer": "two"}, "n_layer"),
        ({"n_layer": True}, "n_layer"),
        ({"layer_norm_epsilon": None}, "layer_norm_epsilon"),
        ({"layer_norm_epsilon": -1}, "layer_norm_epsilon"),
        ({"n_layer": 3}, "no tensor named h.2"),
        ({"n_inner": 8}, "c_fc.weight has the shape"),
    ],
)
def test_a_model_that_cannot_run_says_why(make_folder, change, words):
    path = make_folder() / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=words):
        LanguageModel.load(path.parent)


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_file_that_is_cut_short(make_folder, file):
    path = make_folder() / file
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match=file.removesuffix(".json")):
        LanguageModel.load(path.parent)


@pytest.mark.parametrize("stored", ["I8", "F8_E4M3"])
def test_quantised_weights_are_refused(make_folder, stored):
    # The header is edited, since older versions of safetensors cannot write float8.
    path = make_folder(np.int8) / "model.safetensors"
    content = path.read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    header = content[8:end].replace(b'"I8"', f'"{stored}"'.encode())
    path.write_bytes(len(header).to_bytes(8, "little") + header + content[end:])
    with pytest.raises(ValueError, match=rf"wte\.weight is stored as {stored}"):
        LanguageModel.load(path.parent)


def test_a_tokenizer_from_another_model(make_folder):
    with pytest.raises(ValueError, match=r"tokenizer .* does not fit its weights"):
        LanguageModel.load(make_folder(vocab_size=100)).generate("é")


@pytest.mark.parametrize(
    "name", ["", "~no-such-user/model", pytest.param("x" * 300, id="long")]
)
def test_a_name_that_nothing_can_have(name):
    with pytest.raises(ValueError, match="neither a folder"):
        LanguageModel.load(name)


def test_missing_files(make_folder, model):
    folder = make_folder()
    (folder / "tokenizer.json").unlink()
    mute = LanguageModel.load(str(folder), np.float32)
    np.testing.assert_array_equal(mute.logits(IDS), model.logits(IDS))
    with pytest.raises(ValueError, match=r"no tokenizer\.json"):
        mute.generate("Hi")
    (folder / "model.safetensors").unlink()
    with pytest.raises(ValueError, match=r"no model\.safetensors"):
        LanguageModel.load(folder)
    with pytest.raises(ValueError, match="neither a folder"):
        LanguageModel.load(folder / "absent")
    with pytest.raises(ValueError, match="dtype"):
        LanguageModel.load(folder, "int8")


@pytest.mark.parametrize("stored", [np.float16, ml_dtypes.bfloat16])
def test_other_ways_to_save_a_model(make_folder, model, stored):
    folder = make_folder(stored)
    Tokenizer.from_file(str(folder / "tokenizer.json")).model.save(str(folder))
    (folder / "tokenizer.json").unlink()
    (folder / "config.json").write_text(
        (folder / "config.json").read_text(), encoding="utf-8-sig"
    )
    other = LanguageModel.load(folder, "float32")
    np.testing.assert_allclose(other.logits(IDS), model.logits(IDS), atol=0.2)
    assert other.encode("é<|endoftext|>") == model.encode("é<|endoftext|>")


def test_a_prompt_far_too_long_is_refused_before_it_is_read(folder):
    model = LanguageModel.load(folder)
    tokenizer = model.text.tokenizer = Mock(wraps=model.text.tokenizer)
    with pytest.raises(
        ValueError, match=r"prompt 1 has 5,000,000 characters.*shorten the prompt"
    ):
        model.generate(["Hi", "word " * 10**6])
    assert sum(len(call.args[0]) for call in tokenizer.encode.call_args_list) < 20_000


def test_a_long_prompt_of_long_tokens_is_not_refused(make_folder):
    folder = make_folder(n_embd=48, n_positions=16, vocab_size=258)
    (folder / "added_tokens.json").write_text(json.dumps({"=" * 20: 257}))
    assert (
        len(list(LanguageModel.load(folder).stream("=" * 20 * 15, max_new_tokens=1)))
        == 1
    )
