"""The GPUs for which a time can be estimated."""

import json
from dataclasses import dataclass
from pathlib import Path

# tools/estimate_tables.py writes it.
CALIBRATED = Path(__file__).with_name("gpus.json")


@dataclass(frozen=True)
class GPU:
    """A GPU's sizes and speeds. Each rate is for the whole GPU and one microsecond."""

    name: str
    is_calibrated: bool
    arch: int
    sms: int
    l1_kib: int  # With shared memory.
    # Rates.
    dram_bytes: float
    l2_sectors: float
    load_lines: float  # Requests to the L2, each for one line of 128 bytes.
    store_lines: float
    atomic_lines: float
    queue_turns: float  # Atomics on one address. One on a float takes two turns.
    wavefronts: float  # Through the L1 and shared memory.
    slots: float  # Simple instructions, each for a whole warp.
    tensor_flops: float
    block_starts: float
    # The slots that one such instruction takes.
    float64: float
    function: float
    division: float
    # Times.
    launch_us: float
    dram_us: float
    l2_us: float
    cycle_us: float
    l1_cycles: float
    barrier_cycles: float

    @property
    def flops(self) -> float:
        """The peak in float32: a multiply-add on each of 32 lanes in every slot."""
        return 64 * self.slots


# From NVIDIA's data sheet (40 SMs, 8.1 and 65 TFLOPS), and from "Dissecting the NVidia
# Turing T4 GPU via Microbenchmarking" by Jia and others (220 GB/s from DRAM, 1,270 from
# the L2, and both caches' latencies). The rest are an H200's, scaled to a T4.
_T4 = GPU(
    name="T4",
    is_calibrated=False,
    arch=75,
    sms=40,
    l1_kib=96,
    dram_bytes=220e3,
    l2_sectors=1270e3 / 32,
    load_lines=21e3,
    store_lines=9.6e3,
    atomic_lines=13e3,
    queue_turns=940,
    wavefronts=40 * 1590 / 2,  # An SM of Turing moves 64 bytes a cycle.
    slots=8.1e6 / 64,
    tensor_flops=65e6,
    block_starts=420,
    float64=32,
    function=4.5,
    division=17,
    launch_us=1.5,
    dram_us=0.36,
    l2_us=188 / 1590,
    cycle_us=1 / 1590,
    l1_cycles=32,
    barrier_cycles=27,
)
GPUS = {
    **{name: GPU(**each) for name, each in json.loads(CALIBRATED.read_bytes()).items()},
    "T4": _T4,
}


def gpu_named(card: object) -> GPU:
    name = card.strip().upper() if isinstance(card, str) else None
    if name not in GPUS:
        raise ValueError(f"card must be one of {', '.join(GPUS)}, not {card!r}")
    return GPUS[name]
