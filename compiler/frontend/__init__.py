"""From CVXPY's objects to a graph of nodes. Only this folder uses CVXPY's internals."""
