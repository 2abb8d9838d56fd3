"""log and exp from arithmetic alone, good to about 2e-16. The C library's take the lanes one at a time."""

import math

from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import Real, larger, nearest_whole, rough_exp, rough_log, smaller, where

LN2, LN2_REST = 0.6931471803691238, 1.9082149292705877e-10  # the first times a whole number is exact
LARGEST = 700.0  # exp takes an argument beyond this for this
_ATANH = tuple(2.0 / (2 * k + 1) for k in range(12))
_EXP = tuple(1.0 / math.factorial(k) for k in range(2, 14))


@inline
def _polynomial(c: tuple[float, ...], t: Real) -> Real:
    """With 12 coefficients from the constant on. Estrin's scheme lets the parts run side by side."""
    square = t * t
    fourth = square * square
    low = (c[0] + c[1] * t) + (c[2] + c[3] * t) * square
    middle = (c[4] + c[5] * t) + (c[6] + c[7] * t) * square
    high = (c[8] + c[9] * t) + (c[10] + c[11] * t) * square
    return low + (middle + high * fourth) * fourth


@kernel
def log(value: Real) -> Real:
    """NaN unless the value is positive and finite."""
    valid = (value > 1e-300) & (value < 1e300)
    value = where(valid, value, 1.0)
    exponent = nearest_whole(rough_log(value))
    mantissa = value * rough_exp(-exponent)
    t = (mantissa - 1.0) / (mantissa + 1.0)
    series = _polynomial(_ATANH, t * t)
    return where(valid, exponent * LN2 + (t * series + exponent * LN2_REST), math.nan)


@kernel
def exp(value: Real) -> Real:
    clipped = smaller(larger(where(value == value, value, 0.0), -LARGEST), LARGEST)
    exponent = nearest_whole(clipped * (1.0 / LN2))
    rest = (clipped - exponent * LN2) - exponent * LN2_REST
    series = 1.0 + rest + rest * rest * _polynomial(_EXP, rest)
    return where(value == value, series * rough_exp(exponent), value)
