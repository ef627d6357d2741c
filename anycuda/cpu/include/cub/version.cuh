// The version whose names the CPU device's CUB has: both cub::Max and cuda::maximum.
#pragma once

#define CUB_MAJOR_VERSION 2
#define CUB_MINOR_VERSION 8
#define CUB_VERSION 200800
