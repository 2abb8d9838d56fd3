"""An index or a list keeps the name of the set that it runs over."""

import numpy as np
import pytest

import dslc


@pytest.fixture
def most(tmp_path):
    def solve(constraint, products='{"a", "b"}'):
        model = tmp_path / "model.dsl"
        model.write_text(
            f'set P = {products}\nset Q = {{"b", "a"}}\nsize T = 2\nsize n = len(P)\ndata cap[P] = [1, 2]\n'
            f"var x[P, T]\nmaximize sum(x)\nsubject to\n    {constraint}\n"
        )
        return dslc.compile(model, framework="numpy")()

    return solve


@pytest.mark.parametrize(
    "constraint",
    [
        "x[p, t] <= cap[t] for p in P for t in T",
        "x[:, t] <= sum(cap[k] for k in T) for t in T",
        "x <= [cap[p] for p in P]",
        "x <= 2 * [cap[k] for k in n]",
    ],
)
def test_equal_lengths_do_not_line_two_axes_up(most, constraint):
    with pytest.raises(dslc.ModelError, match="only because both have 2 entries"):
        most(constraint)


@pytest.mark.parametrize(
    ("constraint", "products", "expected"),
    [
        ("x[k, t] <= cap[k] for k in n for t in T", '{"a", "b"}', [[1, 1], [2, 2]]),
        ("x.T <= [cap[q] for q in Q]", '{"a", "b"}', [[1, 1], [2, 2]]),
        ("x[p, t] <= cap[t] for p in P for t in range(T)", '{"a", "b"}', [[1, 2], [1, 2]]),
        ("x <= [cap[p] for p in P][0:]", '{"a", "b"}', [[1, 2], [1, 2]]),
        ("x[p, t] <= cap[t] for p in P for t in T", "{0, 1}", [[1, 2], [1, 2]]),
    ],
)
def test_what_the_model_shows_to_be_meant(most, constraint, products, expected):
    np.testing.assert_allclose(most(constraint, products), expected, atol=1e-6)
