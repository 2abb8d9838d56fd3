"""Short and long columns are numbered alike, and as a search of a list would number them."""

import numpy as np
import pytest

from dslc.data import numbering

COLUMNS = {
    "integers": np.array([7, 1, 7, 0, 10**12]),
    "floats": np.array([1.0, 0.5, 7.0, 0.5, 1.0]),
    "truths": np.array([True, False, True, True, False]),
    "mixed": np.array(["7", 7, "a", 0.5, "a"], object),
}


@pytest.mark.parametrize("longest_short", [0, 5])
@pytest.mark.parametrize("keys", COLUMNS)
@pytest.mark.parametrize("kind", COLUMNS)
def test_rows_are_numbered_in_order_of_first_appearance(monkeypatch, kind, keys, longest_short):
    monkeypatch.setattr(numbering, "LONG", longest_short)
    second = np.array([0, 0, 0, 1, 0])
    rows, wanted = (list(zip(COLUMNS[name].tolist(), second.tolist())) for name in (kind, keys))
    distinct = [row for k, row in enumerate(rows) if row not in rows[:k]]

    numbered = numbering.Numbering([COLUMNS[kind], second])
    assert numbered.codes.tolist() == [distinct.index(row) for row in rows]
    found = numbered.look_up([COLUMNS[keys], second])
    assert found.tolist() == [distinct.index(row) if row in distinct else -1 for row in wanted]
