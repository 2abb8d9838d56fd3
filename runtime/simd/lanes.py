"""The numbers of a kernel, which hold one float64 for each of WIDTH instances, and the functions on it.

Kernels are scalar-looking code, with `where` and `some` in place of branches. Given plain floats they
solve one instance, and given lanes a whole group. Nothing is reordered, or fused unasked, so both give the
same bits.
"""

from typing import Any, TypeAlias

import numpy as np

WIDTH = 8
DROPPED = 12  # without so many bits, the others fit in a mantissa, which spares a slow conversion
ROUNDER = 1.5 * 2.0**52  # adding this leaves no bits for a fraction

Real: TypeAlias = Any  # a float for each instance
Mask: TypeAlias = Any  # a bool for each instance


def where(condition: Mask, then: Real, otherwise: Real) -> Real:
    return then if condition else otherwise


def larger(a: Real, b: Real) -> Real:
    """The larger of two numbers, and `a` if either is NaN."""
    return b if b > a else a


def smaller(a: Real, b: Real) -> Real:
    """The smaller of two numbers, and `a` if either is NaN."""
    return b if b < a else a


def add_product(total: Real, a: Real, b: Real) -> Real:
    """total + a * b, in one instruction if the processor has it."""
    return total + a * b


def sum_of_lanes(value: Real) -> float:
    """For a strip of one instance's entries. See `memory.strip`."""
    return value


def largest_of_lanes(value: Real) -> float:
    return value


def some(condition: Mask) -> bool:
    """Whether the condition holds for any instance."""
    return bool(condition)


def rough_log(value: Real) -> Real:
    """log2 of a positive number to within 0.09, read off its bits."""
    return (np.float64(value).view(np.uint64) >> DROPPED) * 2.0 ** (DROPPED - 52) - 1023.0


def rough_exp(value: Real) -> Real:
    """The inverse of `rough_log`."""
    return (np.float64(value + (2.0**DROPPED + 1023.0)).view(np.uint64) << DROPPED).view(np.float64)


def nearest_whole(value: Real) -> Real:
    return (value + ROUNDER) - ROUNDER


def nowhere(like: Mask) -> Mask:
    """False for each instance of `like`."""
    return np.False_
