"""From a `Program` to a PyTorch layer. Nothing here imports CVXPY, lark or SymPy."""

from dslc.runtime.layer import Layer
from dslc.runtime.solution import Solution
from dslc.runtime.targets import build, load

__all__ = ["Layer", "Solution", "build", "load"]
