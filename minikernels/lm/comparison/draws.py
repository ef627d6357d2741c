"""The calls that a `sample` is tried on, and what makes a draw right."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...runtime import Array
from ...sampling import SamplingParams, reference
from ..batch import Draws
from ..runner import Runner

Arguments = tuple[Array, list[SamplingParams], Array, Array]

# Of the total probability: more than a sum in float32 is out by, in any order.
_MARGIN = 2e-3
_SETTINGS = (
    SamplingParams(temperature=0),
    SamplingParams(),
    SamplingParams(temperature=0.6),
    SamplingParams(temperature=1.7),
    SamplingParams(temperature=2, top_k=3),
    SamplingParams(temperature=2, top_p=0.3),
    SamplingParams(temperature=2, min_p=0.4),
    SamplingParams(temperature=0.5, repetition_penalty=1.3),
    SamplingParams(temperature=0.5, presence_penalty=3),
    SamplingParams(temperature=0.5, frequency_penalty=2),
    SamplingParams(temperature=0, presence_penalty=9, penalize_prompt=False),
    SamplingParams(temperature=0, min_length=9),
)
_ROWS_EACH = 2


def calls(
    runner: Runner, logits: np.ndarray, ids: Sequence[int]
) -> Iterator[Arguments]:
    """The prompt's next token alone, and then a batch with a setting for each row.

    The batch has random logits: a model's may be so sure that no setting matters.
    """

    def uploaded(logits: np.ndarray, draws: Draws) -> Arguments:
        with runner.network.call() as call:
            on_device = call.result(call.copy(logits, np.float32))
        history = runner.upload(draws.history_table())
        return on_device, draws.params, history, runner.upload(draws.steps)

    for temperature in 0, 1:
        params = SamplingParams(temperature=temperature, seed=0)
        yield uploaded(logits, Draws([params], [ids], [0]))

    settings = _SETTINGS * _ROWS_EACH
    logits = np.random.default_rng(0).normal(0, 3, (len(settings), logits.shape[1]))
    draws = Draws([], [], [])
    for row, params in enumerate(settings):
        best = np.argsort(-logits[row])[: 4 + row % 3].tolist()
        end_ids = best[:1] if params.min_length else ()
        draws.params.append(replace(params, seed=100 + row, end_ids=end_ids))
        draws.histories.append(best + best[1:3])
        draws.steps.append(1 + row % 5)
    yield uploaded(logits, draws)


def wrong_draw(
    tokens: np.ndarray,
    logits: np.ndarray,
    params: Sequence[SamplingParams],
    history: np.ndarray,
    steps: np.ndarray,
) -> str | None:
    """Describes the first token that rounding cannot account for."""
    for row, (token, each) in enumerate(zip(tokens, params, strict=True)):
        step, seed = int(steps[row]), each.seed or 0
        chances = reference.probabilities(logits[row], each, history[row], step)
        if not np.isfinite(chances).all():  # The model's own logits have overflowed.
            continue
        if token >= 0 and chances[token] > 0:
            past_its_start = reference.uniform(seed, step) - chances[:token].sum()
            if -_MARGIN <= past_its_start <= chances[token] + _MARGIN:
                continue
        defaults = vars(SamplingParams())
        settings = ", ".join(
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in vars(each).items()
            if value != defaults[name]
        )
        return (
            f"in row {row} of {len(tokens)}, with {settings}, at step {step}, it draws"
            f" token {token}, and ours draws {reference.draw(chances, seed, step)}."
        )
    return None
