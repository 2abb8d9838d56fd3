"""The layer on NumPy arrays, which has no derivatives."""
