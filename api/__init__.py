"""dslc compiles optimisation models to differentiable PyTorch layers."""

from dslc.errors import Error, InputError, ModelError, SolveError
from dslc.status import Status

__all__ = ["Error", "InputError", "ModelError", "SolveError", "Status"]
