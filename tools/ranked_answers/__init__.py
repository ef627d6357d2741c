"""Varied right answers to the projects of four tiers, for tools/rank_answers.py.

A module has its project's name. Its `ANSWERS` go from a label to a whole answer, and
"plain" and "tuned" are the project's solutions. library.py does each job with the
package's own kernels, and times.json has what a GPU took for them all.
"""
