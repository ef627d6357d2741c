"""The forward pass as TensorRT-LLM arranges it: two layers, and a launch a stage."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..runtime import Array, asnumpy
from . import launchers
from .workspace import Inputs, Workspace


@dataclass(frozen=True)
class Stage:
    """One stage of one layer, and a NumPy copy of that layer's logits after it."""

    layer: str
    name: str
    ran: bool
    logits: np.ndarray = field(repr=False)


def forward(
    workspace: Workspace, inputs: Inputs, out: Array, stages: list[Stage] | None = None
) -> None:
    """Fills `out` with each row's token or, if it is a matrix, its probabilities.

    If `stages` is given, a record of each stage is appended to it.
    """
    logits = workspace.copy("logits", inputs.logits, np.float32)
    for name in ("top-k", "top-p"):
        Layer(name, workspace, inputs, stages).forward(logits, out)


@dataclass
class Layer:
    """One of the two sampling layers, which both get the whole batch.

    The top-k layer samples the rows that have a k, and the top-p layer the rest.
    """

    name: str
    workspace: Workspace
    inputs: Inputs
    stages: list[Stage] | None

    def forward(self, logits: Array, out: Array) -> None:
        skips = self.workspace.host[f"{self.name} skips"]
        self.record("start", not skips.all(), logits)
        if skips.all():  # Step 1.
            return
        if skips.any():  # Step 2: the other layer needs the logits as they were.
            logits = self.workspace.copy("layer's logits", logits, np.float32)
        self.record("copy", skips.any(), logits)
        self.temperature(logits)  # Step 3.
        self.penalties(logits)  # Step 4.
        self.min_length(logits)  # Step 5.
        self.sample(logits, out)  # Step 6.

    def temperature(self, logits: Array) -> None:
        bias = self.workspace.bias
        is_neutral = np.isin(self.workspace.host["temperature"], (0, 1)).all()
        is_needed = bias is not None or not is_neutral
        if is_needed:
            temperatures = self.workspace.device["temperature"]
            launchers.temperature(logits, temperatures, bias, self.inputs.vocab_size)
        self.record("temperature", is_needed, logits)

    def penalties(self, logits: Array) -> None:
        history = self.inputs.history
        for stage, neutral in (("repetition", 1), ("presence", 0), ("frequency", 0)):
            is_neutral = (self.workspace.host[f"{stage}_penalty"] == neutral).all()
            is_needed = history is not None and not is_neutral
            if is_needed:
                self.penalize(stage, logits, history)
            self.record(stage, is_needed, logits)

    def penalize(self, stage: str, logits: Array, history: Array) -> None:
        vocab_size = self.inputs.vocab_size
        penalties = self.workspace.device[f"{stage}_penalty"]
        if stage != "repetition":
            history = self.workspace.counted_history(self.inputs)
        if stage == "frequency":
            counts = self.workspace.scratch("counts", logits.shape, np.int32)
            launchers.frequency(logits, penalties, history, counts, vocab_size)
            return
        kind = "multiplicative" if stage == "repetition" else "additive"
        scratch = self.workspace.scratch("penalized", history.shape, np.float32)
        launchers.repetition(logits, kind, penalties, history, scratch, vocab_size)

    def min_length(self, logits: Array) -> None:
        host = self.workspace.host
        is_needed = host["min_length"].any() and host["end_ids"].size > 0
        if is_needed:
            launchers.min_length(
                logits,
                self.workspace.generated_by_row(self.inputs),
                self.workspace.device["min_length"],
                self.workspace.device["end_ids"],
                self.inputs.vocab_size,
            )
        self.record("min-length", is_needed, logits)

    def sample(self, logits: Array, out: Array) -> None:
        """Filters and draws, in this layer's rows only."""
        workspace = self.workspace
        own_rows = ~workspace.host[f"{self.name} skips"]
        skips = workspace.device[f"{self.name} skips"]
        launch = partial(launchers.block_per_row, vocab_size=self.inputs.vocab_size)
        for setting, neutral in (("top_k", 0), ("top_p", 1), ("min_p", 0)):
            is_needed = (workspace.host[setting][own_rows] != neutral).any()
            if is_needed:
                launch(setting, logits, workspace.device[setting], skips)
            self.record(setting.replace("_", "-"), is_needed, logits)
        if out.ndim == 2:
            launch("softmax", logits, out, skips)
        else:
            steps = workspace.generated_by_row(self.inputs)
            launch("draw", logits, out, workspace.device["seed"], steps, skips)
        self.record("draw", True, logits)

    def record(self, name: str, ran: bool | np.bool_, logits: Array) -> None:
        """Records a stage for `sampling.trace`."""
        if self.stages is None:
            return
        changes_logits = ran and name not in ("copy", "draw")
        if name == "start" or changes_logits:
            snapshot = asnumpy(logits)
        else:
            snapshot = self.stages[-1].logits
        self.stages.append(Stage(self.name, name, bool(ran), snapshot))
