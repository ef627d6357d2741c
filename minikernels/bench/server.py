"""Streaming through the server, beside `Scheduler.run`, on Llama-3.2-1B's shape.

The clients are threads of another process. Everything is timed by the clock.
"""

import multiprocessing
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np

from ..lm import LanguageModel, Request, Scheduler
from ..sampling import SamplingParams
from ..server import Server, Settings, listen
from ._cases import Case, Work
from ._clients import stream_all
from ._models import narrow_type, random_model
from ._results import Row
from ._tokenizer import made_up_tokenizer

_REQUESTS = 192
_BATCH = 64
_CLIENTS = 96  # More than a batch, so that a free row is filled at once.
_WITH_SCHEMA = "with a schema"
_PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "role": {"enum": ["author", "editor", "reader"]},
        "is_active": {"type": "boolean"},
    },
    "required": ["name", "age", "role", "is_active"],
    "additionalProperties": False,
}
# No reply is long enough to finish this, so each has as many tokens as with no schema.
_SCHEMA = {"type": "array", "items": _PERSON, "minItems": 100}
Bodies = list[dict[str, Any]]


def versions() -> dict[str, str]:
    return {name: version(name) for name in ("fastapi", "uvicorn", "llguidance")}


def cases() -> Iterator[Case]:
    network = random_model("Llama-3.2-1B", narrow_type()).network
    vocab_size = network.shape.vocab_size
    network.shape = replace(network.shape, end_id=vocab_size - 1)
    tokenizer = made_up_tokenizer(vocab_size)
    model = LanguageModel("Llama-3.2-1B", network, tokenizer)
    bodies = _bodies(model)
    named = {"name": "people", "schema": _SCHEMA}
    as_json = {
        "response_format": {"type": "json_schema", "json_schema": named},
        # A random model would stay inside its first string, where masks are cheap. With
        # this bias a name has about five tokens, and most tokens are JSON's syntax.
        "logit_bias": {tokenizer.token_to_id('",'): 11},
    }
    scheduler = Scheduler(model, _BATCH, _BATCH * 1024, prefix_cache=False)

    # Only the server's time includes turning text into tokens, and back.
    prompts = [model.text.encode(body["prompt"]) for body in bodies]
    params = [SamplingParams(seed=body["seed"]) for body in bodies]

    def run(bodies: Bodies) -> list[Request]:
        requests = [
            scheduler.add(prompts[index], params[index], body["max_tokens"])
            for index, body in enumerate(bodies)
        ]
        scheduler.run()
        return requests

    _warm_up(scheduler, prompts)
    with (
        listen("127.0.0.1", 0) as listener,
        Server(scheduler, listener, Settings()) as server,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as clients,
    ):
        threading.Thread(target=server.run, daemon=True).start()

        def stream(bodies: Bodies, more: dict[str, Any]) -> list[str]:
            asked = [body | more for body in bodies]
            work = clients.submit(stream_all, server.address, asked, _CLIENTS)
            texts, counts = zip(*work.result(), strict=True)
            # About one token in 128,256 is the end token.
            assert sum(counts) > 0.95 * _tokens(asked), "the replies were cut short"
            return list(texts)

        def check() -> None:
            few = [body | {"max_tokens": 32} for body in bodies[:16]]
            # A GPU's rounding depends on the batch, so sampled texts drift apart.
            pairs = zip(stream(few, {}), run(few), strict=True)
            same = sum(ours[:2] == theirs.text[:2] for ours, theirs in pairs)
            assert same >= len(few) / 2, "the server's texts start differently"
            starts = {"".join(text.split())[:10] for text in stream(few, as_json)}
            assert starts == {'[{"name":"'}, "the texts do not follow the schema"

        ours = partial(stream, bodies, {})
        peers: dict[str, Work] = {
            "Scheduler.run": partial(run, bodies),
            _WITH_SCHEMA: partial(stream, bodies, as_json),
        }
        name = f"{_REQUESTS} streams, {_BATCH} at a time"
        details = {"tokens": _tokens(bodies)}
        yield Case(name, ours, peers, check, details=details, clock_calls=3)


def review(rows: list[Row]) -> list[Row]:
    """Gives the run with a schema a row of its own, beside the same peer."""
    [row] = rows
    peers = dict(row.peers)
    with_schema = peers.pop(_WITH_SCHEMA)
    plain = replace(row, peers=peers)
    return [plain, replace(plain, name=f"{row.name}, {_WITH_SCHEMA}", ours=with_schema)]


def _warm_up(scheduler: Scheduler, prompts: list[list[int]]) -> None:
    """Fills the batch at many rates, so that each size of step has its graph.

    `run` meets all of its sizes in its first round, but the server's depend on when the
    requests happen to come.
    """
    rng = np.random.default_rng(0)
    for rate in np.geomspace(0.5, 32, 120):
        requests: list[Request] = []
        while len(requests) < _BATCH:
            for index in rng.integers(len(prompts), size=rng.poisson(rate)):
                requests.append(scheduler.add(prompts[index], None, 512))
            scheduler.step()
        for request in requests:
            scheduler.cancel(request)


def _tokens(bodies: Bodies) -> int:
    return sum(body["max_tokens"] for body in bodies)


def _bodies(model: LanguageModel) -> Bodies:
    """Prompts of about 128 tokens, which ask for 128 to 512 more."""
    rng = np.random.default_rng(0)
    return [
        {
            "prompt": model.decode(rng.integers(256, 5000, 128)),
            "max_tokens": int(rng.integers(128, 513)),
            "seed": seed,
        }
        for seed in range(_REQUESTS)
    ]
