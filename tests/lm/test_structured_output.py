"""Stop strings, log-probabilities, logit biases and grammars, through the scheduler."""

import copy
import json
import re
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import minikernels as mk
from minikernels.lm import LanguageModel, Scheduler, constraints, extras, reference
from minikernels.lm.checkpoints import ChatTemplate
from minikernels.lm.stop import StopMatcher
from minikernels.lm.text import Text
from minikernels.sampling import SamplingParams
from minikernels.sampling.reference import log_softmax

VOCABULARY = 400  # The tokenizer has fewer.
ENDS = [0, 1]
WORDS = ['{"name": "the cat",', '"age": 12}', "true false null", "é書 STOP", "[1, 2]"]


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


SHORT = {"type": "string", "maxLength": 6}
DIGIT = {"type": "integer", "minimum": 0, "maximum": 9}
PERSON = record(name=SHORT, age=DIGIT)
SCHEMAS = [
    PERSON,
    {"type": "boolean"},
    {"type": ["null", "integer"]},
    {"type": "number", "exclusiveMinimum": -1.5, "maximum": 2.25},
    {"type": "integer", "minimum": -40, "maximum": 500, "multipleOf": 7},
    {"type": "string", "minLength": 2, "maxLength": 5},
    {"type": "string", "pattern": "^[a-f]{2}-[0-9]{3}$"},
    {"type": "string", "format": "date"},
    {"type": "string", "format": "ipv4"},
    {"enum": ["é書", 'a "b"\n', 3, None, [1], {"a": 1}]},
    {"const": {"a": [True, "\\"]}},
    {"type": "array", "items": DIGIT, "minItems": 2, "maxItems": 4},
    {"type": "array", "prefixItems": [SHORT, {"type": "boolean"}], "items": False},
    {"anyOf": [PERSON, DIGIT]},
    {"oneOf": [SHORT, DIGIT]},
    {"allOf": [DIGIT, {"minimum": 5}]},
    record(a=DIGIT, b=DIGIT, c=SHORT) | {"required": ["b"]},
    record(inner=record(list={"type": "array", "items": PERSON, "maxItems": 1})),
    record(next={"anyOf": [{"type": "null"}, {"$ref": "#"}]}),
    record(a={"$ref": "#/$defs/a"}) | {"$defs": {"a": {"enum": ["x", "y"]}}},
]


@pytest.fixture(scope="module")
def make_model(make_llama):
    """A random model, with a byte-level tokenizer whose tokens cross JSON's syntax."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=300,
        special_tokens=["<|endoftext|>", "<|im_end|>", "<|im_start|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(WORDS, trainer)

    def make(seed):
        settings = {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": ENDS}
        folder = make_llama(seed=seed, num_hidden_layers=1, **settings)
        tokenizer.save(str(folder / "tokenizer.json"))
        return LanguageModel.load(folder, "float32")

    return make


@pytest.fixture(scope="module")
def tiny(make_model):
    return make_model(0)


@pytest.fixture(scope="module")
def cpu_tiny(make_model):
    """Only the CPU device gives a token the same bits in every batch."""
    with mk.use("cpu"):
        return make_model(0)


def reply(model, params=None, count=60, prompt="the cat", **options):
    scheduler = Scheduler(model, max_batch=1, cache_tokens=256)
    request = scheduler.add(prompt, params or SamplingParams(seed=0), count, **options)
    scheduler.run()
    return request


def streamed(model, ids, stop):
    """The pieces of a reply that is made to be these tokens, and its request."""

    def force(logits, ready):
        logits[0, ids[ready[0].generated]] = 1000

    scheduler = Scheduler(model, max_batch=1)
    scheduler.edit_logits = force
    request = scheduler.add("a", None, len(ids), stop=stop)
    pieces = []
    while not scheduler.is_idle:
        pieces += [each.take_text() for each in scheduler.step()]
    return pieces, request


def spelled(model, text):
    """A token for each byte."""
    ids = {model.text.token_bytes(token): token for token in range(VOCABULARY)}
    return [ids[bytes([byte])] for byte in text.encode()]


def test_a_stop_string_inside_a_token(tiny):
    ids = tiny.encode("true false null") * 2
    assert len(ids) < 16
    pieces, request = streamed(tiny, ids, "ls")
    assert "".join(pieces) == request.text == "true fa"
    assert request.finish_reason == "stop"
    assert "ls" not in tiny.decode(request.token_ids[:-1])


def test_a_stop_string_across_several_tokens_and_bytes(tiny):
    pieces, request = streamed(tiny, spelled(tiny, "abé書cd"), ["zz", "bé書"])
    assert pieces == ["a", "", "", "", "", "", ""]
    assert (request.text, request.finish_reason) == ("a", "stop")


def test_text_that_only_starts_like_a_stop_string_is_held_and_then_streamed(tiny):
    pieces, request = streamed(tiny, spelled(tiny, "STOxST"), "STOP")
    assert pieces == ["", "", "", "STOx", "", "ST"]
    assert (request.text, request.finish_reason) == ("STOxST", "length")


def test_a_stop_string_in_the_last_token_is_a_stop_and_one_in_the_prompt_is_not(tiny):
    assert streamed(tiny, spelled(tiny, "xyz"), "z")[1].finish_reason == "stop"
    assert streamed(tiny, spelled(tiny, "bc"), ["a", "ab"])[1].text == "bc"


@given(
    st.lists(st.text("ab", max_size=3), max_size=8),
    st.lists(st.text("ab", min_size=2, max_size=5), min_size=1, max_size=3),
)
def test_the_matcher_does_not_depend_on_where_the_pieces_end(pieces, stops):
    text = expected = "".join(pieces)
    for end in reversed(range(len(text) + 1)):
        if lengths := [len(stop) for stop in stops if text[:end].endswith(stop)]:
            expected = text[: end - max(lengths)]
    matcher = StopMatcher(stops)
    assert "".join(map(matcher.add, pieces)) + matcher.finish() == expected


def assert_own_logprobs(model, request):
    rows = mk.asnumpy(model.logits(request.tokens.tolist()))
    rows = rows[request.prompt_length - 1 : -1]
    for row, token, found in zip(
        rows, request.token_ids, request.logprobs, strict=True
    ):
        best = np.argsort(-row, kind="stable")[: request.top_logprobs].tolist()
        assert list(found) == list(dict.fromkeys([token, *best]))
        expected = log_softmax(row)[list(found)]
        np.testing.assert_allclose(list(found.values()), expected, atol=1e-4)


@pytest.mark.parametrize("logprobs", [0, 5])
def test_logprobs_are_the_models_own(tiny, logprobs):
    params = SamplingParams(
        temperature=0.5,
        repetition_penalty=2,
        top_k=3,
        seed=0,
        logit_bias=dict.fromkeys(spelled(tiny, "n1"), 5),
    )
    assert_own_logprobs(
        tiny, reply(tiny, params, logprobs=logprobs, json_schema=PERSON)
    )
    assert reply(tiny, count=1).logprobs is None


def test_the_newest_logprobs_leave_out_a_token_that_was_never_added(tiny):
    request = reply(tiny, count=5, logprobs=1, regex="a{99}")
    kept = request.logprobs
    request.note_logprobs(5, {0: 0.0})  # As for a rejected draft's row.
    for count in range(7):
        assert request.logprobs_after(count) == kept[count:]


MIXED = [
    ({}, {}),
    ({}, {"json_schema": PERSON, "logprobs": 2}),
    ({"temperature": 0}, {"regex": "(ab|c){9}[0-9]"}),
    ({"logit_bias": {70: 6, 71: 6}}, {"stop": "eee", "logprobs": 0}),
    ({"logit_bias": {80: 3}, "frequency_penalty": 1}, {"json_schema": SCHEMAS[11]}),
    ({"top_p": 0.8}, {"regex": "[xy]{20}", "stop": ["xy"], "logprobs": 4}),
]


def add_mixed(scheduler, **changes):
    return [
        scheduler.add(
            "ababcab", SamplingParams(seed=seed, **settings | changes), 14, **options
        )
        for seed, (settings, options) in enumerate(MIXED)
    ]


def outcomes(requests):
    return [(r.token_ids, r.text, r.finish_reason, r.logprobs) for r in requests]


def each_alone(model, **changes):
    scheduler = Scheduler(model, max_batch=1)
    requests = add_mixed(scheduler, **changes)
    while not scheduler.is_idle:
        scheduler.step(overlap=False)
    return outcomes(requests)


@pytest.fixture(scope="module")
def alone(cpu_tiny):
    found = each_alone(cpu_tiny)
    assert found[3][2] == found[5][2] == "stop"
    return found


@pytest.mark.parametrize("way", ["plain", "overlapped", "look-back"])
def test_each_row_of_a_mixed_batch_is_as_it_is_alone(request, cpu_tiny, alone, way):
    if way == "overlapped":
        request.getfixturevalue("as_on_a_gpu")
    scheduler = Scheduler(cpu_tiny, 6, 56, 4, speculate=3 * (way == "look-back"))
    requests = add_mixed(scheduler)
    cancelled = scheduler.add("a", None, 40, regex="a{99}", logprobs=9, stop="b")
    while not cancelled.generated:
        scheduler.step(overlap=True)
        assert scheduler.is_idle or way != "overlapped" or scheduler._overlap.in_flight
    scheduler.cancel(cancelled)
    scheduler.run()
    assert outcomes(requests) == alone
    assert len(cancelled.logprobs) == len(cancelled.token_ids)
    assert scheduler.batcher.preemptions
    assert scheduler.free_pages == 14


@pytest.mark.usefixtures("as_on_a_gpu")
def test_one_size_of_batch_with_few_and_many_masks_and_biases(tiny):
    """Each mix needs a graph of its own, and must find nothing left by the last."""
    scheduler = Scheduler(tiny, max_batch=20)
    letters = "ABCDEFGHIJKLMNOPQRST"
    wide = dict.fromkeys(range(100, 390), 1)
    for masked, rest in (17, {}), (3, wide), (0, {}), (3, {}), (18, wide), (0, wide):
        requests = []
        letters = letters[1:] + letters[0]
        for row, letter in enumerate(letters):
            if row >= len(letters) - masked:
                requests.append(scheduler.add("a", None, 3, regex=letter + "{9}"))
            else:
                [token] = spelled(tiny, letter)
                params = SamplingParams(logit_bias=rest | {token: 100})
                requests.append(scheduler.add("a", params, 3))
        scheduler.run()
        assert [request.text for request in requests] == [3 * c for c in letters]


@pytest.mark.slow
def test_a_draft_model_keeps_to_the_grammar_and_changes_no_greedy_reply(
    cpu_tiny, make_model
):
    with mk.use("cpu"):
        draft_model = make_model(1)
    scheduler = Scheduler(cpu_tiny, speculate=3, draft_model=draft_model)
    requests = add_mixed(scheduler, temperature=0)
    scheduler.run()
    assert outcomes(requests) == each_alone(cpu_tiny, temperature=0)

    before = scheduler.steps
    forced = scheduler.add("a", SamplingParams(seed=0), 20, regex="q{11}", logprobs=1)
    scheduler.run()
    assert (forced.text, scheduler.steps - before) == ("q" * 11, 3)
    assert_own_logprobs(cpu_tiny, forced)


@pytest.mark.slow
def test_a_readers_sampler_planner_and_verifier(cpu_tiny, alone):
    def sample(logits, params, history, steps):
        assert not any(each.logit_bias for each in params)
        return reference.sample(logits, params, history, steps)

    def planner(batcher):
        """The newest request runs alone."""
        request = batcher.requests[-1]
        while len(request.pages) * batcher.page_size < len(request.tokens):
            request.pages.append(batcher.pool.allocate())
        return {request: len(request.tokens) - 1 - request.computed}

    def verifier(p, q, drafted, starts, uniforms):
        tokens = p.argmax(axis=1)
        for row in range(1, len(p)):
            if row not in starts and tokens[row - 1] != drafted[row - 1]:
                tokens[row] = -1
        return tokens

    scheduler = Scheduler(cpu_tiny, planner=planner)
    requests = add_mixed(scheduler)
    with cpu_tiny.using(sample=sample):
        scheduler.run()
    assert outcomes(requests) == alone
    scheduler = Scheduler(cpu_tiny, speculate=2, verifier=verifier)
    requests = add_mixed(scheduler, temperature=0)
    scheduler.run()
    assert outcomes(requests) == each_alone(cpu_tiny, temperature=0)


@contextmanager
def interrupted_at(place):
    """Raises KeyboardInterrupt at that line of these files, counting from here."""
    files = ("extras.py", "grammar.py", "masks.py", "stop.py", "detokenizer.py")
    files += ("request.py", "overlap.py", "constraints.py")
    lines = iter(range(place, -1, -1))

    def trace(frame, event, _):
        if event == "line" and not next(lines):
            raise KeyboardInterrupt
        return trace if frame.f_code.co_filename.endswith(files) else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["overlapped", "look-back"])
def test_an_interruption_anywhere_changes_nothing(request, cpu_tiny, alone, way):
    if way == "overlapped":
        request.getfixturevalue("as_on_a_gpu")
    rng = np.random.default_rng(0)
    scheduler = Scheduler(cpu_tiny, speculate=2 * (way == "look-back"))
    for _ in range(2):
        requests = add_mixed(scheduler)
        while not scheduler.is_idle:
            with suppress(KeyboardInterrupt), interrupted_at(int(rng.integers(1200))):
                scheduler.run()
        assert outcomes(requests) == alone


def test_requests_with_no_extras_do_no_work_for_them(tiny, monkeypatch):
    scheduler = Scheduler(tiny)
    add_mixed(scheduler)
    scheduler.cancel(scheduler.add("a", regex="a", logprobs=1))
    scheduler.run()
    monkeypatch.delattr(extras, "launchers")
    monkeypatch.delattr(constraints, "launchers")
    monkeypatch.delattr(scheduler._extras, "masks")
    request = scheduler.add("a", SamplingParams(min_length=9), 3)
    scheduler.run()
    assert request.generated == 3


@pytest.mark.slow
def test_llguidance_is_not_imported_with_the_package():
    code = "import sys, minikernels.lm; sys.exit('llguidance' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "settings", [{"top_k": 1}, {"top_p": 0.01}, {"min_p": 1}, {"min_length": 50}]
)
def test_the_mask_comes_first_and_a_valid_token_is_left(tiny, settings):
    request = reply(tiny, SamplingParams(seed=0, **settings), regex="[7-9]{3}")
    assert request.finish_reason == "stop"
    assert re.fullmatch("[7-9]{3}", request.text)


def test_a_minimum_length_holds_while_the_grammar_can_go_on(tiny):
    params = SamplingParams(seed=0, min_length=5, logit_bias={0: 50})
    assert reply(tiny, params, regex="q*").text == "qqqqq"


def test_spare_rows_and_special_tokens_are_never_drawn(tiny):
    known = tiny.text.tokenizer.get_vocab_size()
    wanted = dict.fromkeys([2, *range(known, VOCABULARY)], 100)
    request = reply(tiny, SamplingParams(seed=0, logit_bias=wanted), 9, regex=".{40}")
    assert len(wanted) > 64
    assert request.generated == 9
    assert not wanted.keys() & request.token_ids


@pytest.mark.parametrize("end", [*ENDS, 2, 70])
def test_any_end_token_ends_a_finished_text_and_no_other(tiny, end):
    """The last two are the request's own, and 70 is the letter d."""
    params = SamplingParams(seed=0, end_ids=[2, 70], logit_bias={end: 100})
    request = reply(tiny, params, regex="[a-e]{3,}")
    assert (request.token_ids[-1], request.finish_reason) == (end, "stop")
    assert re.fullmatch("[abce]{3,4}", request.text)
    assert request.take_text() == request.text


def test_white_space_is_bounded(tiny):
    spaces = dict.fromkeys(spelled(tiny, " \n\t\r"), 100)
    schema = record(a=DIGIT, b={"type": "boolean"})
    request = reply(tiny, SamplingParams(seed=0, logit_bias=spaces), json_schema=schema)
    assert request.finish_reason == "stop"
    assert list(json.loads(request.text)) == ["a", "b"]


def test_json_that_is_cut_short_ends_with_length(tiny):
    request = reply(tiny, count=3, json_schema=PERSON)
    assert request.finish_reason == "length"
    assert request.text.startswith("{")


def test_a_grammar_that_cannot_go_on_is_an_error_and_never_a_stop(tiny):
    banned = SamplingParams(logit_bias=dict.fromkeys(spelled(tiny, "q"), -np.inf))
    assert reply(tiny, banned, regex="q").finish_reason == "error"
    with pytest.raises(ValueError, match="check logit_bias"):
        tiny.generate("a", banned, regex="q")
    with (
        tiny.using(sample=lambda logits, *_: mk.asarray(np.array([70], np.int32))),
        pytest.raises(ValueError, match="the grammar of sequence 0 cannot go on"),
    ):
        tiny.generate("a", regex="q+")


@pytest.mark.parametrize("max_batch", [1, 2])
def test_a_reply_that_is_too_hard_for_llguidance_fails_no_other(tiny, max_batch):
    """The others have the same pattern, and run beside it or after it."""
    pattern = "1{5}|2" + "x?" * 3000 + "y"
    scheduler = Scheduler(tiny, max_batch)
    requests = []
    for start in "2111":
        [token] = spelled(tiny, start)
        params = SamplingParams(logit_bias={token: 100})
        requests.append(scheduler.add("a", params, 9, regex=pattern))
    scheduler.run()
    hard, *easy = requests
    assert hard.finish_reason == "error"
    assert "too many expressions" in hard.grammar.error
    assert [(each.text, each.finish_reason) for each in easy] == 3 * [("11111", "stop")]


def nested(depth):
    schema = {}
    for _ in range(depth):
        schema = {"items": schema}
    return schema


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"json_schema": {"type": "array", "uniqueItems": True}}, "uniqueItems"),
        ({"json_schema": record(a={"not": DIGIT})}, 'json_schema.*"not"'),
        ({"json_schema": {"x-guidance": {"lenient": True}}}, "x-guidance"),
        ({"json_schema": {"type": "text"}}, "json_schema.*text"),
        ({"json_schema": DIGIT | {"minimum": 10}}, "json_schema.*minimum"),
        ({"json_schema": {"$ref": "#"}}, "json_schema.*no text matches"),
        ({"json_schema": "{"}, "json_schema is not valid JSON"),
        ({"json_schema": {"const": {1}}}, "json_schema is not valid JSON"),
        ({"json_schema": {"const": "\ud800"}}, "json_schema"),
        ({"json_schema": [DIGIT]}, "json_schema must be a dict"),
        ({"json_schema": {"enum": list(range(30_000))}}, "json_schema.*100,000"),
        ({"json_schema": nested(200)}, "json_schema"),
        ({"json_schema": nested(5000)}, "json_schema"),
        ({"json_schema": DIGIT, "regex": "a"}, "json_schema or regex, not both"),
        ({"regex": "(a"}, "(?s)regex.*unclosed group"),
        ({"regex": "a(?=b)"}, "(?s)regex.*look-around"),
        ({"regex": r"[^\s\S]"}, "regex.*no text matches"),
        ({"regex": "a" * 100_001}, "regex.*100,000"),
        ({"regex": re.compile("a")}, "regex must be a str"),
        ({"stop": ["a", ""]}, "stop holds an empty string"),
        ({"stop": [1]}, "stop must be"),
        ({"stop": ["a"] * 65}, "stop.*64"),
        ({"stop": "a" * 1001}, "stop.*1,000"),
        ({"params": SamplingParams(logit_bias={VOCABULARY: 1})}, "logit_bias holds"),
    ],
)
def test_bad_options_are_refused_at_once_by_name(tiny, options, words):
    scheduler = Scheduler(tiny)
    for call in (scheduler.add, tiny.stream, tiny.generate):
        with pytest.raises((TypeError, ValueError), match=words):
            call("a", **options)
    assert scheduler.is_idle


@pytest.mark.parametrize("logprobs", [-1, 21, 1.5, True])
def test_a_bad_count_of_logprobs_is_refused(tiny, logprobs):
    with pytest.raises((TypeError, ValueError), match="logprobs"):
        Scheduler(tiny).add("a", logprobs=logprobs)


def test_a_long_chain_of_refs_does_not_overflow_the_stack(tiny):
    links = {str(i): {"$ref": f"#/$defs/{i + 1}"} for i in range(2900)}
    schema = {"$ref": "#/$defs/0", "$defs": links | {"2900": {"type": "null"}}}
    assert tiny.generate(["a", "b"], json_schema=schema) == ["null", "null"]


def test_a_ref_to_a_url_or_a_file_is_refused_and_never_fetched(tiny, tmp_path):
    path = tmp_path / "digit.json"
    path.write_text(json.dumps(DIGIT))
    with socket.create_server(("127.0.0.1", 0)) as server:
        for ref in (
            f"http://127.0.0.1:{server.getsockname()[1]}/a.json",
            path.as_uri(),
        ):
            with pytest.raises(ValueError, match=r"json_schema.*does not fetch"):
                Scheduler(tiny).add("a", json_schema={"$ref": ref})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_200_hot_replies_over_20_schemas_are_valid(tiny):
    jsonschema = pytest.importorskip("jsonschema")
    scheduler = Scheduler(tiny, max_batch=64, cache_tokens=8192)
    schemas = SCHEMAS * 10
    params = SamplingParams(temperature=1.5)
    requests = [
        scheduler.add("a", replace(params, seed=seed), 100, json_schema=schema)
        for seed, schema in enumerate(schemas)
    ]
    scheduler.run()
    reasons = [request.finish_reason for request in requests]
    assert len(reasons) == 200
    assert reasons.count("stop") >= 190
    assert "error" not in reasons
    for request, schema in zip(requests, schemas, strict=True):
        if request.finish_reason == "stop":
            checker = jsonschema.Draft202012Validator(schema)
            checker.validate(json.loads(request.text))


@pytest.mark.gpu
def test_a_mixed_batch_overlaps_on_a_gpu(tiny):
    scheduler = Scheduler(tiny, 16, 128, 4)
    requests = [*add_mixed(scheduler), *add_mixed(scheduler, temperature=0)]
    scheduler.step(overlap=True)
    assert scheduler._overlap.in_flight
    scheduler.run()
    expected = [*each_alone(tiny), *each_alone(tiny, temperature=0)]
    assert [each[:3] for each in outcomes(requests)] == [each[:3] for each in expected]
    for request in requests:
        if request.logprobs:
            assert_own_logprobs(tiny, request)


@pytest.mark.gpu
def test_a_mixed_batch_is_drafted_on_a_gpu(tiny, make_model):
    expected = [each[:3] for each in each_alone(tiny, temperature=0)]
    for draft_model in (None, make_model(1)):
        scheduler = Scheduler(tiny, speculate=3, draft_model=draft_model)
        requests = add_mixed(scheduler, temperature=0)
        scheduler.run()
        assert [each[:3] for each in outcomes(requests)] == expected
        assert_own_logprobs(tiny, requests[1])


def test_generate_stream_and_chat(tiny):
    params = SamplingParams(seed=0)
    request = reply(tiny, params, json_schema=PERSON, logprobs=0)
    text = tiny.generate("the cat", params, 60, json_schema=json.dumps(PERSON))
    tokens = list(tiny.stream("the cat", params, 60, json_schema=PERSON))
    assert text == "".join(token.text for token in tokens) == request.text
    own = [np.exp(*each.values()) for each in request.logprobs]
    np.testing.assert_allclose([token.probability for token in tokens], own, rtol=1e-3)
    assert tiny.generate(["a", "b"], regex="é書!x", stop="!") == ["é書", "é書"]
    hello = [{"role": "user", "content": "Hi"}]
    assert tiny.chat(hello, regex="one two", stop=[" t"]) == "one"
    tokens = tiny.chat(hello, stream=True, regex="one two", stop="w")
    assert "".join(token.text for token in tokens) == "one t"
    assert copy.deepcopy(tiny).generate("a", regex="b") == "b"


def test_template_args_reach_the_template(tiny):
    source = "{{ messages[0].content }}{% if enable_thinking is false %}!{% endif %}"
    template = ChatTemplate(source, {})
    model = LanguageModel("a model", tiny.network, tiny.text.tokenizer, template)
    hello = [{"role": "user", "content": "Hi"}]
    args = {"enable_thinking": False}
    params = SamplingParams(seed=0)
    assert model.chat_prompt(hello) == "Hi"
    assert model.chat_prompt(hello, template_args=args) == "Hi!"
    expected = model.generate("Hi!", params, 8)
    assert model.chat(hello, params, 8, template_args=args) == expected
    for bad in ("a", {1: 2}, {"messages": []}):
        with pytest.raises((TypeError, ValueError), match="template_args"):
            model.chat(hello, template_args=bad)


def test_a_texts_tokens_have_its_bytes(tiny):
    text = "é書 the cat\n\0<|im_end|>"
    assert b"".join(map(tiny.text.token_bytes, tiny.encode(text))) == text.encode()
    assert tiny.text.token_bytes(VOCABULARY - 1) == b""
    pieces = Tokenizer(models.BPE({"<0xC3>": 0, "▁é": 1}, [], byte_fallback=True))
    other = Text("a model", tiny.shape, pieces, None)
    assert [other.token_bytes(0), other.token_bytes(1)] == [b"\xc3", " é".encode()]
