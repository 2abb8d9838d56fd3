"""Marking functions as kernels. They stay plain Python until a compiled one calls them."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

UNREGISTERED: list[tuple[Callable[..., Any], bool]] = []  # with numba, and whether each is to be inlined


def kernel(function: Function) -> Function:
    """Let other kernels call `function`. Code that an argument of None rules out is not compiled."""
    UNREGISTERED.append((function, False))
    return function


def inline(function: Function) -> Function:
    """A kernel that is copied into its callers. It must be small, or LLVM takes minutes."""
    UNREGISTERED.append((function, True))
    return function
