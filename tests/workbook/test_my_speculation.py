"""Answers to `my_speculation`, and its solution in a real scheduler."""

from pathlib import Path

import numpy as np
import pytest

import minikernels as mk
from minikernels import lm, sampling
from minikernels.lm import LanguageModel, Scheduler
from minikernels.sampling import SamplingParams
from minikernels.workbook import exercises
from minikernels.workbook.exercises import edited

PROJECT = exercises.PROJECTS["my_speculation"]
ANSWER = '''
VERIFY = mk.Kernel(r"""
{cuda}
""", "verify")

def my_speculation(p, q, drafted, starts, uniforms):
    tokens = mk.asarray([-1] * len(p), np.int32)
    args = (p, q, drafted, starts, uniforms, tokens, p.shape[1])
    VERIFY(len(starts) - 1, {threads}, args)
    return tokens
'''
HEAD = """
__global__ void verify(const float* p, const float* q, const int* drafted,
                       const int* starts, const float* uniforms, int* tokens,
                       int vocab) {
  int first = starts[blockIdx.x], last = starts[blockIdx.x + 1] - 1;
"""
WALK = """
__device__ int draw(const float* p, const float* q, float u, int vocab, int token) {
  float total = 0;
  for (int i = 0; i < vocab; i++) total += fmaxf(p[i] - q[i], 0);
  float left = u * total;
  for (int i = 0; i < vocab && left >= 0; i++) {
    float weight = fmaxf(p[i] - q[i], 0);
    if (weight > 0) token = i;
    left -= weight;
  }
  return token;
}
"""
ROWS = """
  for (int row = first; row <= last; row++) {
    const float *pr = p + (size_t)row * vocab, *qr = q + (size_t)row * vocab;
    int x = drafted[row];
    float u = uniforms[2 * row];
    bool accepts = x >= 0 && u * qr[x] < pr[x];
    int token = accepts ? x : draw(pr, qr, uniforms[2 * row + 1], vocab, x);
    if (threadIdx.x == 0) tokens[row] = token;
    if (token != x) return;
  }
}
"""
# Each token waits for a time that its weight sets, and the first to finish is drawn.
RACE = """
#include "reduce.cuh"
__device__ int draw(const float* p, const float* q, float u, int vocab, int token) {
  float best = 0;
  for (int i = threadIdx.x; i < vocab; i += 32) {
    unsigned bits = __float_as_uint(u) + 0x9e3779b9u * (i + 1);
    for (int mix = 0; mix < 3; mix++) bits = (bits ^ bits >> 15) * 0x85ebca6bu;
    float speed = (p[i] - q[i]) / -logf(((bits >> 9) + 0.5f) / (1 << 23));
    if (speed > best) best = speed, token = i;
  }
  return warp_max(best == warp_max(best) ? token : -1);
}
"""
A_THREAD = ANSWER.format(cuda=WALK + HEAD + ROWS, threads=1)
FROM_P = A_THREAD.replace("p[i] - q[i]", "p[i]")
SECOND = "uniforms[2 * row + 1], vocab"


def slip(*changes):
    return edited(A_THREAD, *changes)


def with_the_chapters_kernel(calls):
    """An answer in which chapter 17's kernel is a function, that does one row."""
    scan = Path(sampling.__file__).with_name("scan.cuh").read_text()
    kernel = Path(lm.__file__).with_name("rejection.cu").read_text()
    cuda = edited(
        scan + kernel,
        *("#pragma once", "using u64 = unsigned long long;"),
        *('#include "tokens.cuh"', "", '#include "../sampling/scan.cuh"', ""),
        *("__global__", "__device__", "size_t row = blockIdx.x;", ""),
        *("int vocab_size)", "int vocab_size, size_t row)"),
    )
    return ANSWER.format(cuda=cuda + HEAD + calls + "}", threads=256)


ONE_ROW = "rejection_sample(p, q, drafted, uniforms, tokens, vocab, row);"
EVERY_ROW = f"""
  for (int row = first; row <= last; row++) {ONE_ROW}
  __syncthreads();
  for (int row = first; row < last && threadIdx.x == 0; row++) {{
    if (tokens[row] != drafted[row]) tokens[row + 1] = -1;
  }}
"""
UP_TO_A_REJECTION = f"""
  for (int row = first; row <= last; row++) {{
    {ONE_ROW}
    __syncthreads();
    if (tokens[row] != drafted[row]) return;
  }}
"""
RIGHT = {
    "one number for both, rescaled": (
        slip(
            SECOND,
            "x < 0 ? u : (u * qr[x] - pr[x]) / (qr[x] - pr[x]), vocab",
        ),
        "the budget is",
        1,
    ),
    "draw and compare": (
        edited(FROM_P, "x >= 0 && u * qr[x] < pr[x]", "false"),
        "65% is possible",
        1,
    ),
    "the chapter's kernel on every row": (
        with_the_chapters_kernel(EVERY_ROW),
        "the budget is",
        1,
    ),
    "the chapter's kernel, up to a rejection": (
        with_the_chapters_kernel(UP_TO_A_REJECTION),
        "at most 1.5 times",
        2,
    ),
    "a race, by the last row's number": (
        edited(
            ANSWER.format(cuda=RACE + HEAD + ROWS, threads=32),
            SECOND,
            "uniforms[2 * last], vocab",
        ),
        "at most 1.5 times",
        2,
    ),
}
WRONG = {
    "a draw from p": (FROM_P, "do not follow p"),
    "a draw from p, and no more": (
        edited(FROM_P, "token != x", "!accepts"),
        "rejected token again",
    ),
    "no bonus": (slip("row <= last", "row < last || row == first"), "bonus token"),
    "on past a rejection": (slip("if (token != x) return;", ""), "after a rejection"),
    "one number for both": (slip(SECOND, "u, vocab"), "do not follow p"),
    "one number for all rows": (slip("[2 * row];", "[2 * first];"), "do not follow p"),
    "another request's number": (slip("[2 * row];", "[row];"), "its own rows"),
    "no scaling": (slip("u * total", "u"), "do not follow p"),
    "no q in the test": (
        slip("u * qr[x] < pr[x]", "(u < pr[x] || qr[x] <= pr[x])"),
        "do not follow p",
    ),
    "a test with <=": (slip("qr[x] < pr[x]", "qr[x] <= pr[x]"), "uniforms are 0"),
    "unlikely tokens left out": (
        A_THREAD.replace("fmaxf(p[i] - q[i], 0)", "FLOOR(p[i] - q[i])").replace(
            "__device__", "#define FLOOR(x) (x > 1e-5f ? x : 0)\n__device__"
        ),
        "the rest",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("source", "words", "tier"), RIGHT.values(), ids=RIGHT)
def test_a_right_answer_is_told_what_the_next_tier_needs(source, words, tier):
    verdict = PROJECT.check(source)
    assert verdict.tier == tier and words in verdict.message, verdict.message


@pytest.mark.slow
@pytest.mark.parametrize(("source", "words"), WRONG.values(), ids=WRONG)
def test_a_classic_mistake_fails_and_is_named(source, words):
    verdict = PROJECT.check(source)
    assert verdict.tier == 0 and words in verdict.message, verdict.message


@pytest.mark.parametrize("drafter", ["looking back", "a model"])
def test_the_solution_verifies_a_models_drafts(make_llama, drafter):
    model = LanguageModel.load(make_llama(num_hidden_layers=1), "float32")
    greedy = SamplingParams(temperature=0, min_length=99)
    prompts = [[3, 4, 5, 3, 4], [7] * 9]

    def served(**options):
        scheduler = Scheduler(model, cache_tokens=128, **options)
        requests = [scheduler.add(prompt, greedy, 12) for prompt in prompts]
        scheduler.run()
        return [request.token_ids for request in requests], scheduler.steps

    options = {"speculate": 3, "draft_model": model if drafter == "a model" else None}
    tokens, steps = served(verifier=PROJECT.function(PROJECT.solution), **options)
    assert (tokens, steps) == (served()[0], served(**options)[1])


@pytest.mark.gpu
def test_the_solution_follows_p_on_a_gpu_at_a_real_vocabulary(rng):
    requests, vocab = 1000, 49_152
    p, q = np.zeros((2, 2, vocab), np.float32)
    p[:] = np.linspace(0, 2 / vocab, vocab)
    q[0] = p[0, ::-1]
    drafted = np.full((requests, 2), -1, np.int32)
    drafted[:, 0] = rng.choice(vocab, requests, p=q[0] / q[0].sum(dtype=float))
    starts = np.arange(0, 2 * requests + 1, 2, dtype=np.int32)
    rows = [np.tile(each, (requests, 1)) for each in (p, q)]
    args = *rows, drafted.ravel(), starts, rng.random((2 * requests, 2), np.float32)
    verify = PROJECT.function(PROJECT.solution)
    tokens = mk.asnumpy(verify(*map(mk.asarray, args))).reshape(requests, 2)
    is_accepted = tokens[:, 0] == drafted[:, 0]
    assert is_accepted.mean() == pytest.approx(0.5, abs=0.05)
    assert ((tokens[:, 1] >= 0) == is_accepted).all()
    quarters = np.bincount(tokens[tokens >= 0] * 4 // vocab) / (tokens >= 0).sum()
    np.testing.assert_allclose(quarters, [1 / 16, 3 / 16, 5 / 16, 7 / 16], atol=0.04)
