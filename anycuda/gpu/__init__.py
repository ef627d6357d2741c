"""The GPU back end: NVRTC compiles, the driver launches, and CuPy owns the memory."""
