"""Shrinking a standard form, with the way back as data."""
