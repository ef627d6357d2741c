"""The tuned decode kernel, and the rules for picking a kernel and its splits."""
