// The part of CUB that kernels call. Each class uses its shared memory between the same
// barriers as NVIDIA's, so the X-ray finds storage that is used again too soon.
#pragma once
#include "block/block_load.cuh"
#include "block/block_reduce.cuh"
#include "block/block_scan.cuh"
#include "block/block_store.cuh"
#include "warp/warp_reduce.cuh"
#include "warp/warp_scan.cuh"
