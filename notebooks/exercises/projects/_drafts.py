"""Drafts for a verifier to check, and tests of the distribution of its tokens.

A verifier may use its random numbers in any way, so no one result is the right one.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from anycuda.cpu.backend import interleaved
from minikernels import asnumpy, use
from minikernels.lm.verifier import problem_with
from minikernels.runtime import Array
from minikernels.workbook.exercises import Case
from minikernels.workbook.judging.case import Function
from minikernels.workbook.judging.explaining import Wrong, described
from minikernels.workbook.judging.judge import Judge
from minikernels.workbook.judging.witness import check_witnessed

# A right answer fails one count with a chance below 2 * exp(-15), or 6 in ten million.
_MOST_SURPRISE = 15


@dataclass(frozen=True)
class DraftCase(Case):
    """A call whose result may be any that the drafts allow. `result` has its shape."""

    def _check_values(self, result: Array, args: Mapping[str, Any]) -> None:
        tokens = asnumpy(result)
        p, drafted, starts = (self.args[name] for name in ("p", "drafted", "starts"))
        problem = problem_with(
            tokens.tolist(), p > 0, drafted.tolist(), starts.tolist()
        )
        if not problem:
            return
        if "the row before kept" in problem:
            problem += (
                ". If that row was a rejection, it has drawn the rejected token again,"
                " which a draw from the residual never does"
            )
        raise Wrong(f"{problem}.\nThe result is {described(tokens)}.")


def draft_case(
    rng: np.random.Generator,
    p: np.ndarray,
    q: np.ndarray,
    lengths: Sequence[int],
    uniform: float | None = None,
    if_wrong: str = "",
) -> DraftCase:
    """Draws drafts of these lengths from `q`. `uniform` stands for every random one."""
    starts = np.cumsum([0, *(length + 1 for length in lengths)], dtype=np.int32)
    p, q = p.astype(np.float32), q.astype(np.float32)
    sums = q.cumsum(axis=1, dtype=np.float64)
    points = rng.random((len(q), 1)) * sums[:, -1:]
    drafted = (sums <= points).sum(axis=1, dtype=np.int32)
    last_rows = starts[1:] - 1
    drafted[last_rows] = -1
    q[last_rows] = 0
    uniforms = rng.random((len(p), 2), np.float32)
    if uniform is not None:
        uniforms[...] = uniform
    args = {"p": p, "q": q, "drafted": drafted, "starts": starts, "uniforms": uniforms}
    return DraftCase(args, np.empty(len(p), np.int32), if_wrong=if_wrong)


def is_unlikely(count: int, trials: int, chance: float) -> bool:
    """Whether a count is too far from its mean to be luck, by Chernoff's bound."""
    surprise = 0.0
    for found, expected in (count, chance), (trials - count, 1 - chance):
        if found:
            surprise += found * math.log(found / (trials * expected))
    return surprise > _MOST_SURPRISE


class Experiment(NamedTuple):
    """Many requests with the same rows of `p` and of `q`, one fewer of the second.

    A row has the chances of the `tokens`. The rest is spread over all the others.
    """

    requests: int
    vocab: int
    tokens: Sequence[int]
    p: Sequence[Sequence[float]]
    q: Sequence[Sequence[float]]

    def drawn_by(self, function: Function) -> np.ndarray:
        """The verifier's result, as [requests, rows of a request]."""
        return self._result(function, self._case())

    def check_independence(self, function: Function) -> None:
        """Raises `Wrong` if a request's tokens depend on more than its own rows."""
        case = self._case()
        before = self._result(function, case)
        uniforms = case.args["uniforms"].reshape(self.requests, -1)
        uniforms[::2] = np.random.default_rng(1).random(uniforms[::2].shape, np.float32)
        after = self._result(function, case)
        for request in range(1, self.requests, 2):
            if (before[request] != after[request]).any():
                raise Wrong(
                    f"Request {request} got {before[request].tolist()}, and then"
                    f" {after[request].tolist()} when only other requests' uniforms had"
                    " changed. Use just those of its own rows: a row's are at 2 * row"
                    " and 2 * row + 1."
                )

    def _case(self) -> DraftCase:
        p = [self._row(chances) for chances in self.p]
        q = [*(self._row(chances) for chances in self.q), p[-1]]
        every = self.requests, 1
        lengths = [len(self.q)] * self.requests
        rng = np.random.default_rng(0)
        return draft_case(rng, np.tile(p, every), np.tile(q, every), lengths)

    def _result(self, function: Function, case: DraftCase) -> np.ndarray:
        results = []
        judge = Judge[Case](lambda it: results.append(check_witnessed(function, it)))
        with use("cpu"), interleaved(1):
            judge.run(case)
        return asnumpy(results[0]).reshape(self.requests, -1)

    def _row(self, chances: Sequence[float]) -> np.ndarray:
        rest = round(1 - sum(chances), 6) / max(1, self.vocab - len(self.tokens))
        row = np.full(self.vocab, rest, np.float32)
        row[self.tokens] = chances
        return row

    def check(self, drawn: np.ndarray) -> None:
        """Raises `Wrong` unless each row follows `p`, in the requests that reach it."""
        for row, chances in enumerate(self.p):
            kept = drawn[drawn[:, row] >= 0, row]
            counts = [int((kept == token).sum()) for token in self.tokens]
            others = len(kept) - sum(counts), round(1 - sum(chances), 6)
            pairs = [*zip(counts, chances, strict=True), others]
            if any(is_unlikely(count, len(kept), chance) for count, chance in pairs):
                raise Wrong(self._report(row, np.array(counts) / len(kept), len(kept)))

    def _report(self, row: int, shares: np.ndarray, reached: int) -> str:
        columns = {"p": self.p[row], "yours": shares.tolist()}
        if row < len(self.q):
            columns = {"q": self.q[row], **columns}
        lines = [
            f"Its tokens do not follow p. {self.requests:,} requests had the same p and"
            f" q, with a vocabulary of {self.vocab:,} and drafts of {len(self.q)}. Of"
            f" these, {reached:,} kept a token from their row {row}:",
            f"{'token':>8}" + "".join(f"{name:>7}" for name in columns),
        ]
        for place, token in enumerate(self.tokens):
            cells = [f"{column[place]:7.0%}" for column in columns.values()]
            lines.append(f"{token:8}{''.join(cells)}")
        if self.vocab > len(self.tokens):
            cells = [f"{max(0, 1 - sum(column)):7.0%}" for column in columns.values()]
            lines.append(f"{'the rest':>8}{''.join(cells)}")
        lines.append(
            "Does a rejection draw from the whole residual, scaled to add up to 1? Has"
            " each decision a random number of its own?"
        )
        return "\n".join(lines)
