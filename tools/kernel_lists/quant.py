"""The kernels of `quant`."""

from minikernels import Kernel
from minikernels.quant.kernels import get


def instances() -> list[Kernel]:
    """Every kernel, and between them every type and width."""
    kernels = []
    boxes = {"BM": 64, "BN": 128, "SPLITS": 2, "WEIGHT_STAGES": 4, "INPUT_STAGES": 4}
    for dtype, bits, arch in (("float16", 4, 75), ("bfloat16", 8, 80)):
        tiles = {
            "TILES": 2,
            "WARPS": 4,
            "PER_LANE": 16,
            "BLOCKS_PER_SM": 2,
            "WHOLE_STAGES": bits == 4,
            "X_ROWS": 16,
        }
        kernels += [
            get("plain", dtype, bits),
            get("unpack", dtype, bits),
            get("gemv", "float32", bits, GROUP_SIZE=64, LANES=32, BM=4),
            get("gemv", dtype, bits, arch=arch, GROUP_SIZE=64, LANES=32, BM=1),
            get("tensor_core", dtype, bits, arch=arch, GROUP_SIZE=64, BM=16, **tiles),
            get("hopper", dtype, bits, arch=90, GROUP_SIZE=64, GROUPS=4, **boxes),
        ]
    return kernels
