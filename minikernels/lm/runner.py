"""The device's half of a step: tokens go through the model, and new ones are drawn."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..runtime import (
    Array,
    asnumpy,
    backend_of,
    empty_beside,
    interceptor,
    memory_usage,
)
from ..sampling import SamplingParams
from .batch import Batch, Chunk, Draws, Layout, fill
from .constraints import Constraints
from .kv_cache import KVCache
from .models import Network
from .operations import Operations
from .steps import Steps
from .tuned.graphs import Graphs, StartDraw
from .tuned.steps import FusedSteps

PAGE_SIZE = 16
_SHORT_STEP = 8
_FEWEST_PAGES = 128


class Runner:
    """Runs the forward pass. It keeps the KV cache, and graphs for later steps.

    It knows nothing of requests: each step is told all that it needs. A step is made
    inside `network.call()`.
    """

    def __init__(self, network: Network, page_size: int = PAGE_SIZE) -> None:
        self.network = network
        with network.call():
            # Those of a copied or unpickled model are ordinary NumPy arrays.
            self._has_device_weights = (
                backend_of(network.device).address(network.head) is not None
            )
            self.kv_cache = KVCache(network.shape, network.head, page_size)
            self.constraints = Constraints(network.head)
            self._graphs = Graphs(network, page_size, self.constraints)
        self.graph_logits: Array = None  # Those of the last pass that ran as a graph.

    def grow_to(self, pages: int) -> None:
        self._graphs.forget_passes()  # They hold the old cache's addresses.
        with self.network.call():
            self.kv_cache.grow_to(pages)

    def make_room(self, pages: int, most: int) -> None:
        """Doubles the cache if it has fewer than `pages`, but not past `most`."""
        held = self.kv_cache.pages
        if pages > held:
            self.grow_to(max(pages, min(2 * held, most), _FEWEST_PAGES))

    def has_graph(self, decodes: int, prefills: int) -> bool:
        """Whether a step with this many tokens of each kind runs as a graph."""
        if not self._has_device_weights or interceptor.get():
            return False
        # On the CPU device a graph pays only for short steps, and padding is expensive.
        is_short = decodes <= _SHORT_STEP and not prefills
        return self.network.device.kind == "gpu" or is_short

    def logits(
        self,
        decodes: Sequence[Chunk],
        prefills: Sequence[Chunk],
        ops: Steps | None = None,
        before_launch: Callable[[], None] = lambda: None,
    ) -> Array:
        """Stores all the tokens' keys and values, and gives logits for the `decodes`.

        The logits have a row for each token, and last until the next step. A graph
        calls `before_launch` at the last moment at which the old ones are still there.
        """
        network = self.network
        overrides = network.overrides.get({})
        # A graph repeats our launches, and would leave out a reader's Python.
        is_all_ours = ops is None and overrides.keys() <= {"sample"}
        forward = partial(
            _forward, network, self.kv_cache, ops or FusedSteps(overrides)
        )
        rows = sum(len(chunk.ids) for chunk in decodes)
        tokens = rows + sum(len(chunk.ids) for chunk in prefills)
        if is_all_ours and self.has_graph(rows, tokens - rows):
            self.graph_logits = self._graphs.forward(
                forward, decodes, prefills, before_launch
            )
            return self.graph_logits
        chunks = [*decodes, *prefills]
        layout = Layout(tokens, 0, max(len(chunk.pages) for chunk in chunks))
        numbers = np.zeros(layout.size, np.int32)
        fill(layout.batch_in(numbers), chunks, [], self.kv_cache.page_size)
        shape = rows, network.shape.vocab_size
        logits = empty_beside(network.head, shape, np.float32)
        forward(layout.batch_in(self.upload(numbers)), logits)
        return logits

    def sample(self, logits: Array, draws: Draws) -> list[int]:
        """A token for each row, or -1 where there is nothing to draw."""
        ops = Operations(self.network.overrides.get({}))
        if logits is self.graph_logits and not ops.overrides:
            start = self.load_draw(draws)
            wait = start()
            return wait()
        history = self.upload(draws.history_table())
        tokens = ops.sample(logits, draws.params, history, self.upload(draws.steps))
        return asnumpy(tokens).tolist()

    def prepare_draw(self, params: list[SamplingParams]) -> None:
        """Does the part of `load_draw` that needs no tokens."""
        self._graphs.prepare_draw(params)

    def load_draw(self, draws: Draws, constrained: bool = False) -> StartDraw:
        """Uploads a draw from the last graph's logits. The result starts it.

        A `constrained` draw first applies the `constraints`.
        """
        return self._graphs.load_draw(draws, constrained)

    @property
    def drawn(self) -> Array:
        """An array on the device, which starts with the last draw's tokens."""
        return self._graphs.drawn

    def upload(self, numbers: ArrayLike) -> Array:
        with self.network.call() as call:
            return call.result(call.copy(numbers, np.int32))


def _forward(
    network: Network, kv_cache: KVCache, ops: Steps, batch: Batch, logits: Array
) -> None:
    """Runs the model on a batch, and fills `logits` from its first tokens."""
    x = network.forward(ops, batch, kv_cache.layers)
    if len(logits):
        network.lm_head(ops, x[: len(logits)], logits)


class SpareRunner:
    """Keeps a model's runner between calls, so that its graphs are captured once."""

    def __init__(self, network: Network) -> None:
        self._network = network
        with network.call():
            self._most_bytes = memory_usage().total // 8
        self._kept: deque[Runner] = deque(maxlen=1)

    def __reduce__(self) -> tuple[type, tuple[Network]]:
        """A copy makes its own KV cache and graphs."""
        return SpareRunner, (self._network,)

    @contextmanager
    def borrowed(self) -> Iterator[Runner]:
        """Lends the runner, or a new one if it is in use.

        One whose cache has passed an eighth of the device's memory is not kept.
        """
        try:
            runner = self._kept.pop()
        except IndexError:
            runner = Runner(self._network)
        try:
            yield runner
        finally:
            if runner.kv_cache.nbytes <= self._most_bytes:
                self._kept.append(runner)
