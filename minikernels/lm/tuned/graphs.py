"""CUDA graphs for a few sizes of batch: one for the forward pass, and one for the draw.

A graph repeats the same launches on the same memory. So a batch is padded to the next
size that has one, and copied to where that graph looks for it.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np

from ...runtime import (
    Array,
    Graph,
    ceil_div,
    empty_beside,
    start_download,
    start_upload,
)
from ...sampling import Sampler, SamplingParams
from ...sampling.checks import MAX_BATCH
from .. import kernels
from ..batch import Batch, Chunk, Draws, Layout, fill, tiles_in, widened
from ..constraints import Constraints
from ..models import Network
from .decode_batch import DecodeBatch

Step = Callable[[Batch, Array], None]  # Fills the logits, from a batch.
WaitForTokens = Callable[[], list[int]]
StartDraw = Callable[[], WaitForTokens]
_FILLER = SamplingParams(temperature=0, seed=0)


def padded(count: int) -> int:
    """The next of 0, 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on."""
    if count <= 4:
        return count
    power = 1 << (count - 1).bit_length()
    size = 3 * power // 4 if count <= 3 * power // 4 else power
    return max(count, min(size, MAX_BATCH))


def _padded_tiles(count: int) -> int:
    """The next of 0 to 8, 10, 12, 14, 16, 20, 24 and so on.

    These lie close together, since a prompt's time grows in step with its tokens. Four
    tiles are the rows that the largest GEMM's cluster takes anyway.
    """
    if count <= 8:
        return count
    step = 2 if count <= 16 else 4
    return step * ceil_div(count, step)


class _Recordings:
    """Graphs that each take one array of int32 from the host."""

    def __init__(self, like: Array, only_launches: bool = False) -> None:
        self._only_launches = only_launches
        self._like = like
        self._graphs: dict[Hashable, tuple[Graph, Array]] = {}

    def load(
        self, key: Hashable, numbers: np.ndarray, work: Callable[[Array], None]
    ) -> Callable[[], None]:
        """Uploads the numbers. The result launches the work on them."""
        launch: Callable[[], None]
        if key in self._graphs:
            launch, memory = self._graphs[key]
        else:
            memory = empty_beside(self._like, numbers.shape, np.int32)
            launch = partial(self._record, key, memory, work)
        start_upload(memory, numbers)
        return launch

    def _record(
        self, key: Hashable, memory: Array, work: Callable[[Array], None]
    ) -> None:
        work(memory)  # This compiles the kernels. A capture only notes the launches.
        beside = next((graph for graph, _ in self._graphs.values()), None)
        self._graphs[key] = (
            Graph(partial(work, memory), beside, self._only_launches),
            memory,
        )


class _Rows:
    """What all steps with one number of rows share."""

    def __init__(self, network: Network, count: int, drawn: Array) -> None:
        self.drawn = drawn[:count]
        shape = count, network.shape.vocab_size
        self.logits = empty_beside(network.head, shape, np.float32)
        self.params = [_FILLER] * count
        self.has_penalties = False
        self.start(self.params)

    def start(self, params: list[SamplingParams]) -> None:
        self.sampler = Sampler(params, len(params), changeable=True)
        self.draws = _Recordings(self.logits)

    def give(self, params: list[SamplingParams]) -> None:
        params = params + [_FILLER] * (len(self.logits) - len(params))
        if params == self.params:
            self.params = params  # The very same objects are quicker to compare.
            return
        self.params = []  # Until the sampler has all of them.
        if any(len(each.end_ids) > self.sampler.max_end_ids for each in params):
            self.start(params)
        else:
            self.sampler.update(params)
        self.has_penalties = any(each.has_penalties for each in params)
        self.params = params


class Graphs:
    def __init__(
        self, network: Network, page_size: int, constraints: Constraints
    ) -> None:
        self._network = network
        self._constraints = constraints
        self._page_size = page_size
        self._rows: dict[int, _Rows] = {}
        self._decode_batches: dict[Layout, DecodeBatch] = {}
        # The last draw's tokens come first.
        self.drawn = empty_beside(network.head, (MAX_BATCH,), np.int32)
        self.forget_passes()

    def forget_passes(self) -> None:
        self._passes = _Recordings(self.drawn, only_launches=True)

    def forward(
        self,
        step: Step,
        decodes: Sequence[Chunk],
        prefills: Sequence[Chunk],
        before_launch: Callable[[], None],
    ) -> Array:
        """Starts a forward pass, and returns the array that its logits will be in."""
        count = sum(len(chunk.ids) for chunk in decodes)
        pages = max(len(chunk.pages) for chunk in (*decodes, *prefills))
        # Attention splits its keys by the block table's width, so that has sizes too.
        width = widened(pages, ceil_div(256, self._page_size))
        singles = padded(count)
        tiles = _padded_tiles(tiles_in(prefills, singles))
        layout = Layout(singles, tiles, width, not prefills and count == len(decodes))
        numbers = self._numbers(layout, decodes, prefills)
        if singles not in self._rows:
            self._rows[singles] = _Rows(self._network, singles, self.drawn)
        logits = self._rows[singles].logits
        work = partial(_pass, step, layout, self.drawn, logits)
        launch = self._passes.load(layout, numbers, work)
        before_launch()
        launch()
        # Slicing a CuPy array takes about as long as launching the graph.
        return logits[:count] if count < singles else logits

    def _numbers(
        self, layout: Layout, decodes: Sequence[Chunk], prefills: Sequence[Chunk]
    ) -> np.ndarray:
        """A batch's arrays on the host, end to end."""
        if not layout.one_new_key:
            numbers = np.zeros(layout.size, np.int32)
            fill(layout.batch_in(numbers), decodes, prefills, self._page_size)
            return numbers
        if layout not in self._decode_batches:
            self._decode_batches[layout] = DecodeBatch(layout, self._page_size)
        batch = self._decode_batches[layout]
        batch.fill(decodes)
        return batch.numbers

    def prepare_draw(self, params: list[SamplingParams]) -> None:
        """Gives the sampler its rows' settings ahead of `load_draw`."""
        self._rows[padded(len(params))].give(params)

    def load_draw(self, draws: Draws, constrained: bool) -> StartDraw:
        """Uploads all of a draw but its masks, which may not be made yet."""
        count = len(draws.params)
        size = padded(count)
        rows = self._rows[size]
        rows.give(draws.params)
        width = 0
        if rows.has_penalties:
            width = widened(max(map(len, draws.histories)), 256)
        numbers = np.zeros(size * (1 + width), np.int32)
        numbers[:count] = draws.steps
        if width:
            numbers[size : size + count * width] = draws.history_table(width).ravel()
        constraints = self._constraints if constrained else None
        key = width, constraints.sizes if constraints else None
        work = partial(_draw, rows.sampler, constraints, rows.logits, rows.drawn)
        launch = rows.draws.load(key, numbers, work)

        def start() -> WaitForTokens:
            if constraints:
                constraints.upload_masks()
            launch()
            wait = start_download(rows.drawn)
            return lambda: wait()[:count].tolist()

        return start


def _pass(
    step: Step, layout: Layout, drawn: Array, logits: Array, memory: Array
) -> None:
    batch = layout.batch_in(memory)
    if layout.singles:
        args = batch.ids, drawn, layout.singles
        kernels.get("newest_ids")(ceil_div(layout.singles, 128), 128, args)
    step(batch, logits)


def _draw(
    sampler: Sampler,
    constraints: Constraints | None,
    logits: Array,
    drawn: Array,
    memory: Array,
) -> None:
    """`memory` has each row's step, and then each row's history."""
    if constraints:
        constraints.apply(logits)
    rows = len(logits)
    history = memory[rows:].reshape(rows, -1) if len(memory) > rows else None
    sampler(logits, history, memory[:rows], out=drawn)
