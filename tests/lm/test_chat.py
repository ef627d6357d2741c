import copy
import io
import json
import pickle

import pytest
from tokenizers import (
    AddedToken,
    Tokenizer,
    decoders,
    models,
    pre_tokenizers,
    processors,
)

from minikernels import cli
from minikernels.lm import LanguageModel
from minikernels.sampling import SamplingParams

END = "<|endoftext|>"
GREEDY = SamplingParams(temperature=0)
HI = [{"role": "user", "content": "Hi"}]


def prompt_seen_by(call):
    seen = []
    call(processor=lambda _, history, __: seen.append(history[0].tolist()))
    return [token for token in seen[0] if token >= 0]


def with_template(folder, source):
    (folder / "chat_template.jinja").write_text(source, encoding="utf-8-sig")
    return LanguageModel.load(folder)


def test_a_chat_continues_the_rendered_template(llama):
    assert llama.chat_prompt(HI) == f"{END}u:Hi;a:"
    reply = llama.chat(HI, GREEDY, 9)
    assert reply == llama.generate(f"{END}u:Hi;a:", GREEDY, 9)
    assert reply == "".join(t.text for t in llama.chat(HI, GREEDY, 9, stream=True))


def test_generate_adds_the_start_token_and_chat_does_not_add_it_twice(make_llama):
    path = make_llama() / "tokenizer.json"
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.post_processor = processors.TemplateProcessing(
        f"{END} $A", special_tokens=[(END, 256)]
    )
    tokenizer.save(str(path))
    model = LanguageModel.load(path.parent)
    plain = prompt_seen_by(lambda **more: model.generate("Hi", GREEDY, 1, **more))
    chat = prompt_seen_by(lambda **more: model.chat(HI, GREEDY, 1, **more))
    assert plain == [256, *model.encode("Hi")]
    assert chat == [256, *model.encode("u:Hi;a:")]


def test_a_template_s_own_file_wins_and_may_have_a_name(make_llama):
    folder = make_llama()
    named = [{"name": "tools", "template": "t"}, {"name": "default", "template": "d"}]
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": named}))
    assert LanguageModel.load(folder).chat_prompt(HI) == "d"
    model = with_template(folder, "{{ messages | tojson }}\r\n")
    assert json.loads(model.chat_prompt(HI)) == HI


def test_a_template_gets_what_transformers_gives_it(make_llama):
    hf = pytest.importorskip("transformers")
    folder = make_llama(model_type="qwen2")
    settings = {"image_token": "<a>", "extra_special_tokens": {"tool_token": "<b>"}}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    source = "{{ messages | tojson }}{{ eos_token }}{{ image_token }}{{ tool_token }}"
    (folder / "chat_template.jinja").write_text(source)
    messages = [
        {"role": "user", "content": "Hi", "name": None},
        {"role": "assistant", "content": None, "tool_calls": [{"id": None}]},
        {"role": "assistant", "content": "é", "tool_calls": None, "reasoning": "So"},
    ]
    theirs = hf.AutoTokenizer.from_pretrained(folder)
    expected = theirs.apply_chat_template(messages, tokenize=False)
    assert LanguageModel.load(folder).chat_prompt(messages) == expected


def test_a_key_whose_value_is_none_is_dropped(make_llama):
    model = with_template(make_llama(), "{{ messages | tojson }}")
    assert json.loads(model.chat_prompt([HI[0] | {"tool_calls": None}])) == HI


@pytest.mark.parametrize("file", ["tokenizer_config.json", "special_tokens_map.json"])
@pytest.mark.parametrize("is_special", [True, False])
def test_a_chat_ends_at_the_tokenizer_s_end_token(make_llama, file, is_special):
    folder = make_llama(vocab_size=258)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens([AddedToken("<|im_end|>", special=is_special)])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / file).write_text('{"eos_token": {"content": "<|im_end|>"}}')
    model = with_template(folder, "{{ messages[0].content }}")

    def say(logits, _, generated):
        logits[:, 257 if generated[0] == 1 else 64] = 1e4

    assert model.chat(HI, GREEDY, 5, processor=say) == "a"
    assert model.shape.end_ids == (256, 257)


def test_a_message_stays_text(llama):
    content = "{{ 7 * 7 }} <b>"
    assert content in llama.chat_prompt([{"role": "user", "content": content}])


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("{% for %}", "does not render.*TemplateSyntaxError"),
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("{{ messages.__class__.__mro__ }}", "SecurityError"),
        ("", "wrote nothing"),
    ],
)
def test_a_template_that_does_not_render(make_llama, source, words):
    model = with_template(make_llama(), source)
    with pytest.raises(ValueError, match=words):
        model.chat(HI)
    assert isinstance(model.generate("Hi", GREEDY, 1), str)


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ("Hi", "must be a list"),
        ([], "is empty"),
        ([{"role": "user"}], "message 0 must"),
        ([*HI, {"role": "user", "content": None}], "message 1 must"),
        (HI * 200, "conversation has 1,003 tokens.*oldest messages"),
        ([{"role": "user", "content": "x" * 10**6}], "characters.*oldest messages"),
    ],
)
def test_bad_conversations(llama, messages, words):
    with pytest.raises((TypeError, ValueError), match=words):
        llama.chat(messages, stream=True)


def test_a_model_with_no_template(model):
    with pytest.raises(ValueError, match="no chat template"):
        model.chat(HI)


def test_by_default_a_reply_takes_the_room_that_is_left(llama):
    long = [{"role": "user", "content": "x" * 590}]
    endless = SamplingParams(temperature=0, min_length=99)
    assert len(list(llama.chat(long, endless, stream=True))) == 4


def test_a_stream_keeps_the_spaces_that_a_tokenizer_drops_at_the_start(make_llama):
    folder = make_llama()
    tokenizer = Tokenizer(models.WordLevel({f"▁w{i}": i for i in range(257)}))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").unlink()
    model = LanguageModel.load(folder)
    text = "".join(token.text for token in model.stream("w1", GREEDY, 4))
    assert text == model.generate("w1", GREEDY, 4)
    assert text.count(" ") == 4


def test_the_command_keeps_a_conversation(make_llama, llama, monkeypatch, capsys):
    typed = f"\ufeffHi\r\n\r\n{'x' * 600}\r\nAnd?\r\n/Clear\r\nHi\r\n/exit\r\nNo\r\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
    options = ["--temperature=0", "--max-new-tokens=20", "--dtype=float32"]
    assert cli.main(["chat", str(make_llama()), *options]) == 1
    first = llama.chat(HI, GREEDY, 20)
    turns = [*HI, {"role": "assistant", "content": first}]
    second = llama.chat([*turns, {"role": "user", "content": "And?"}], GREEDY, 20)
    printed = capsys.readouterr()
    assert printed.out == f"{first}\n{second}\n{first}\n"
    assert "That was not sent: the conversation has" in printed.err


def test_a_model_that_has_been_used_can_be_copied(cpu_llama):
    reply = cpu_llama.chat(HI, GREEDY, 5)
    for twin in (copy.deepcopy(cpu_llama), pickle.loads(pickle.dumps(cpu_llama))):
        assert twin.chat(HI, GREEDY, 5) == reply
