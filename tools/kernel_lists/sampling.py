"""The kernels of `sampling`."""

from minikernels import Kernel
from minikernels.sampling.fused.launch import CHUNKS
from minikernels.sampling.kernels import TYPES, get


def instances() -> list[Kernel]:
    """Every kernel that the launchers can ask for."""
    names = ["frequency", "top_k", "top_p", "min_p", "draw", "softmax", "plain_sampler"]
    names += ["keep_generated", "logit_bias", "top_logprobs"]
    found = [get(name) for name in names]
    for element in (*TYPES, "half2"):
        found.append(get("temperature", element))
        found.append(get("batch_temperature", element))
    for dtype in TYPES:
        found.append(get("repetition", dtype, "ADDITIVE"))
        found.append(get("repetition", dtype, "MULTIPLICATIVE"))
        found.append(get("apply_bitmask", dtype))
        found.append(get("min_length", dtype))
        found.append(get("select_and_draw", dtype))
        for chunk in CHUNKS:
            found.append(get("group_maxima", dtype, chunk))
            found.append(get("weight_histogram", dtype, chunk))
    return found
