"""The calls that sample: `sample` for one token a row, and `Sampler` for a loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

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
from . import checks, launchers, staged
from .fused import launch as tuned
from .params import Columns, Params, as_columns
from .workspace import Inputs, Workspace

# The `forward` of staged.py, plain.py or fused/launch.py. It fills its last argument.
Forward = Callable[[Workspace, Inputs, Array], None]

_CHANGEABLE_END_IDS = 16  # A changeable sampler has room for this many a row.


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
        bias: Array | None = None,
        vocab_size: int | None = None,
        changeable: bool = False,
    ) -> None:
        self.batch_size = whole_number("batch_size", batch_size, 0, checks.MAX_BATCH)
        if vocab_size is not None:
            vocab_size = checks.checked_vocab_size(vocab_size, checks.MAX_VOCABULARY)
        self._vocab_size = vocab_size
        self._changeable = changeable
        columns = as_columns(params, self.batch_size)
        self.max_end_ids = columns["end_ids"].shape[1]
        if changeable:
            self.max_end_ids = max(self.max_end_ids, _CHANGEABLE_END_IDS)
        self._max_biases = columns["biases"].shape[1]
        self._set_columns(columns)
        self._workspaces: dict[Device, Workspace] = {}
        self._lock = Lock()  # Calls share the scratch memory.
        with Call(bias=bias) as call, self._lock.on(call.backend):
            self._bias = checks.checked_bias(bias, self.batch_size)
            # Keep the workspace's copy, since the caller may change theirs.
            self._bias = self._workspace(call).bias

    def __call__(
        self,
        logits: Array,
        history: Array | None = None,
        step: ArrayLike = 0,
        *,
        out: Array | None = None,
    ) -> Array:
        """Draws the next token of each row, as int32.

        `step` is how many tokens have been generated: one number, or one for each row.
        """
        with (
            Call(logits=logits, history=history, step=step, out=out) as call,
            self._lock.on(call.backend),
        ):
            workspace, inputs = self._prepare(call, logits, history, step)
            if out is None:
                target = call.empty(self.batch_size, np.int32)
            else:
                target = checked_out(out, (self.batch_size,), np.int32)
            if call.holds(target) and target.flags.c_contiguous:
                tuned.forward(workspace, inputs, target)
            else:
                tokens = workspace.scratch("tokens", target.shape, np.int32)
                tuned.forward(workspace, inputs, tokens)
                call.assign(target, tokens)
            return call.result(target) if out is None else out

    def probabilities(
        self, logits: Array, history: Array | None = None, step: ArrayLike = 0
    ) -> Array:
        """The distribution that a call draws from. A row that has none is NaN."""
        if self._changeable:
            raise ValueError("a changeable Sampler gives only tokens")
        with (
            Call(logits=logits, history=history, step=step) as call,
            self._lock.on(call.backend),
        ):
            workspace, inputs = self._prepare(call, logits, history, step)
            out = call.empty(inputs.logits.shape, np.float32)
            staged.forward(workspace, inputs, out)
            return call.result(out)

    def update(self, params: Params) -> None:
        """Changes the rows' settings in place, so a captured CUDA graph sees them.

        A row has room for 16 end tokens, or as many as the sampler was made with. It
        has room for as long a `logit_bias` as the sampler was made with.
        """
        if not self._changeable:
            raise ValueError("to change a Sampler, make it with changeable=True")
        columns = as_columns(params, self.batch_size)
        if (ends := columns["end_ids"].shape[1]) > self.max_end_ids:
            raise ValueError(
                f"end_ids has {ends} tokens, and this sampler has room for"
                f" {self.max_end_ids}"
            )
        if (biases := columns["biases"].shape[1]) > self._max_biases:
            raise ValueError(
                f"logit_bias has {biases:,} tokens, and this sampler has room for"
                f" {self._max_biases:,}: as many as it was made with"
            )
        self._set_columns(columns)
        # The fused kernels read only these.
        names = ["packed", "end_ids", "penalize_prompt"]
        if self._max_biases:
            names += ["biased_ids", "biases"]
        for device, workspace in self._workspaces.items():
            with use(device), Call() as call, self._lock.on(call.backend):
                for name in names:
                    call.assign(workspace.device[name], self._columns[name])

    def _set_columns(self, columns: Columns) -> None:
        end_ids = _widened(columns["end_ids"], self.max_end_ids)
        self._columns = columns | {
            "end_ids": end_ids,
            "packed": tuned.packed_settings(columns),
        }
        self._last_end_id = end_ids.max(initial=-1, keepdims=True)
        if self._max_biases:
            for name in ("biased_ids", "biases"):
                self._columns[name] = _widened(columns[name], self._max_biases)
            rows, _ = np.indices((self.batch_size, self._max_biases), np.int32)
            self._columns["biased_rows"] = rows

    def _workspace(self, call: Call) -> Workspace:
        if call.device not in self._workspaces:
            self._workspaces[call.device] = Workspace(
                call, self._columns, self._bias, self._changeable
            )
        return self._workspaces[call.device]

    def _prepare(
        self, call: Call, logits: Array, history: Array | None, step: ArrayLike
    ) -> tuple[Workspace, Inputs]:
        """Checks a call's shapes and types, and puts history and step on the device."""
        logits = checks.checked_logits(logits)
        workspace = self._workspace(call)
        rows, width = logits.shape
        if rows != self.batch_size:
            raise ValueError(
                f"logits must have the {self.batch_size} rows of this sampler's batch,"
                f" not {rows}"
            )
        vocab_size = checks.checked_vocab_size(self._vocab_size, width)
        checks.check_bias_width(workspace.bias, vocab_size, width)
        checks.check_token_ids("end_ids", self._last_end_id, vocab_size)
        if self._max_biases:
            checks.check_token_ids(
                "logit_bias", self._columns["biased_ids"], vocab_size
            )
            logits = workspace.copy("biased logits", logits, np.float32)
            names = "biased_rows", "biased_ids", "biases"
            launchers.logit_bias(logits, *(workspace.device[name] for name in names))
        history = checks.checked_history(history, rows)
        if history is not None:
            # A huge id must stay a bad one, not wrap around to a good one.
            if history.dtype.itemsize > 4:
                wide = workspace.copy("wide history", history, history.dtype)
                lowest = -1 if wide.dtype.kind == "i" else 0
                history = wide.clip(lowest, vocab_size, out=wide)
            history = workspace.input("history", history, np.int32)
        generated = self._step_on_device(call, workspace, step)
        return workspace, Inputs(logits, history, generated, vocab_size)

    def _step_on_device(
        self, call: Call, workspace: Workspace, step: ArrayLike
    ) -> Array:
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
            steps = checks.checked_setting("step", step)
        checks.check_one_or_per_row("step", steps, self.batch_size)
        # Filling, unlike copying from the host, does not wait.
        if steps.size == 1 and isinstance(steps, np.ndarray):
            filled = workspace.scratch("generated", (1,), np.int32)
            filled.fill(steps.item())
            return filled
        return workspace.input("generated", steps.reshape(-1), np.int32)


def _widened(table: np.ndarray, width: int) -> np.ndarray:
    """A table with its rows padded with -1."""
    wide = np.full((len(table), width), -1, table.dtype)
    wide[:, : table.shape[1]] = table
    return wide


def run_checked(
    forward: Forward,
    logits: Array,
    params: Params,
    history: Array | None,
    step: ArrayLike,
    bias: Array | None = None,
    vocab_size: int | None = None,
    *,
    draws: bool = True,
) -> Array:
    """Runs `forward` once, for the tokens if it `draws`, or else the probabilities.

    Unlike a `Sampler`, it waits for the GPU, to check the ids and the result.
    """
    with Call(logits=logits, history=history, step=step, bias=bias) as call:
        logits = checks.checked_logits(logits)
        rows, width = logits.shape
        history = checks.checked_history(history, rows)
        checks.check_token_ids(
            "history", history, checks.checked_vocab_size(vocab_size, width)
        )
        sampler = Sampler(params, rows, bias=bias, vocab_size=vocab_size)
        step = checks.checked_setting("step", step)
        workspace, inputs = sampler._prepare(call, logits, history, step)
        if draws:
            out = call.empty(rows, np.int32)
        else:
            out = call.empty((rows, width), np.float32)
        forward(workspace, inputs, out)

        # A row that cannot be drawn from has the token -1, or probabilities of NaN.
        failed = ~(asnumpy(out if draws else out[:, 0]) >= 0)
        if failed.any():
            row = int(failed.argmax())
            reason = _why_no_token(asnumpy(logits[row, : inputs.vocab_size]))
            raise ValueError(f"logits: row {row} {reason}")
        return call.result(out)


def _why_no_token(logits: np.ndarray) -> str:
    logits = logits.astype(np.float64)
    if (logits > np.finfo(np.float32).max).any():
        return "holds +inf"
    if np.isnan(logits).any():
        return "holds NaN"
    return "has nothing to draw: every token is masked"


def sample(
    logits: Array,
    params: Params,
    *,
    history: Array | None = None,
    step: ArrayLike = 0,
    bias: Array | None = None,
    vocab_size: int | None = None,
    fused: bool = True,
) -> Array:
    """Draws the next token of each row, as int32.

    `params` is one for the batch, or a list with one for each row. `step` is how many
    tokens have been generated. With `fused=False` each stage is a launch of its own.
    """
    forward = tuned.forward if fused else staged.forward
    return run_checked(forward, logits, params, history, step, bias, vocab_size)


def probabilities(
    logits: Array,
    params: Params,
    *,
    history: Array | None = None,
    step: ArrayLike = 0,
    bias: Array | None = None,
    vocab_size: int | None = None,
) -> Array:
    """The distribution that `sample` draws from, as float32 of the logits' shape."""
    return run_checked(
        staged.forward, logits, params, history, step, bias, vocab_size, draws=False
    )


@dataclass(frozen=True)
class Trace:
    """The tokens that `trace` drew, and every stage on the way to them."""

    tokens: Array
    stages: list[staged.Stage]


def trace(
    logits: Array,
    params: Params,
    *,
    history: Array | None = None,
    step: ArrayLike = 0,
    bias: Array | None = None,
    vocab_size: int | None = None,
) -> Trace:
    """Samples as `sample(..., fused=False)` does, and records every stage."""
    stages: list[staged.Stage] = []
    forward = partial(staged.forward, stages=stages)
    tokens = run_checked(forward, logits, params, history, step, bias, vocab_size)
    return Trace(tokens, stages)
