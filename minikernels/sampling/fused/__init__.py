"""The tuned fused sampler. ../plain.cu is the one to read first."""
