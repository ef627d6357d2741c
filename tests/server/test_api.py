"""What the `openai` client gets, beside what the model gives without a server."""

import json
import re
import select
from contextlib import closing

import jsonschema
import numpy as np
import openai
import pytest

from minikernels.sampling import SamplingParams
from minikernels.server import listen

HELLO = [{"role": "user", "content": "Hello"}]
GREEDY = SamplingParams(temperature=0)
END = 256


def only(model, letters):
    """A logit bias that leaves no other token a chance."""
    return {str(token): 100 for token in model.encode(letters)}


def as_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}


def test_the_model_is_listed(served, model):
    assert [each.id for each in served.client.models.list()] == [model.name]
    assert served.client.models.retrieve(model.name).id == model.name


def test_a_completion_is_the_models_text(served, model):
    reply = served.complete("Héllo", temperature=0)
    [choice] = reply.choices
    assert choice.text == model.generate("Héllo", GREEDY, 16)
    assert (choice.finish_reason, choice.logprobs) == ("length", None)
    assert (reply.object, reply.model) == ("text_completion", model.name)
    usage = reply.usage
    assert usage.prompt_tokens == 6
    assert (usage.completion_tokens, usage.total_tokens) == (16, 22)


@pytest.mark.parametrize("limit", ["max_tokens", "max_completion_tokens"])
def test_a_chat_is_the_models_reply(served, model, limit):
    reply = served.chat(seed=3, **{limit: 9})
    message = reply.choices[0].message
    assert message.content == model.chat(HELLO, SamplingParams(seed=3), 9)
    assert (message.role, reply.object) == ("assistant", "chat.completion")
    assert reply.usage.completion_tokens == 9


def test_a_chat_with_no_limit_goes_on_to_its_end(served):
    reply = served.chat(extra_body={"regex": "a{30}"})
    assert reply.choices[0].message.content == "a" * 30
    assert reply.choices[0].finish_reason == "stop"


def test_no_tokens_at_all(served):
    [choice] = served.complete(max_tokens=0).choices
    assert (choice.text, choice.finish_reason) == ("", "length")


def test_a_stream_adds_up_to_the_whole_reply(served):
    fields = {"seed": 5, "n": 3, "max_tokens": 40}
    whole = served.chat(**fields)
    usage = {"include_usage": True}
    *chunks, last = served.chat(stream=True, stream_options=usage, **fields)
    assert (last.choices, last.usage) == ([], whole.usage)
    assert {(chunk.id, chunk.usage) for chunk in chunks} == {(last.id, None)}
    assert last.object == "chat.completion.chunk"
    for choice in whole.choices:
        own = [c for chunk in chunks for c in chunk.choices if c.index == choice.index]
        assert "".join(each.delta.content for each in own) == choice.message.content
        others = [None] * (len(own) - 1)
        assert [each.delta.role for each in own] == ["assistant", *others]
        assert [each.finish_reason for each in own] == [*others, choice.finish_reason]


def test_each_prompt_has_n_choices_with_seeds_of_their_own(served, model):
    expected = [
        model.generate(prompt, SamplingParams(seed=seed), 8)
        for prompt in ("a", "bcd")
        for seed in (7, 8)
    ]
    assert len(set(expected)) == 4
    for prompts in ["a", "bcd"], [model.encode("a"), model.encode("bcd")]:
        reply = served.complete(prompts, n=2, seed=7, max_tokens=8)
        assert [(c.index, c.text) for c in reply.choices] == list(enumerate(expected))
        assert reply.usage.prompt_tokens == 4
    reply = served.complete(model.encode("bcd"), seed=7, max_tokens=8)
    assert reply.choices[0].text == expected[2]


@pytest.mark.parametrize(
    "setting",
    [
        {"temperature": 0.3},
        {"top_k": 2},
        {"top_p": 0.3},
        {"min_p": 0.5},
        {"repetition_penalty": 0.2},
    ],
)
def test_a_setting_reaches_the_sampler(served, model, setting):
    text = served.complete(seed=1, extra_body=setting).choices[0].text
    assert text == model.generate("Hello", SamplingParams(seed=1, **setting), 16)
    assert text != model.generate("Hello", SamplingParams(seed=1), 16)


@pytest.mark.parametrize("penalty", ["presence_penalty", "frequency_penalty"])
def test_penalties_count_only_new_tokens(served, model, penalty):
    [a, b] = model.encode("ab")
    fields = {"logit_bias": {str(a): 100, str(b): 70}, penalty: 60}
    reply = served.complete("aaa", temperature=0, max_tokens=2, **fields)
    assert reply.choices[0].text == "ab"


@pytest.mark.parametrize("as_list", [False, True])
def test_no_part_of_a_stop_string_is_streamed(served, model, as_list):
    fields = {"seed": 2, "max_tokens": 40, "logit_bias": only(model, "abcd")}
    whole = served.complete(**fields).choices[0].text
    assert set(whole) <= set("abcd")
    stop = whole[20:25]
    fields["stop"] = ["never", stop] if as_list else stop
    chunks = [chunk.choices[0] for chunk in served.complete(stream=True, **fields)]
    assert "".join(each.text for each in chunks) == whole[: whole.index(stop)]
    assert chunks[-1].finish_reason == "stop"


def test_logprobs_are_the_models_own(served, model):
    fields = {"seed": 4, "max_tokens": 30, "temperature": 2}
    fields |= {"logprobs": True, "top_logprobs": 3, "logit_bias": {str(END): -100}}
    [choice] = served.chat(**fields).choices
    entries = choice.logprobs.content
    spelled = bytes(byte for entry in entries for byte in entry.bytes)
    assert spelled.decode(errors="replace") == choice.message.content

    id_of = {model.text.token_bytes(token): token for token in range(END + 1)}
    ids = [id_of[bytes(entry.bytes)] for entry in entries]
    prompt = model.encode(model.chat_prompt(HELLO))
    logits = np.asarray(model.logits(prompt + ids), float)[len(prompt) - 1 : -1]
    expected = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    for entry, token, row in zip(entries, ids, expected, strict=True):
        assert entry.logprob == pytest.approx(row[token], abs=1e-4)
        best = [id_of[bytes(each.bytes)] for each in entry.top_logprobs]
        assert best == np.argsort(-row)[:3].tolist()

    chunks = served.chat(stream=True, **fields)
    assert [e for chunk in chunks for e in chunk.choices[0].logprobs.content] == entries


def test_a_completions_logprobs_are_in_columns(served):
    reply = served.complete(logprobs=2, max_tokens=4, extra_body={"regex": "aéb"})
    found = reply.choices[0].logprobs
    assert found.tokens == ["a", r"\xc3", r"\xa9", "b"]
    assert found.text_offset == [0, 1, 2, 2]
    columns = found.tokens, found.token_logprobs, found.top_logprobs
    for token, logprob, top in zip(*columns, strict=True):
        assert top[token] == logprob < 0
        assert len(top) in (2, 3)


def test_a_response_format_is_followed(served, model):
    properties = {"user": {"enum": [None, "me"]}, "n": {"type": "boolean"}}
    schema = {"type": "object", "properties": properties, "required": ["user", "n"]}
    schema["additionalProperties"] = False
    reply = served.chat(response_format=as_format(schema), n=4, seed=0, max_tokens=60)
    for choice in reply.choices:
        jsonschema.validate(json.loads(choice.message.content), schema)
    fields = {"seed": 0, "max_tokens": 60, "logit_bias": only(model, "}")}
    reply = served.chat(response_format={"type": "json_object"}, **fields)
    assert json.loads(reply.choices[0].message.content) == {}


def test_a_schemas_reference_is_never_fetched(served):
    with listen("127.0.0.1", 0) as ours:
        schema = {"$ref": f"http://127.0.0.1:{ours.getsockname()[1]}/schema.json"}
        with pytest.raises(openai.BadRequestError, match="json_schema"):
            served.chat(response_format=as_format(schema), max_tokens=1)
        assert select.select([ours], [], [], 0)[0] == []


def test_messages_as_clients_send_them(served, model):
    earlier = served.chat(seed=0, max_tokens=3).choices[0].message
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    messages = [
        {"role": "developer", "content": "Be brief."},
        earlier.model_dump(),
        {"role": "user", "content": parts},
    ]
    plain = [
        {"role": "system", "content": "Be brief."},
        {"role": "assistant", "content": earlier.content},
        {"role": "user", "content": "one\ntwo"},
    ]
    harmless = {"user": "me", "tools": [], "stop": None, "extra_body": {"top_k": -1}}
    reply = served.chat(messages=messages, seed=1, max_tokens=12, **harmless)
    expected = model.chat(plain, SamplingParams(seed=1), 12)
    assert reply.choices[0].message.content == expected


def test_the_template_gets_its_arguments(served):
    arguments = {"chat_template_kwargs": {"bos_token": "12345"}}
    with_five = served.chat(max_tokens=1, extra_body=arguments).usage.prompt_tokens
    assert with_five == served.chat(max_tokens=1).usage.prompt_tokens + 4


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools"),
        ({"content": [IMAGE]}, "image_url"),
        ({"content": [{"type": "text"}]}, "text"),
        ({"messages": [{"role": "tool", "content": "1"}]}, "role"),
        ({"messages": []}, "messages"),
        ({"reasoning_effort": "low"}, "reasoning_effort"),
        ({"content": "long " * 8000}, "context"),
        ({"max_tokens": 32_768}, "context"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"temperature": -1}, "temperature"),
        ({"n": 129}, "n: "),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"logit_bias": {"257": 1}}, "logit_bias"),
        ({"stop": [""]}, "stop"),
        ({"response_format": {"type": "json_schema"}}, "response_format"),
        ({"response_format": as_format({"uniqueItems": True})}, "uniqueItems"),
        ({"extra_body": {"regex": "("}}, "regex"),
    ],
)
def test_a_bad_request_is_refused_by_name(served, fields, named, stream):
    with pytest.raises(openai.BadRequestError) as raised:
        served.chat(stream=stream, **{"max_tokens": 1} | fields)
    assert named in raised.value.body["message"]
    assert raised.value.type == "invalid_request_error"


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[1]",
        b"\xff",
        b'{"prompt": "\\ud800"}',
        b'{"prompt": [257]}',
        b'{"prompt": [1e30]}',
        b'{"prompt": "a", "temperature": NaN}',
        b'{"prompt": "a", "echo": true}',
        b'{"prompt": ["a", "b"], "n": 65}',
        b"[" * 5000,
    ],
    ids=lambda body: repr(body[:40]),
)
def test_a_broken_body_gets_an_error_object(served, body):
    status, answer = served.ask("/v1/completions", body)
    assert status == 400
    assert answer["error"].keys() == {"message", "type", "param", "code"}


def test_a_body_from_a_file_with_a_byte_order_mark(served):
    body = '\ufeff{"prompt": "a",\r\n"max_tokens": 1}\r\n'.encode()
    assert served.ask("/v1/completions", body)[0] == 200


def test_an_unknown_model(served):
    with pytest.raises(openai.NotFoundError, match="gpt-4o"):
        served.client.chat.completions.create(model="gpt-4o", messages=HELLO)
    with pytest.raises(openai.NotFoundError, match="gpt-4o"):
        served.client.models.retrieve("gpt-4o")


def test_a_stream_is_server_sent_events(served):
    body = {"prompt": "a", "stream": True, "regex": "\n\n\u2028"}
    with closing(served.send("/v1/completions", body)) as connection:
        response = connection.getresponse()
        assert response.getheader("content-type").startswith("text/event-stream")
        events = response.read().decode("ascii")
    assert re.fullmatch(r"(data: \{.*\}\n\n)+data: \[DONE\]\n\n", events)
