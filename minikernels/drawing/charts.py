"""Axes and legends on a `Picture`, from `anycuda.drawing.charts`."""

from anycuda.drawing.charts import WIDTH, Axes, Scale, legend

__all__ = ["WIDTH", "Axes", "Scale", "legend"]
