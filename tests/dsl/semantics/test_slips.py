"""Models that would be valid but not what was meant are refused, and their sound neighbours are not."""

import numpy as np
import pytest

from dslc import ModelError

PRELUDE = """\
set P = {"bread", "buns", "cake"}
set Q = {"cake", "bread", "buns"}
set Years = {2030, 2031}
set Sweet in P = {"cake"}
size T = 3
size M = 3
size N = len(P)
data cap[P] = [1, 2, 30]
data kind[P] = ["plain", "plain", "sweet"]
var x[P, T]
var y[P, Q]
var z[M, T]
minimize 0
subject to
"""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x <= cap", "lines `.` up with"),
        ("y <= cap", "lines `P` up with `Q`"),
        ("x @ cap <= 1", "lines `P` up with `T`"),
        ("z <= z.T", "lines `.` up with"),
        ("var w[P, T] <= cap", "lines `P` up with `T`"),
        ('x[p] <= 0 for p in P if p != "Cake"', '"Cake" is in no set'),
        ('x[p] <= 0 for p in P if p in {"buns", "cak"}', '"cak" is in no set'),
        ('x[p] <= 0 for p in P - {"cak"}', '"cak" is in no set'),
        ('x[p, t] <= 0 for p in P for t in T if (p, t) == ("cak", 0)', '"cak" is in no set'),
        ("x <= a for a in Years if a == 2032", "2032 is in no set"),
        ('x[p] <= 0 for p in P if kind[p] == "Sweet"', 'did you mean "sweet"'),
        ("x[p, 0] <= 1 for p in P for t in T", "never uses `t`"),
        ("z[t, m] <= m for m in M for t in T", r"swapped: `z` is \[M, T\]"),
        ("x[p, t] <= 1 for p in P", "add `for t in T`"),
        ("x[prev(p)] <= 1 for p in P", 'nothing before "bread"'),
        ("x[next(p, Sweet)] <= 1 for p in P", '"bread" is not in `Sweet`'),
        ('x[next("buns")] <= 1', "which set gives the order"),
        ("param d[P] default 0", "write `else 0`"),
        ("param d[P] else cap", "one number"),
    ],
)
def test_refused(model_of, line, message):
    with pytest.raises(ModelError, match=message):
        model_of(PRELUDE + line)


@pytest.mark.parametrize(
    ("line", "entries"),
    [
        ("x.T <= cap", 9),
        ("x <= cap[0:]", 9),
        ("y <= y.T", 9),
        ("var w[N] <= y[0][0:] + sum(x, axis=1)", 3),
        ('x[p] <= 0 for p in Sweet if p != "buns"', 3),
        ('x[p] <= 0 for p in P if kind[p] != "frozen"', 9),
        ("x[p, 0] <= 1 for p in P for _ in T", 9),
        ("y[p, q] + y[q, p] <= 1 for p in P for q in Q", 9),
    ],
)
def test_accepted(model_of, line, entries):
    assert model_of(PRELUDE + line).problem.constraints[0].size == entries


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("cap[prev(p)] if p != P[0] else 0", [0, 1, 2]),
        ("cap[next(p)] if p != P[-1] else 0", [2, 30, 0]),
        ("cap[prev(prev(p))] if ord(p) > 1 else 0", [0, 0, 1]),
        ("ord(p, Q)", [1, 2, 0]),
    ],
)
def test_steps_along_a_set(model_of, value, expected):
    (default,) = model_of(f"{PRELUDE}param d[p in P] = {value}").defaults.values()
    np.testing.assert_array_equal(default, expected)


def test_else_fills_the_labels_that_are_left_out(model_of):
    (default,) = model_of(PRELUDE + 'param d[P] >= 0 else 5 = {"buns": 1}').defaults.values()
    np.testing.assert_array_equal(default, [5, 1, 5])
