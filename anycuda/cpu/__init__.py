"""The CPU back end: clang compiles the CUDA, and a worker runs threads as fibers."""
