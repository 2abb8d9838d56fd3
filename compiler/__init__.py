"""From a CVXPY problem to a `Program`."""
