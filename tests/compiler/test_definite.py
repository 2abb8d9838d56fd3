import numpy as np
import pytest
import scipy.sparse as sp

from dslc.compiler.definite import definiteness


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
def test_definiteness_allows_for_rounding_only(kind):
    factor = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
    singular = (factor @ factor.T).astype(float)
    assert [definiteness(kind(scale * singular)) for scale in (1e-9, -1e9, 0)] == [1, -1, 1]
    assert definiteness(kind(singular - 1e-3 * np.eye(40))) == 0
    assert definiteness(kind(np.array([[0.0, 1.0], [1.0, 0.0]]))) == 0
