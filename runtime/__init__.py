"""From a `Program` to a PyTorch layer. Nothing here imports CVXPY, lark or SymPy."""
