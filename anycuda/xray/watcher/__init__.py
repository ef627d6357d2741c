"""Runs a launch under the watcher, the C++ in native/ that checks every access."""
