"""Compiles a kernel with a call to the watcher before each access to memory."""
