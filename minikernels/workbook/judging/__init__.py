"""The judge, and the kinds of exercise that it takes."""
