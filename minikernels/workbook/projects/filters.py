"""The stages of sampling that the project `my_sample` leaves out."""

from collections.abc import Callable, Sequence
from functools import wraps

import numpy as np

from ...runtime import Array, Call, asnumpy
from ...sampling import SamplingParams, probabilities

Sample = Callable[[Array, Sequence[SamplingParams], Array, Array], Array]

# The logit of a token that must not be drawn. It is finite, as the project is promised,
# and exp() of it is exactly 0.
_MASKED = -1e4


def with_filters(sample: Sample) -> Sample:
    """Makes a whole `sample` override of one that knows only temperature and seed.

    A row with a filter, a penalty or a minimum length first goes through our stages.
    `sample` then draws from the logarithms of its probabilities, at a temperature of 1,
    or of 0 if it is greedy. Other rows reach it as they are.

    A function that does those stages itself says so with `sample.has_filters = True`,
    and is returned as it is.
    """
    if getattr(sample, "has_filters", False):
        return sample

    @wraps(sample)
    def filter_and_sample(
        logits: Array, params: Sequence[SamplingParams], history: Array, steps: Array
    ) -> Array:
        rows = []
        for row, step in enumerate(asnumpy(steps)):
            if _needs_our_stages(params[row], int(step)):
                rows.append(row)
        if not rows:
            return sample(logits, params, history, steps)

        plain = list(params)
        with Call(logits=logits) as call, np.errstate(divide="ignore"):
            chances = probabilities(logits, params, history=history, step=steps)
            logarithms = np.log(call.input(chances)).clip(_MASKED, None)
            filtered = call.copy(logits, np.float32)
            for row in rows:
                filtered[row] = logarithms[row]
                temperature = 1 if params[row].temperature else 0
                plain[row] = SamplingParams(
                    temperature=temperature, seed=params[row].seed
                )
            filtered = call.result(filtered)
        return sample(filtered, plain, history, steps)

    vars(filter_and_sample)["has_filters"] = True
    return filter_and_sample


def _needs_our_stages(params: SamplingParams, step: int) -> bool:
    """Whether any setting but the temperature and the seed bears on this step."""
    harmless = SamplingParams(
        temperature=params.temperature,
        seed=params.seed,
        min_length=min(params.min_length, step),
        end_ids=params.end_ids,
        penalize_prompt=params.penalize_prompt,
    )
    return params != harmless
