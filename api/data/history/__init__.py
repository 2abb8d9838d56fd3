"""A table of history as samples: their features, and the values that the parameters had.

`past.read_history` gives a `Layout`, by which `later.read_later` gets the same features from a file.
"""
