"""A sampler that is prepared once, and the one-call functions on top of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..runtime import (
    Array,
    Call,
    Device,
    Lock,
    asnumpy,
    checked_out,
    library_of,
    use,
    view,
    whole_number,
)
from . import checks, staged
from .fused import forward as fused_forward
from .fused import packed_settings
from .params import SamplingParams, columns_of
from .workspace import Step, Workspace

Params = SamplingParams | Sequence[SamplingParams]
Forward = Callable[[Workspace, Step, Array], None]

_CHANGEABLE_END_IDS = 16


class Sampler:
    """A batch's settings, kept on the device for a decode loop.

    A call never waits for the GPU, so it checks no values: a row that cannot be drawn
    from gets -1, and a bad id in the history is skipped. To capture it in a CUDA graph,
    call it once before, and give `step` as an int32 array on the device.

    A `changeable` sampler can be given new settings. It is a little slower, since it
    launches the kernels that any settings could need.
    """

    def __init__(
        self,
        params: Params,
        batch_size: int,
        *,
        bias: Any = None,
        vocab_size: int | None = None,
        changeable: bool = False,
    ) -> None:
        self.batch_size = whole_number("batch_size", batch_size, 0, checks.MAX_BATCH)
        if vocab_size is not None:
            vocab_size = checks.vocab_size_of(vocab_size, checks.MAX_VOCABULARY)
        self._vocab_size = vocab_size
        self._changeable = changeable
        columns = columns_of(params, self.batch_size)
        self.max_end_ids = columns["end_ids"].shape[1]
        if changeable:
            self.max_end_ids = max(self.max_end_ids, _CHANGEABLE_END_IDS)
        self._keep(columns)
        self._spaces: dict[Device, Workspace] = {}
        self._lock = Lock()  # Calls share the scratch memory.
        with Call(bias=bias) as call, self._lock.on(call.backend):
            self._bias = checks.bias_of(bias, self.batch_size)
            # Our own copy, whatever the caller does to theirs.
            self._bias = self._space(call).bias

    def __call__(
        self, logits: Any, history: Any = None, step: Any = 0, *, out: Any = None
    ) -> Array:
        """A token for each row, as int32.

        `step` is how many tokens have been generated: one number, or one a row.
        """
        with (
            Call(logits=logits, history=history, step=step, out=out) as call,
            self._lock.on(call.backend),
        ):
            space, inputs = self._prepare(call, logits, history, step)
            if out is None:
                target = call.empty(self.batch_size, np.int32)
            else:
                target = checked_out(out, (self.batch_size,), np.int32)
            if call.holds(target) and target.flags.c_contiguous:
                fused_forward(space, inputs, target)
            else:
                tokens = space.scratch("tokens", target.shape, np.int32)
                fused_forward(space, inputs, tokens)
                call.assign(target, tokens)
            return call.result(target) if out is None else out

    def probabilities(self, logits: Any, history: Any = None, step: Any = 0) -> Array:
        """What a call draws from. A row that cannot be drawn from is NaN."""
        if self._changeable:
            raise ValueError("a changeable Sampler gives only tokens")
        with (
            Call(logits=logits, history=history, step=step) as call,
            self._lock.on(call.backend),
        ):
            space, inputs = self._prepare(call, logits, history, step)
            out = call.empty(inputs.logits.shape, np.float32)
            staged.forward(space, inputs, out)
            return call.result(out)

    def update(self, params: Params) -> None:
        """Gives the rows new settings, which a graph that holds this sees too."""
        if not self._changeable:
            raise ValueError("to change a Sampler, make it with changeable=True")
        columns = columns_of(params, self.batch_size)
        if (ends := columns["end_ids"].shape[1]) > self.max_end_ids:
            raise ValueError(
                f"end_ids has {ends} tokens, and this sampler has room for"
                f" {self.max_end_ids}"
            )
        self._keep(columns)
        for device, space in self._spaces.items():
            with use(device), Call() as call, self._lock.on(call.backend):
                # The fused kernels read no others.
                for name in ("packed", "end_ids", "penalize_prompt"):
                    call.assign(space.device[name], self._columns[name])

    def _keep(self, columns: dict[str, np.ndarray]) -> None:
        end_ids = np.full((self.batch_size, self.max_end_ids), -1, np.int32)
        end_ids[:, : columns["end_ids"].shape[1]] = columns["end_ids"]
        self._columns = columns | {
            "end_ids": end_ids,
            "packed": packed_settings(columns),
        }
        self._last_end_id = end_ids.max(initial=-1, keepdims=True)

    def _space(self, call: Call) -> Workspace:
        if call.device not in self._spaces:
            self._spaces[call.device] = Workspace(
                call, self._columns, self._bias, self._changeable
            )
        return self._spaces[call.device]

    def _prepare(
        self, call: Call, logits: Any, history: Any, step: Any
    ) -> tuple[Workspace, Step]:
        logits = checks.logits_of(logits)
        space = self._space(call)
        rows, width = logits.shape
        if rows != self.batch_size:
            raise ValueError(
                f"logits must have the {self.batch_size} rows of this sampler's batch,"
                f" not {rows}"
            )
        vocab_size = checks.vocab_size_of(self._vocab_size, width)
        checks.bias_fits(space.bias, vocab_size, width)
        checks.ids_fit("end_ids", self._last_end_id, vocab_size)
        history = checks.history_of(history, rows)
        if history is not None:
            # A huge id must stay a bad one, not wrap around to a good one.
            if history.dtype.itemsize > 4:
                wide = space.copy("wide history", history, history.dtype)
                lowest = -1 if wide.dtype.kind == "i" else 0
                history = wide.clip(lowest, vocab_size, out=wide)
            history = space.input("history", history, np.int32)
        generated = self._generated(call, space, step)
        return space, Step(logits, history, generated, vocab_size)

    def _generated(self, call: Call, space: Workspace, step: Any) -> Array:
        steps = view(step) if library_of(step) else None
        if steps is not None and not isinstance(steps, np.ndarray):  # On a GPU.
            if steps.dtype.kind not in "iu":
                raise TypeError(f"step must hold whole numbers, not {steps.dtype}")
        elif call.backend.is_capturing():
            raise ValueError(
                "step must be an int32 array on the device, or the CUDA graph would"
                " replay one step forever"
            )
        else:
            steps = checks.setting("step", step)
        checks.one_or_each("step", steps, self.batch_size)
        # Filling, unlike copying from the host, does not wait.
        if steps.size == 1 and isinstance(steps, np.ndarray):
            filled = space.scratch("generated", (1,), np.int32)
            filled.fill(steps.item())
            return filled
        return space.input("generated", steps.reshape(-1), np.int32)


def checked_forward(
    forward: Forward,
    wants: str,
    logits: Any,
    params: Params,
    history: Any,
    step: Any,
    bias: Any = None,
    vocab_size: int | None = None,
) -> Array:
    """Runs `forward` with the checks that a `Sampler` has no time for.

    `wants` is "tokens" or "probabilities".
    """
    with Call(logits=logits, history=history, step=step, bias=bias) as call:
        logits = checks.logits_of(logits)
        rows, width = logits.shape
        history = checks.history_of(history, rows)
        checks.ids_fit("history", history, checks.vocab_size_of(vocab_size, width))
        sampler = Sampler(params, rows, bias=bias, vocab_size=vocab_size)
        step = checks.setting("step", step)
        space, inputs = sampler._prepare(call, logits, history, step)
        if wants == "tokens":
            out = call.empty(rows, np.int32)
        else:
            out = call.empty((rows, width), np.float32)
        forward(space, inputs, out)

        # A row that cannot be drawn from has the token -1, or probabilities of NaN.
        failed = ~(asnumpy(out if wants == "tokens" else out[:, 0]) >= 0)
        if failed.any():
            row = int(failed.argmax())
            fault = _fault_of(asnumpy(logits[row, : inputs.vocab_size]))
            raise ValueError(f"logits: row {row} {fault}")
        return call.result(out)


def _fault_of(logits: np.ndarray) -> str:
    logits = logits.astype(np.float64)
    if (logits > np.finfo(np.float32).max).any():
        return "holds +inf"
    if np.isnan(logits).any():
        return "holds NaN"
    return "has nothing to draw: every token is masked"


def sample(
    logits: Any,
    params: Params,
    *,
    history: Any = None,
    step: Any = 0,
    bias: Any = None,
    vocab_size: int | None = None,
    fused: bool = True,
) -> Array:
    """The next token of each row, as int32.

    `params` is one for the batch, or a list with one a row.
    """
    forward = fused_forward if fused else staged.forward
    return checked_forward(
        forward, "tokens", logits, params, history, step, bias, vocab_size
    )


def probabilities(
    logits: Any,
    params: Params,
    *,
    history: Any = None,
    step: Any = 0,
    bias: Any = None,
    vocab_size: int | None = None,
) -> Array:
    """The distribution that `sample` draws from, as float32 of the logits' shape."""
    return checked_forward(
        staged.forward, "probabilities", logits, params, history, step, bias, vocab_size
    )


@dataclass(frozen=True)
class Stage:
    """One stage of one layer, and a NumPy copy of that layer's logits after it."""

    layer: str
    name: str
    ran: bool
    logits: np.ndarray = field(repr=False)


@dataclass(frozen=True)
class Trace:
    tokens: Array
    stages: list[Stage]


def trace(
    logits: Any,
    params: Params,
    *,
    history: Any = None,
    step: Any = 0,
    bias: Any = None,
    vocab_size: int | None = None,
) -> Trace:
    """As `sample` on the staged path, and with a record of every stage."""
    stages: list[Stage] = []

    def observe(layer: str, name: str, ran: bool, after: Array) -> None:
        is_same_layer = bool(stages) and stages[-1].layer == layer
        changes_logits = ran and name not in ("copy", "draw")
        if is_same_layer and not changes_logits:
            snapshot = stages[-1].logits
        else:
            snapshot = asnumpy(after)
        stages.append(Stage(layer, name, ran, snapshot))

    def forward(space: Workspace, inputs: Step, out: Array) -> None:
        staged.forward(space, inputs, out, observe)

    tokens = checked_forward(
        forward, "tokens", logits, params, history, step, bias, vocab_size
    )
    return Trace(tokens, stages)
