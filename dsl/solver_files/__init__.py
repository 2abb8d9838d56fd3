"""MPS and LP files as models."""
