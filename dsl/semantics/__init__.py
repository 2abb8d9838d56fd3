"""A syntax tree and its data to a CVXPY problem."""
