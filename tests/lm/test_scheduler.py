"""A request gets the tokens that it gets alone, whatever goes on around it."""

import gc
import sys
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from anycuda.memory import memory_usage
from minikernels import sampling
from minikernels.lm import LanguageModel, Scheduler
from minikernels.lm import scheduler as scheduler_module
from minikernels.lm.runner import Runner
from minikernels.sampling import SamplingParams

GREEDY = SamplingParams(temperature=0, min_length=99)
SEEDED = SamplingParams(seed=1, top_p=0.9, frequency_penalty=0.5, min_length=99)
STOPS_EARLY = SamplingParams(seed=2, end_ids=range(60), penalize_prompt=False)
LONG = tuple(range(10, 31))
pytestmark = pytest.mark.usefixtures("on_cpu")


@cache
def alone(model, prompt, params, count):
    """The definition: with no cache, the whole sequence goes through for each token."""
    ids = list(prompt)
    params = replace(params, end_ids=(*params.end_ids, 256))
    for step in range(count):
        logits = model.logits(ids)[-1:]
        ids.append(int(sampling.sample(logits, params, history=[ids], step=step)[0]))
        if ids[-1] in params.end_ids:
            break
    return ids[len(prompt) :]


def assert_as_alone(model, requests):
    for request in requests:
        prompt = tuple(request.tokens[: request.prompt_length])
        expected = alone(model, prompt, request.params, request.max_new_tokens)
        assert request.is_finished
        assert request.token_ids == expected


def assert_no_page_is_lost_or_held_twice(scheduler):
    batcher = scheduler.batcher
    pool = batcher.pool
    held = Counter(page for request in batcher.running for page in request.pages)
    assert held == pool.holders
    assert sorted([*held, *pool._empty, *pool._idle]) == list(range(pool.touched))
    assert scheduler.free_pages == pool.pages - len(held)
    assert not any(request.pages for request in batcher.waiting)
    for request in batcher.running:  # What it has still to write is its own.
        unwritten = request.pages[request.computed // batcher.page_size :]
        assert all(held[page] == 1 and not pool.is_cached(page) for page in unwritten)


@pytest.fixture
def counted(monkeypatch):
    """The number of tokens in each forward pass."""
    counts = []
    logits = Runner.logits

    def counting(self, decodes, prefills, **more):
        counts.append(sum(len(chunk.ids) for chunk in (*decodes, *prefills)))
        return logits(self, decodes, prefills, **more)

    monkeypatch.setattr(Runner, "logits", counting)
    return counts


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("speculate", [0, 2])
def test_adding_cancelling_and_stepping_at_random(
    request, cpu_llama, speculate, padded
):
    if padded:
        request.getfixturevalue("as_on_a_gpu")
    prompts = st.sampled_from([(5,), (7, 7, 7, 7), LONG[:8], LONG[:9], LONG, LONG[4:]])

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.scheduler = Scheduler(
                cpu_llama, 3, 36, 4, True, speculate, prefill_tokens=7
            )
            self.requests = []

        @rule(
            prompt=prompts,
            params=st.sampled_from([GREEDY, SEEDED, STOPS_EARLY]),
            count=st.sampled_from([1, 9]),
        )
        def add(self, prompt, params, count):
            self.requests.append(self.scheduler.add(prompt, params, count))

        @precondition(lambda self: self.requests)
        @rule(place=st.integers(0, 99))
        def cancel(self, place):
            self.scheduler.cancel(self.requests.pop(place % len(self.requests)))

        @rule(count=st.integers(1, 4))
        def step(self, count):
            for _ in range(count):
                self.scheduler.step()
                self.pages()

        @invariant()
        def pages(self):
            assert_no_page_is_lost_or_held_twice(self.scheduler)

        def teardown(self):
            self.scheduler.run()
            assert self.scheduler.free_pages == 9
            assert_as_alone(cpu_llama, self.requests)

    quick = settings(max_examples=6, stateful_step_count=25)
    run_state_machine_as_test(Machine, settings=quick)


@pytest.mark.parametrize("padded", [False, True])
def test_a_full_cache_pre_empts_the_newest_and_all_finish(request, cpu_llama, padded):
    if padded:
        request.getfixturevalue("as_on_a_gpu")
    scheduler = Scheduler(cpu_llama, cache_tokens=24, page_size=4)
    kinds = [SEEDED, GREEDY, STOPS_EARLY, SEEDED]
    requests = [scheduler.add([i, 8, 9], each, 12) for i, each in enumerate(kinds)]
    while not scheduler.batcher.preemptions:
        newest = scheduler.batcher.running[-1:]
        scheduler.step()
    assert list(scheduler.batcher.waiting)[-1:] == newest
    scheduler.run()
    assert scheduler.batcher.preemptions > 1
    assert_as_alone(cpu_llama, requests)


def test_a_cached_prefix_is_not_worked_out_again(cpu_llama, counted):
    scheduler = Scheduler(cpu_llama, page_size=4)
    requests = []
    # The same, all cached; then with a new end; then the same page after another start.
    for prompt in (LONG[:12], LONG[:12], (*LONG[:12], 1, 2), (1, *LONG[1:12])):
        requests.append(scheduler.add(prompt, SEEDED, 1))
        scheduler.run()
    assert counted == [12, 4, 2, 12]
    assert_as_alone(cpu_llama, requests)


def test_two_requests_share_a_prefix_and_then_both_write(cpu_llama):
    scheduler = Scheduler(cpu_llama, page_size=4)
    first = scheduler.add(LONG[:10], GREEDY, 9)
    scheduler.step()
    second = scheduler.add(LONG[:10], SEEDED, 9)
    scheduler.step()
    assert first.pages[:2] == second.pages[:2]
    assert first.pages[2] != second.pages[2]
    scheduler.run()
    assert_as_alone(cpu_llama, [first, second])


def test_an_override_s_keys_stay_out_of_the_prefix_cache(cpu_llama):
    scheduler = Scheduler(cpu_llama, page_size=4)
    scheduler.add(LONG, GREEDY, 9)
    with cpu_llama.using(rope=lambda x, *_: -x[..., ::-1]):
        scheduler.step()
    scheduler.run()
    request = scheduler.add(LONG, SEEDED, 9)
    scheduler.run()
    assert_as_alone(cpu_llama, [request])


def test_a_long_prompt_does_not_hold_up_the_others(cpu_llama, counted):
    scheduler = Scheduler(cpu_llama, prefill_tokens=8)
    short, long = scheduler.add([5], GREEDY, 9), scheduler.add(LONG, GREEDY, 9)
    assert [scheduler.step() for _ in range(3)] == [[short], [short], [short, long]]
    assert counted == [9, 9, 6]


def test_many_short_prompts_share_a_step(cpu_llama, counted):
    cpu_llama.generate(["abc"] * 50, GREEDY, 1)
    assert counted == [150]


def test_an_interruption_before_a_request_is_marked_as_finished(cpu_llama):
    scheduler = Scheduler(cpu_llama)
    request = scheduler.add([5], GREEDY, 1)
    request.tokens.append(7)
    scheduler.batcher.restart()
    assert (request.finish_reason, scheduler.batcher.is_idle) == ("length", True)


@pytest.mark.parametrize("steps", [0, 1, 4])
def test_cancelled_while_waiting_in_prefill_or_decoding(cpu_llama, steps):
    scheduler = Scheduler(cpu_llama, cache_tokens=64, prefill_tokens=8)
    other, request = scheduler.add([5], SEEDED, 9), scheduler.add(LONG, GREEDY, 9)
    for _ in range(steps):
        scheduler.step()
    scheduler.cancel(request)
    scheduler.cancel(request)
    assert (request.finish_reason, request.generated) == (
        "cancelled",
        max(0, steps - 2),
    )
    assert scheduler.free_pages == 4 - len(other.pages)
    scheduler.run()
    assert_as_alone(cpu_llama, [other])


@contextmanager
def interrupted_at(place):
    """Raises KeyboardInterrupt at that line of the bookkeeping, counting from here."""
    files = ("batcher.py", "pages.py", "overlap.py", "request.py")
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


@pytest.mark.parametrize("padded", [False, True])
def test_an_interruption_anywhere_loses_nothing(request, cpu_llama, padded):
    if padded:
        request.getfixturevalue("as_on_a_gpu")
    for place in range(1, 1100, 43):
        scheduler = Scheduler(cpu_llama, cache_tokens=16, page_size=4)
        requests = [scheduler.add([i, 8, 9], SEEDED, 6) for i in range(3)]
        with pytest.raises(KeyboardInterrupt), interrupted_at(place):
            scheduler.run()
        assert_no_page_is_lost_or_held_twice(scheduler)
        scheduler.run()
        assert_as_alone(cpu_llama, requests)


def test_a_request_that_ends_in_an_interrupted_step_comes_with_the_next(cpu_llama):
    missed = 0
    for place in range(1, 400, 3):
        scheduler = Scheduler(cpu_llama, cache_tokens=16, page_size=4)
        requests = [scheduler.add([i], GREEDY, 1) for i in range(3)]
        returned = []
        with suppress(KeyboardInterrupt), interrupted_at(place):
            returned += scheduler.step()
        missed += not returned and requests[0].is_finished
        while not scheduler.is_idle:
            returned += scheduler.step()
        assert returned == requests
        assert scheduler.step() == []
    assert missed


@pytest.mark.usefixtures("as_on_a_gpu")
def test_a_request_that_ends_in_an_interrupted_run_comes_with_the_next_step(
    cpu_llama, monkeypatch
):
    scheduler = Scheduler(cpu_llama)
    short, long = scheduler.add([5], GREEDY, 1), scheduler.add([6], GREEDY, 9)
    load_draw = Runner.load_draw

    def interrupted(*arguments):
        if short.is_finished:
            raise KeyboardInterrupt
        return load_draw(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Runner, "load_draw", interrupted)
        scheduler.run()
    assert scheduler.step() == [short, long]
    assert scheduler.step() == [long]


@pytest.fixture(params=["plain", "overlapped", "drafted"])
def shared(request, cpu_llama):
    """A scheduler that is short of pages, for threads that switch often."""
    if request.param == "overlapped":
        request.getfixturevalue("as_on_a_gpu")
    speculate = 2 if request.param == "drafted" else 0
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield Scheduler(cpu_llama, 3, 36, 4, True, speculate, prefill_tokens=7)
    sys.setswitchinterval(before)


def test_threads_add_step_run_and_cancel_at_random(cpu_llama, shared):
    def client(seed):
        rng = np.random.default_rng(seed)
        kept = []
        for _ in range(6):
            params = [GREEDY, SEEDED, STOPS_EARLY][rng.integers(3)]
            prompt = LONG[: rng.choice([1, 8, 21])]
            request = shared.add(prompt, params, 9)
            text = ""
            for _ in range(rng.integers(4)):
                shared.step()
                text += request.take_text()
            if rng.integers(3) == 0:
                shared.cancel(request)
            else:
                shared.run()
            assert request.is_finished
            assert text + request.take_text() == request.text
            kept.append((prompt, request))
        return kept

    with ThreadPoolExecutor(6) as pool:
        served = [each for kept in pool.map(client, range(6)) for each in kept]
    for prompt, request in served:
        expected = alone(cpu_llama, prompt, request.params, 9)
        if request.finish_reason == "cancelled":
            expected = expected[: request.generated]
        assert request.token_ids == expected
    assert shared.is_idle
    assert shared.free_pages == 9
    assert_no_page_is_lost_or_held_twice(shared)


@pytest.mark.parametrize("step", [1, 3, 5])
def test_another_thread_adds_cancels_and_reads_while_the_model_runs(
    cpu_llama, shared, monkeypatch, step
):
    first = shared.add(LONG[:9], GREEDY, 9)
    doomed = shared.add([5], SEEDED, 9)
    seen = {}
    logits = Runner.logits

    def meanwhile():
        shared.cancel(doomed)
        seen["ids"] = doomed.token_ids
        seen["text"] = first.take_text()
        seen["late"] = shared.add([7, 7], SEEDED, 9)

    def waits_for_the_other_thread(self, decodes, prefills, **more):
        if shared.steps == step:
            pool.submit(meanwhile).result(timeout=60)
        return logits(self, decodes, prefills, **more)

    with ThreadPoolExecutor(1) as pool, monkeypatch.context() as patch:
        patch.setattr(Runner, "logits", waits_for_the_other_thread)
        shared.run()
    assert_as_alone(cpu_llama, [first, seen["late"]])
    assert seen["text"] + first.take_text() == first.text
    assert doomed.token_ids == seen["ids"]
    assert doomed.generated == len(seen["ids"])
    assert shared.free_pages == 9


def test_threads_that_take_one_request_s_text_get_each_character_once(shared):
    request = shared.add([5], SEEDED, 30)

    def read(_):
        text = ""
        while not shared.is_idle:
            text += request.take_text()
        assert request.is_finished
        return text + request.take_text()

    with ThreadPoolExecutor(3) as pool:
        texts = pool.map(read, range(3))
        shared.run()
    assert Counter("".join(texts)) == Counter(request.text)


@pytest.mark.parametrize("padded", [False, True])
def test_a_request_whose_logits_turn_nan_ends_alone(request, make_llama, padded):
    if padded:
        request.getfixturevalue("as_on_a_gpu")
    model = LanguageModel.load(make_llama(num_hidden_layers=1))
    model.network.token_table[200] = np.nan
    scheduler = Scheduler(model, cache_tokens=32, page_size=4)
    bad = scheduler.add([200, *LONG[:8]], GREEDY, 5)
    others = [scheduler.add(LONG[:size], GREEDY, 9) for size in (3, 9)]
    scheduler.run()
    assert (bad.finish_reason, bad.token_ids) == ("error", [])
    assert scheduler.free_pages == 8
    assert_as_alone(model, others)


@pytest.mark.usefixtures("as_on_a_gpu")
def test_a_row_keeps_nothing_of_its_last_request(cpu_llama):
    scheduler = Scheduler(cpu_llama, max_batch=1)
    kinds = [SEEDED, GREEDY, STOPS_EARLY, replace(SEEDED, seed=9), GREEDY]
    requests = [scheduler.add(LONG[: 9 - i], each, 6) for i, each in enumerate(kinds)]
    scheduler.run()
    assert_as_alone(cpu_llama, requests)


def test_text_is_streamed(cpu_llama):
    scheduler = Scheduler(cpu_llama)
    request = scheduler.add("Hi", SEEDED, 30)
    pieces = []
    while not scheduler.is_idle:
        pieces += [each.take_text() for each in scheduler.step()]
    assert "".join(pieces) == request.text == cpu_llama.generate("Hi", SEEDED, 30)


def test_what_is_refused_leaves_the_others_alone(cpu_llama, monkeypatch):
    scheduler = Scheduler(cpu_llama, cache_tokens=40)
    request = scheduler.add(LONG, GREEDY, 11)
    for args, words in [
        ((LONG, GREEDY, 12), "whole KV cache holds 32"),
        (([999],), "holds 999"),
        ((b"Hi",), "whole numbers"),
        (("Hi", {}), "params must"),
        (("Hi", SamplingParams(end_ids=[999])), "end_ids holds 999"),
        (("Hi", GREEDY, -1), "max_new_tokens"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            scheduler.add(*args)
    assert scheduler.add("Hi", GREEDY, 0).is_finished
    with pytest.raises(ValueError, match="another scheduler"):
        Scheduler(cpu_llama).cancel(request)
    monkeypatch.setattr(scheduler_module, "MAX_WAITING", 1)
    with pytest.raises(ValueError, match="queue is full"):
        scheduler.add("Hi", GREEDY, 1)
    scheduler.run()
    assert_as_alone(cpu_llama, [request])


@pytest.mark.parametrize(
    "options",
    [{"max_batch": 0}, {"cache_tokens": 15}, {"page_size": 0.5}, {"speculate": -1}],
)
def test_bad_settings(cpu_llama, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        Scheduler(cpu_llama, **options)


def test_a_step_does_no_more_work_behind_a_long_queue(cpu_llama):
    def calls_in_a_step(queued):
        scheduler = Scheduler(cpu_llama, max_batch=2)
        for _ in range(queued):
            scheduler.add([5], GREEDY, 9)
        scheduler.step()
        gc.collect()  # Or the finalisers of earlier tests' garbage might be counted.
        lines = []

        def trace(frame, *_):
            lines.append(None)
            return trace if "lm" in frame.f_code.co_filename else None

        before = sys.gettrace()
        sys.settrace(trace)
        scheduler.step()
        sys.settrace(before)
        return len(lines)

    assert calls_in_a_step(2000) <= 1.05 * calls_in_a_step(3)


@pytest.mark.slow
def test_ten_thousand_requests_leave_memory_where_a_thousand_did(cpu_llama, rng):
    scheduler = Scheduler(cpu_llama, 8, cache_tokens=256, page_size=4)
    used = []
    tracemalloc.start()
    for _ in range(10):
        for prompt in rng.integers(0, 256, (1000, 5)):
            scheduler.add(prompt, SEEDED, 1)
        scheduler.run()
        gc.collect()
        used.append(tracemalloc.get_traced_memory()[0] + memory_usage().used)
    tracemalloc.stop()
    assert used[-1] < used[0] + 100_000
