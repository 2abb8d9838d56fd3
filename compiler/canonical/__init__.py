"""From the graph to a first standard form, whose numbers are affine in theta."""
