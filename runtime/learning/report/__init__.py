"""A training report as one self-contained HTML page."""
