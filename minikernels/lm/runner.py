"""The device's half of a step: tokens go through the model, and new ones are drawn."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..runtime import Array, asnumpy, backend_of, empty_beside, interceptor
from .batch import Batch, Chunk, Draws, Layout, fill
from .kv_cache import KVCache
from .models import Network
from .operations import Operations
from .tuned import forward as fused
from .tuned.graphs import Graphs

_SHORT_STEP = 8


class Runner:
    """Keeps a KV cache, and the graphs that make later steps cheap.

    It knows nothing of requests: each step is told all that it needs.
    """

    def __init__(self, network: Network, page_size: int) -> None:
        self.network = network
        with network.call():
            # Those of a copied or unpickled model are ordinary NumPy arrays.
            self._has_device_weights = (
                backend_of(network.device).address(network.head) is not None
            )
            self.kv_cache = KVCache(network.shape, network.head, page_size)
            self._graphs = Graphs(network, page_size)
        self._graph_logits: Array = None

    def grow_to(self, pages: int) -> None:
        self._graphs.forget_passes()  # They hold the old cache's addresses.
        with self.network.call():
            self.kv_cache.grow_to(pages)

    def has_graph(self, decodes: int, prefills: int) -> bool:
        """For a step with this many tokens of each kind."""
        can_capture = self._has_device_weights and not interceptor.get()
        if not can_capture or not fused.can_fuse(self.network):
            return False
        # On the CPU device a graph pays only for short steps, and padding is dear.
        is_short = decodes <= _SHORT_STEP and not prefills
        return self.network.device.kind == "gpu" or is_short

    def logits(
        self,
        decodes: Sequence[Chunk],
        prefills: Sequence[Chunk],
        ops: Operations | None = None,
    ) -> Array:
        """Stores all the tokens' keys and values, and gives logits for the `decodes`.

        The logits have a row for each token, and last until the next step.
        """
        network = self.network
        ops = ops or Operations(network.overrides.get({}))
        step = partial(_step, network, self.kv_cache, ops)
        chunks = [*decodes, *prefills]
        tokens = sum(len(chunk.ids) for chunk in chunks)
        rows = sum(len(chunk.ids) for chunk in decodes)
        with network.call():
            if ops.allows_fusion and self.has_graph(rows, tokens - rows):
                self._graph_logits = self._graphs.forward(step, decodes, prefills)
                return self._graph_logits
            layout = Layout(tokens, 0, max(len(chunk.pages) for chunk in chunks))
            numbers = np.zeros(layout.size, np.int32)
            fill(layout.batch_in(numbers), chunks, [], self.kv_cache.page_size)
            shape = rows, network.shape.vocab_size
            logits = empty_beside(network.head, shape, np.float32)
            step(layout.batch_in(self.upload(numbers)), logits)
            return logits

    def sample(self, logits: Array, draws: Draws) -> list[int]:
        """A token for each row, or -1 where there is nothing to draw."""
        ops = Operations(self.network.overrides.get({}))
        if logits is self._graph_logits and not ops.overrides:
            return self.start_draw(draws)()
        history = self.upload(draws.history_table())
        with self.network.call():
            tokens = ops.sample(logits, draws.params, history, self.upload(draws.steps))
        return asnumpy(tokens).tolist()

    def start_draw(self, draws: Draws) -> Callable[[], list[int]]:
        """`sample` of the last graph's logits. The result waits for the tokens."""
        with self.network.call():
            return self._graphs.start_draw(draws)

    def upload(self, numbers: ArrayLike) -> Array:
        with self.network.call() as call:
            return call.result(call.copy(numbers, np.int32))


def _step(
    network: Network, kv_cache: KVCache, ops: Operations, batch: Batch, logits: Array
) -> None:
    """Fills `logits` from the batch's first tokens."""
    if ops.allows_fusion and fused.can_fuse(network):
        x = fused.forward(network, batch, kv_cache.layers)
    else:
        x = network.forward(ops, batch, kv_cache.layers)
    if len(logits):
        network.lm_head(ops, x[: len(logits)], logits)
