"""The colours and fonts of every picture."""

# Distinct under the common kinds of colour blindness, and visible on white and black.
BLUE = "#3a8fd0"
ORANGE = "#e69f00"
GREEN = "#009e73"
RED = "#d55e00"
PURPLE = "#cc79a7"
GREY = "#909090"
INK = "currentColor"  # Whatever colour the notebook's theme gives to text.

MONO = "Menlo, Consolas, 'DejaVu Sans Mono', monospace"
SANS = "Helvetica, Arial, 'Liberation Sans', sans-serif"
