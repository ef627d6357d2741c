"""The judge, and the kinds of exercise that it takes.

An exercise states its `Inputs`. The `Judge` draws cases from those, runs the answer on
each under the X-ray, and shrinks the first that fails. A `Case` says whether one call
was right. Whatever finds a fault raises `Wrong`, which becomes the `Verdict`.
"""
