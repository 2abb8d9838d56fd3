"""Text to a syntax tree, and the checks that need no data. Nothing here imports NumPy."""
