"""The cone K that the slacks must lie in. `product.py` is the interface, and each kind of cone has a file."""
