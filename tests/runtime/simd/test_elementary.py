"""The kernels' own log and exp, against NumPy's."""

import numpy as np

from dslc.runtime.simd.elementary import exp, log


def test_they_are_right_to_a_few_units_in_the_last_place():
    rng = np.random.default_rng(0)
    exponents = np.concatenate(
        [rng.uniform(-680, 680, 500), rng.normal(size=500) * 10.0 ** rng.integers(-12, 1, 500)]
    )
    values = np.exp(exponents)
    np.testing.assert_allclose([exp(t) for t in exponents], values, rtol=5e-16)
    np.testing.assert_allclose([log(v) for v in values], np.log(values), rtol=7e-16)


def test_nan_marks_what_is_outside_the_domain():
    assert np.isnan([*map(log, np.array([0.0, -1.0, np.inf, np.nan])), exp(np.float64("nan"))]).all()
