"""Each shortcut in sorting and taking terms gives what dense arithmetic gives."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dslc.compiler.biaffine import Biaffine, groups


def dense(vector):
    array = np.zeros((vector.size, 4, 4))
    np.add.at(array, (vector.entry, vector.column, vector.slot), vector.value)
    return array


@pytest.mark.parametrize("scale", [1, 2**40])
@pytest.mark.parametrize("count", [0, 1, 5, 200])
def test_groups_are_the_distinct_tuples_in_order(count, scale):
    keys = np.random.default_rng(count).integers(0, 4, (3, count)) * scale - 1
    for tuples in (keys, np.unique(keys, axis=1)):
        _, first, group = np.unique(tuples, return_index=True, return_inverse=True, axis=1)
        assert_array_equal(np.concatenate(groups(*tuples)), np.append(first, group))


@pytest.mark.parametrize("terms", [0, 3, 40, 400])
@pytest.mark.parametrize("taken", [[], [7], range(30), range(29, -1, -1), [3, 3, 0] * 20])
def test_terms_are_merged_and_taken_as_in_a_dense_array(terms, taken):
    rng, entries = np.random.default_rng(terms), np.array(taken, np.int64)
    places = rng.integers(0, 30, terms), *rng.integers(-1, 3, (2, terms))
    raw = Biaffine(30, *places, rng.integers(-2, 3, terms).astype(float))
    merged = raw.merged()
    assert len(merged.value) == np.count_nonzero(dense(raw))
    assert_array_equal(dense(merged.take(entries)), dense(raw)[entries])
