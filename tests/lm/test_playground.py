import re
import sys
import threading
from functools import partial

import numpy as np
import pytest

from minikernels.lm import Scheduler, Token, generation
from minikernels.sampling import SamplingParams
from minikernels.workbook.playground import Coloured, Playground


def written(playground):
    playground.write.click()
    playground.wait()
    assert (playground.write.disabled, playground.stop.disabled) == (False, True)
    return playground.screen.value


@pytest.mark.parametrize("end", ["min", "max"])
def test_it_writes_what_the_model_does_with_the_sliders_at_an_end(model, end):
    playground = Playground(model, "Hi", max_new_tokens=6)
    settings = {
        name: getattr(control, end, end == "max")
        for name, control in playground.controls.items()
        if name != "max_new_tokens"
    }
    for name, value in settings.items():
        playground.controls[name].value = value
    playground.prompt.value = "Bye"
    expected = Coloured("Bye", model.stream("Bye", SamplingParams(**settings), 6))
    assert written(playground) == expected.html(tips=True)
    ending = f"Finished at token {len(expected.tokens)}:"
    assert playground.status.value.startswith(ending)


def test_the_status_shows_how_much_of_a_slow_prompt_is_read(model, monkeypatch, capsys):
    playground = Playground(model, "Hi", max_new_tokens=1)
    at_once = partial(generation.progress, delay=0, mininterval=0)
    monkeypatch.setattr(generation, "progress", at_once)
    said = []
    playground.status.observe(lambda change: said.append(change.new), "value")
    written(playground)
    assert any(text.startswith("Reading the prompt: 100%") for text in said)
    assert said[-1].startswith("Finished")
    assert not capsys.readouterr().err


def test_stop_ends_the_text_and_write_starts_again(model):
    calls, reached, clicked = [], threading.Event(), threading.Event()

    def pause(*_):
        calls.append(None)
        if len(calls) == 4:
            reached.set()
            assert clicked.wait(60)

    playground = Playground(
        model, "Hi", processor=pause, max_new_tokens=1, min_length=9
    )
    playground.controls["max_new_tokens"].value = 9
    playground.write.click()
    assert reached.wait(60)
    assert playground.status.value.startswith("Writing token")
    playground.stop.click()
    assert playground.stop.description == "Stopping…"
    clicked.set()
    playground.wait()
    playground.stop.click()  # Too late: it must not stay pressed.
    assert playground.stop.description == "Stop"
    assert playground.status.value == "Stopped at token 3."
    assert written(playground).count("title=") == 9


def test_an_error_is_shown_and_loses_nothing(model):
    playground = Playground(model, "Hi", max_new_tokens=2)
    before, playground.prompt.value = playground.screen.value, "x" * 700
    assert written(playground) == before
    assert "shorten the prompt" in playground.status.value
    with pytest.raises(TypeError, match="'heat'"):
        Playground(model, "Hi", heat=1)
    with pytest.raises(TypeError, match=r"^model must"):
        Playground("distilgpt2", "Hi")
    with pytest.raises(TypeError, match=r"^prompt must"):
        Playground(model, ["Hi"])


def test_text_stays_text():
    html = Coloured(
        "<script>$x$", [Token(1, '"><img src=x>', 0.7), Token(2, "a\nb", 0.0)]
    ).html()
    assert "<script" not in html
    assert "<img" not in html
    assert "$x$" not in html
    assert "a↵\nb" in html


def test_tabs_and_joined_emoji_are_shown_as_they_are():
    text = "\t👩\u200d💻\u00a0"
    html = Coloured(text, [Token(1, text + "\0\u202e", 0.7)]).html()
    assert html.count(text) == 2
    assert r"\x00\u202e" in html


def test_it_says_when_the_model_ends_the_text(llama):
    end = llama.text.shape.end_ids[0]
    with llama.using(sample=lambda *_: np.array([end])):
        playground = Playground(llama, "Hi", max_new_tokens=3)
    ending = "Finished at token 1: the model chose its end token."
    assert playground.status.value == ending
    written(playground)
    assert playground.status.value == ending


def test_on_colab_the_click_itself_writes(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.colab", object())
    playground, writers = Playground(model, "Hi", max_new_tokens=3, min_length=3), set()
    playground.screen.observe(
        lambda _: writers.add(threading.current_thread()), "value"
    )
    playground.prompt.value = "Bye"
    playground.write.click()
    assert (playground.status.value, playground.write.disabled) == (
        "Finished at token 3: that is the limit.",
        False,
    )
    assert writers == {threading.current_thread()}


def user(text):
    return {"role": "user", "content": text}


def answered(model, messages, limit=5):
    reply = model.chat(messages, SamplingParams(temperature=0), limit)
    return [*messages, {"role": "assistant", "content": reply}]


def sent(chat, text):
    chat.prompt.value = text
    return written(chat)


@pytest.fixture
def asked(llama, monkeypatch):
    """The messages of each call of `chat` that a playground makes."""
    calls, chat = [], llama.chat

    def recording(messages, *args, **options):
        if options.get("stream"):
            calls.append(messages)
        return chat(messages, *args, **options)

    monkeypatch.setattr(llama, "chat", recording)
    return calls


SYSTEM = {"role": "system", "content": "Be brief"}


def test_a_chat_keeps_every_turn_until_a_new_one_begins(llama, asked):
    messages = [SYSTEM, user("Hi")]
    chat = Playground(llama, messages, max_new_tokens=5)
    assert (chat.write.description, chat.prompt.value) == ("Send", "")
    sent(chat, "And?")
    screen = sent(chat, "<b>Why?")
    second = [*answered(llama, messages), user("And?")]
    assert asked == [messages, second, [*answered(llama, second), user("<b>Why?")]]
    assert re.search("Be brief.*Hi.*And.*&lt;b&gt;Why", screen, re.S)
    assert (screen.count("title="), chat.prompt.value, len(messages)) == (15, "", 2)

    chat.new_chat.click()
    chat.retry.click()
    assert "And?" not in chat.screen.value
    sent(chat, "Hello")
    assert asked[3:] == [[SYSTEM, user("Hello")]]
    with pytest.raises(ValueError, match="from the user"):
        Playground(llama, second[:-1])


def test_retry_replaces_the_last_reply_with_the_new_settings(llama, asked):
    chat = Playground(llama, [user("Hi")], max_new_tokens=5)
    chat.prompt.value = "Half a thought"
    chat.controls["max_new_tokens"].value = 2
    chat.retry.click()
    chat.wait()
    assert chat.screen.value.count("title=") == 2
    written(chat)
    assert asked[-1] == [*answered(llama, [user("Hi")], 2), user("Half a thought")]


@pytest.mark.parametrize("nothing", ["", " \n"])
def test_an_empty_message_is_not_sent(llama, asked, nothing):
    chat = Playground(llama, [user("Hi")], max_new_tokens=2)
    assert sent(chat, nothing).count("title=") == 2
    assert (len(asked), chat.status.value) == (1, "Type a message first.")


def test_a_chat_goes_on_when_the_context_is_full(llama, asked):
    chat = Playground(llama, [SYSTEM, user("Hi")], max_new_tokens=3, min_length=3)
    third = llama.shape.context // 3
    assert "no longer sees" not in sent(chat, "a" * third) + sent(chat, "b" * third)
    screen = sent(chat, "c" * third)
    assert re.search("Hi.*aaa.*no longer sees.*bbb.*ccc", screen, re.S)
    assert [each["content"][:2] for each in (*asked[-1][:2], asked[-1][-1])] == [
        "Be",
        "bb",
        "cc",
    ]

    # A message that can never fit goes back to the box, and nothing more is forgotten.
    assert sent(chat, "d" * 4 * third) == screen
    assert chat.prompt.value == "d" * 4 * third
    assert "too long" in chat.status.value

    around = len(llama.encode(llama.chat_prompt([SYSTEM, user("")])))
    sent(chat, "e" * (llama.shape.context - around - 2))
    assert chat.status.value == "Finished at token 2: the context is full."


def test_stop_is_heard_between_the_steps_of_a_long_prompt(llama, monkeypatch):
    chat = Playground(llama, [user("Hi")], max_new_tokens=2)
    before, steps, step = chat.screen.value, [], Scheduler.step

    def step_and_click(self, **options):
        steps.append(None)
        chat.prompt.value = "More"
        chat.stop.click()
        return step(self, **options)

    monkeypatch.setattr(generation, "prefill_tokens", lambda network: 8)
    monkeypatch.setattr(Scheduler, "step", step_and_click)
    assert sent(chat, "x" * 99) == before
    assert (len(steps), chat.status.value) == (1, "Stopped before the first token.")
    assert chat.prompt.value == "x" * 99 + "\nMore"


def test_stop_is_heard_inside_a_step_of_overrides(llama):
    calls = []

    def add(residual, x):
        if calls:
            calls.append(None)
            chat.stop.click()
        return residual + x

    with llama.using(add=add):
        chat = Playground(llama, [user("Hi")], max_new_tokens=2)
    first = chat.screen.value
    calls.append(None)
    assert (sent(chat, "And?"), len(calls)) == (first, 2)
    calls.clear()
    assert written(chat).count("title=") == 4


def test_a_new_playground_stops_the_old_one(llama):
    reached, made = threading.Event(), threading.Event()

    def pause(*_):
        if threading.current_thread() is not threading.main_thread():
            reached.set()
            assert made.wait(60)

    old = Playground(llama, "Hi", processor=pause, max_new_tokens=9, min_length=9)
    old.write.click()
    assert reached.wait(60)
    Playground(llama, "Hi", max_new_tokens=1)
    made.set()
    old.wait()
    assert old.status.value.startswith("Stopped")
    assert written(old).count("title=") == 9


def test_it_keeps_the_overrides_that_it_was_made_with(llama):
    with llama.using(sample=lambda *_: np.array([64])):
        playground = Playground(llama, "Hi", max_new_tokens=3)
    assert written(playground).count("token 64:") == 3
