"""CUDA source: scanning it, tidying pasted code, and the text that compilers get."""
