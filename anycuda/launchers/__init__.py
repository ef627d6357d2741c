"""For functions that launch kernels: argument checks, kernels by name, and copies."""
