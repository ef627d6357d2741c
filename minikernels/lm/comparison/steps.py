"""The steps that `compare` puts the model through, with the overrides and without."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from ...runtime import Array, Call, asnumpy, ceil_div
from ..batch import Chunk
from ..models import Network
from ..operations import Overrides
from ..progress import progress
from ..runner import Runner
from ..steps import Steps
from . import draws
from .calls import CheckedOperations, error_of
from .verdict import Comparison

# Several roundings of the model's type, and far less than a mistake makes.
_TOLERANCES = {"float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}
_OTHER_TOKENS = 71  # More than two warps' worth, and it ends inside a page.


def compare(network: Network, ids: list[int], overrides: Overrides) -> Comparison:
    """Runs a prompt with the overrides and without, in a KV cache of its own."""
    runner = Runner(network)
    # Only several tokens together go to flash_attention.
    new_tokens = 4 if "flash_attention" in overrides else 2
    prompt, other = _two_sequences(runner, ids, new_tokens)
    tolerance = _TOLERANCES[network.dtype.name]
    passes = 4 * network.shape.layers
    with progress("Comparing", passes, unit="layer") as bar:
        theirs = CheckedOperations(overrides, tolerance, network.device, bar.update)
        ours = CheckedOperations({}, tolerance, network.device, bar.update)
        _run_steps(runner, prompt, other, theirs)
        logits = _run_steps(runner, prompt, other, ours)
        if "sample" in overrides:
            for args in draws.calls(runner, asnumpy(logits), prompt.ids):
                theirs.sample(*args)
                if theirs.calls[-1].fault:
                    break
        theirs.run_again_on_the_cpu()
    return _verdict(theirs, ours, len(prompt.ids))


def _two_sequences(
    runner: Runner, ids: Sequence[int], new_tokens: int
) -> tuple[Chunk, Chunk]:
    """The prompt, and the last `new_tokens` of another sequence.

    That one's earlier keys and values are random. Every other slot of the cache holds
    NaN, as does the page that pads the block table. The pages are shuffled, and no two
    that are in use are neighbours.
    """
    shape, page_size = runner.network.shape, runner.kv_cache.page_size
    rng = np.random.default_rng(0)
    length = min(_OTHER_TOKENS, shape.context)
    newest = rng.integers(shape.vocab_size, size=min(new_tokens, length)).tolist()
    split = ceil_div(len(ids), page_size)
    count = split + ceil_div(length, page_size)
    pages = (2 * rng.permutation(count) + 1).tolist()
    other = Chunk(newest, length - len(newest), pages[split:])

    runner.grow_to(2 * count)
    earlier = np.arange(other.start)
    page, place = np.take(other.pages, earlier // page_size), earlier % page_size
    with Call(like=runner.network.head) as call:
        for array in chain.from_iterable(runner.kv_cache.layers):
            values = np.full(array.shape, np.nan, np.float32)
            size = other.start, shape.kv_heads, shape.head_dim
            values[page, :, place] = rng.normal(0, 0.3, size)
            call.assign(array, values.astype(array.dtype))
    return Chunk(ids, 0, pages[:split]), other


def _run_steps(runner: Runner, prompt: Chunk, other: Chunk, ops: Steps) -> Array:
    """A step of both sequences, then of a single token. Gives the prompt's logits."""
    last = Chunk(prompt.ids[-1:], prompt.end - 1, prompt.pages)
    rest = replace(prompt, ids=prompt.ids[:-1])
    logits = runner.logits([last], [rest, replace(other, ids=other.ids[:-1])], ops)
    runner.logits([Chunk(other.ids[-1:], other.end - 1, other.pages)], [], ops)
    return logits


def _verdict(
    theirs: CheckedOperations, ours: CheckedOperations, tokens: int
) -> Comparison:
    """The drift is that of the prompt, whose `tokens` come first in their step."""
    calls = theirs.calls
    errors = dict.fromkeys(ours.streams, 0.0)
    for call in calls:
        if call.layer is not None:
            errors[call.layer] = max(errors[call.layer], call.error)
    drift = [
        error_of(theirs.streams[layer][:tokens], ours.streams[layer][:tokens])
        for layer in errors
    ]
    used = {call.name for call in calls}
    first = next((call for call in calls if call.fault), None)
    reason = first.fault if first else None
    return Comparison(
        operation=first.name if first else None,
        layer=first.layer if first else None,
        reason=reason if calls else "no override was called.",
        error=first.error if first else max((call.error for call in calls), default=0),
        tolerance=theirs.tolerance,
        errors=tuple(errors.values()),
        drift=tuple(drift),
        unused=tuple(name for name in theirs.overrides if name not in used),
        unchecked=tuple(dict.fromkeys(theirs.unchecked)),
    )
