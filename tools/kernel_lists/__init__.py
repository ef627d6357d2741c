"""The kernels that CI compiles for every GPU.

Each module has a topic's `instances()`.
"""
