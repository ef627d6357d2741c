"""Readers' copies of the chapters: handing them out, and updating them."""
