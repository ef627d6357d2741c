"""Turns the watcher's tables into a report's findings, counters and values."""
