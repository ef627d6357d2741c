"""Right answers to `my_scheduler`, and its solution in a real scheduler.

The wrong answers are in mistakes/serving.py.
"""

import inspect
import re
import textwrap

import pytest

from minikernels.lm import LanguageModel, Scheduler
from minikernels.lm.batcher import Batcher
from minikernels.sampling import SamplingParams
from minikernels.workbook import exercises
from minikernels.workbook.exercises import edited

PROJECT = exercises.PROJECTS["my_scheduler"]
ONE_AT_A_TIME = """
def my_scheduler(batcher):
    request = batcher.requests[0]
    while len(request.pages) * batcher.page_size < len(request.tokens):
        request.pages.append(batcher.pool.allocate())
    behind = len(request.tokens) - 1 - request.computed
    return {request: min(behind, batcher.prefill_tokens)}
"""
# It takes pages only for the chunk in hand, and a pre-emption takes only the last.
PAGE_BY_PAGE = """
def my_scheduler(batcher):
    pool, size = batcher.pool, batcher.page_size
    budget, prefills = batcher.prefill_tokens, {}
    batch = batcher.requests[: batcher.max_batch]
    while batch:
        request = batch.pop(0)
        behind = len(request.tokens) - 1 - request.computed
        count = min(behind, budget)
        end = request.computed + count + (count == behind)
        short = mk.ceil_div(end, size) - len(request.pages)
        for victim in reversed(batch):
            while short > pool.free and victim.pages:
                pool.release(victim.pages.pop())
                victim.computed = min(victim.computed, len(victim.pages) * size)
        if short > pool.free:
            for each in request, *batch:
                while each.pages:
                    pool.release(each.pages.pop())
                each.computed = 0
            break
        request.pages += [pool.allocate() for _ in range(short)]
        prefills[request] = count
        budget -= count
    return prefills
"""
LISTINGS = "".join(
    textwrap.dedent(inspect.getsource(each))
    for each in (Batcher._make_room, Batcher._plan_prefills)
)
LISTINGS = f"""
from minikernels.lm import Request
{LISTINGS}
def my_scheduler(batcher):
    _make_room(batcher)
    return _plan_prefills(batcher)
"""
SHORTEST = "return len(request.tokens) - request.computed"
WHOLE_LENGTH = "ceil_div(request.prompt_length + request.max_new_tokens,"


def solution(*changes):
    return edited(PROJECT.solution, *changes)


RIGHT = {
    "one at a time": (ONE_AT_A_TIME, 1),
    "page by page": (PAGE_BY_PAGE, 1),
    "a static batch": (
        solution(
            "rows = batcher.max_batch - len(running)",
            "rows = 0 if running else batcher.max_batch",
        ),
        1,
    ),
    "whole lengths": (solution("ceil_div(len(request.tokens),", WHOLE_LENGTH), 1),
    "no prefix cache": (solution("batcher.cached_prefix(request)", "[]"), 1),
    "the chapter's listings": (LISTINGS, 2),
    "running requests first": (
        solution(SHORTEST, "return 1 if request.pages else 1 + len(request.tokens)"),
        2,
    ),
    "shortest prompt first": (solution(SHORTEST, "return request.prompt_length"), 3),
    "earlier aging": (solution("= 64", "= 48"), 3),
}


@pytest.mark.slow
@pytest.mark.parametrize(("source", "tier"), RIGHT.values(), ids=RIGHT)
def test_a_right_answer_gets_its_tier(source, tier):
    verdict = PROJECT.check(source)
    assert verdict.tier == tier, verdict.message
    assert ("requests in a step against" in verdict.message) == (tier == 1)
    assert ("With a short prompt" in verdict.message) == (tier == 2)


def test_a_verdict_names_the_step_and_the_request_on_a_small_trace():
    no_slot = solution("    make_room(batcher, running)\n\n", "    print('Hello')\n")
    message = PROJECT.check(no_slot).message
    assert re.match(r"In step \d+, the planner gave request 0 no slot", message)
    assert "request 1" not in message
    assert message.endswith("In that step it printed:\n  Hello")


@pytest.mark.parametrize("speculate", [0, 3])
def test_the_solution_serves_a_model(make_llama, speculate):
    model = LanguageModel.load(make_llama(num_hidden_layers=1), "float32")
    params = SamplingParams(seed=1, top_k=2, min_length=99)

    def served(planner):
        scheduler = Scheduler(
            model, 3, 36, 4, True, speculate, prefill_tokens=7, planner=planner
        )
        requests = [scheduler.add(range(n), params, 9) for n in (21, 9, 2, 13, 5)]
        scheduler.step()
        scheduler.cancel(requests.pop(1))
        order = []
        while not scheduler.is_idle:
            order += [requests.index(each) for each in scheduler.step()]
        assert scheduler.free_pages == 9
        return [request.token_ids for request in requests], order

    tokens, order = served(PROJECT.function(PROJECT.solution))
    our_tokens, our_order = served(None)
    assert tokens == our_tokens and order != our_order
