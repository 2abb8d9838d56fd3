"""Intervals and standard errors against series whose true mean and variance are known."""

import numpy as np
import pytest
from scipy.signal import lfilter

from dslc.runtime.learning import intervals


def series(correlation, count=200):
    return lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=(count, 400)))[:, 100:]


def test_blocks_let_an_interval_cover_the_mean_of_a_correlated_series_far_more_often(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 100)

    def coverage(ordered):
        found = [intervals.interval(s, intervals.block_length(s, ordered)) for s in series(0.7, 100)]
        return np.mean([low < 0 < high for low, high in found])

    assert coverage(ordered=False) < 0.6 and coverage(ordered=True) > 0.8


@pytest.mark.parametrize("correlation", [0.0, 0.6])
def test_the_standard_error_is_near_the_true_one(correlation):
    errors = [intervals.standard_error(values, ordered=True) for values in series(correlation)]
    assert np.mean(errors) == pytest.approx(1 / (1 - correlation) / 300**0.5, rel=0.15)


def test_few_values_have_no_interval():
    assert intervals.interval(np.arange(4.0), 1) is None
