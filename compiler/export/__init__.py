"""A lowered model as text: a Python module, an explanation or an MPS file."""
