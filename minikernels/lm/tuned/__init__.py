"""The tuned kernels, and the steps and graphs that use them."""
