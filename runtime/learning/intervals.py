"""How sure a mean is, when neighbouring samples may be alike."""

import numpy as np

from dslc.program import Floats

CONFIDENCE = 0.95
RESAMPLES = 2000
FEWEST_BLOCKS = 5


def block_length(values: Floats, ordered: bool) -> int:
    """The cube root of the count, or more if that suits an AR(1) series with the values' correlation."""
    count = len(values)
    if not ordered or count < 2:
        return 1
    centred = values - values.mean()
    rho = float(np.clip(centred[1:] @ centred[:-1] / (centred @ centred or 1.0), 0.0, 0.99))
    length = (count * max(1.0, 1.5 * (2 * rho / (1 - rho**2)) ** 2)) ** (1 / 3)
    return max(min(round(length), count // FEWEST_BLOCKS), 1)


def _runs(values: Floats, block: int) -> Floats:
    """The mean of the block that starts at each value, and goes round the end."""
    sums = np.cumsum(np.r_[0.0, values, values[: block - 1]])
    return (sums[block:] - sums[:-block]) / block


def standard_error(values: Floats, ordered: bool) -> float:
    """Of the mean of two values or more."""
    block = block_length(values, ordered)
    return float(_runs(values, block).std() / (len(values) / block - 1) ** 0.5)


def interval(values: Floats, block: int) -> tuple[float, float] | None:
    """For their mean by the circular block bootstrap, or None if they are too few.

    Its quantiles are widened as Student's t widens the normal's, since the blocks may be few.
    """
    from scipy.special import ndtri, stdtrit

    blocks = len(values) // block
    if blocks < FEWEST_BLOCKS:
        return None
    runs, generator = _runs(values, block), np.random.default_rng(0)
    means = [generator.choice(runs, blocks).mean() for _ in range(RESAMPLES)]
    tail = (1 + CONFIDENCE) / 2
    widening = stdtrit(blocks - 1, tail) / ndtri(tail) * (blocks / (blocks - 1)) ** 0.5
    mean = values.mean()
    low, high = mean + widening * (np.quantile(means, [1 - tail, tail]) - mean)
    return float(low), float(high)
