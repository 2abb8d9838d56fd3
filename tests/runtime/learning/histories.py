"""Small models, and histories for them."""

from functools import cache

import cvxpy as cp
import numpy as np

import dslc

QUICK = {"epochs": 1, "rate": 0.1}


@cache
def choice(sign=1, **options):
    """One of five, at the least cost or, for a negative sign, the greatest gain."""
    take, cost = cp.Variable(5, name="take", nonneg=True), cp.Parameter(5, name="cost")
    objective = (cp.Minimize if sign > 0 else cp.Maximize)(cost @ take)
    return dslc.compile(cp.Problem(objective, [cp.sum(take) == 1]), **options)


def curved_costs(samples=400):
    """Their order is linear in the features, but they are far from it, and unlike each other."""
    features = np.random.default_rng(0).normal(size=(samples, 3))
    slopes = np.array([[1, 0, 0.5, 1.2, 0.2], [0, 1, 0.5, 0.7, 0.1], [0.5, 0.5, 1, 0.9, 0.1]])
    return features, np.exp(features @ slopes)


@cache
def newsvendor(most=None, **options):
    order, rush = (cp.Variable(2, name=name, bounds=[0, most]) for name in ("order", "rush"))
    demand = cp.Parameter(2, name="demand")
    return dslc.compile(
        cp.Problem(cp.Minimize(cp.sum(order + 5 * rush)), [order + rush >= demand]), **options
    )


def stock_history(samples):
    """Features, demands whose noise has a deviation of 3, and their means."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(samples, 2))
    mean = 30 + features @ [[4, 1], [0, 3]]
    return features, mean + 3 * rng.normal(size=mean.shape), mean
