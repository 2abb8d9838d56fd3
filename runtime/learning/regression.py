"""Scaling and least squares, from the training samples."""

from typing import NamedTuple

import numpy as np

from dslc.program import Floats
from dslc.runtime.learning.forecaster import Scaling

CONSTANT = 1e-13  # a feature whose spread is below this share of its mean varies only by rounding
COLLINEAR = 1e-10  # a direction with less than this share of the largest variance is left out


class Regression(NamedTuple):
    scaling: Scaling  # whose outputs have a mean of 0 and a spread of 1
    linear: Floats  # the least-squares weights of least norm, between the scaled features and outputs
    whitening: Floats  # makes the scaled features uncorrelated
    noise: Floats  # each scaled output's root mean squared residual


def regress(features: Floats, outputs: Floats) -> Regression:
    """Both are (samples, entries, numbers)."""
    rows = len(features) * features.shape[1]
    x, y = features.reshape(rows, -1 if features.size else 0), outputs.reshape(rows, -1)
    mean, spread, scale = x.mean(0), x.std(0), y.std(0)
    scaling = Scaling(mean, np.where(spread > CONSTANT * abs(mean), spread, np.inf), y.mean(0), scale)
    z = scaling.standardise(x)
    y = (y - scaling.offset) / np.where(scale > 0, scale, 1.0)

    variances, directions = np.linalg.eigh(z.T @ z / rows)
    kept = variances > COLLINEAR * variances.max(initial=0.0)
    whitening = directions[:, kept] / np.sqrt(variances[kept]) @ directions[:, kept].T
    linear = whitening @ whitening @ (z.T @ y / rows)
    return Regression(scaling, linear, whitening, (y - z @ linear).std(0))
