"""Sparse linear algebra: orderings, the factorisation and the Newton system."""
