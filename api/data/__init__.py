"""Sets and values from Python objects and files, matched by label."""
