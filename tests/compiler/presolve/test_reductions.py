"""Each pass removes what it should, and the way back gives optimal values and duals."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from dslc.compiler.frontend.model import Model, from_cvxpy
from dslc.compiler.lower import trace
from tests.compiler.reference import agree, compiled, parameter, size, solve_form, split

a = np.array([1.0, 3.0, -2.0])


def test_an_inequality_on_one_entry_is_a_bound_even_with_a_parametric_limit():
    x, p = cp.Variable(3), parameter(3)
    assert size(agree(cp.Minimize(a @ x), [-3 * x <= 4 + p, x / 2 <= 2 + p])) == (0, 3, 6)


@pytest.mark.parametrize("goal", [-9, 9])
def test_proportional_rows_share_a_slack(goal):
    x, p = cp.Variable(3), parameter()
    rules = [a @ x <= 2 + p, -0.1 * a @ x <= 1, 7 * a @ x <= 100, (a + [0, 0, 1e-9]) @ x <= 50]  # noqa: RUF005
    assert size(agree(cp.Minimize(cp.sum_squares(x - goal * a)), rules)) == (2, 5, 4)


def test_only_the_tightest_constant_bound_stays():
    x = cp.Variable(3, nonneg=True)
    assert size(agree(cp.Minimize(a @ x), [x >= 0.5, x >= -1, x <= 3, 2 * x <= 4])) == (0, 3, 6)


def test_fixed_columns_go_and_their_duals_are_reduced_costs():
    x, y, c = cp.Variable(3), cp.Variable(3), parameter(3)
    rules = [2 * x[0] == 1, x[1:] >= 0.3, x[1:] <= 0.3, x + y == c, cp.sum(x) + a @ y <= 4, a @ x <= 9]
    program = agree(cp.Minimize(c @ x + cp.sum_squares(y)), rules, duals=False)
    assert size(program) == (4, 4, 1)
    assert_duals_are_optimal(cp.Minimize(c @ x + a @ y), rules)


def test_a_range_of_no_width_is_an_equality():
    x = cp.Variable(3)
    assert size(agree(cp.Minimize(cp.sum_squares(x)), [a @ x <= 1, a @ x >= 1], duals=False)) == (1, 3, 0)


def test_a_form_may_have_nothing_left():
    x = cp.Variable(2)
    assert size(agree(cp.Minimize(parameter(2) @ x), [x[0] == 0.1, x[0] + 3 * x[1] == 0.7])) == (0, 0, 0)


@pytest.mark.parametrize(
    "rules",
    [
        lambda x: [x == 1, x == 2],
        lambda x: [x == 1, x <= 0],
        lambda x: [x >= 1, x <= 0],
        lambda x: [x == 1, cp.sum(x) <= 1],
        lambda x: [a @ x == 1, 2 * a @ x == 2.001],
        lambda x: [x >= 0, 0 * x[0] >= 1],
    ],
)
def test_an_infeasible_model_compiles_and_stays_infeasible(rules):
    x = cp.Variable(3)
    assert solve_form(compiled(cp.Minimize(0), rules(x)), []).status == "infeasible"


def test_an_integer_is_not_fixed_at_a_fraction():
    x = cp.Variable(integer=True)
    assert size(compiled(cp.Minimize(x), [2 * x == 1])) == (1, 1, 0)


def assert_duals_are_optimal(objective, constraints):
    """Duals need not be unique, so check that their Lagrangian's minimum is the optimum."""
    model = from_cvxpy(cp.Problem(objective, constraints))
    program = agree(objective, constraints, values=False, duals=False)
    answer = solve_form(program, [p.value for p in model.parameters])
    if answer.status != "optimal":
        return
    duals = split(answer.duals, program.constraints)
    lagrangian = objective.expr + sum(cp.sum(cp.multiply(y, c.expr)) for y, c in zip(duals, constraints))
    box = [cp.abs(v) <= 50 for v in model.variables]
    assert_allclose(cp.Problem(cp.Minimize(lagrangian), box).solve("CLARABEL"), answer.objective, atol=1e-4)


def random_model(seed):
    """Small integer data, so that fixed columns, ranges and repeated rows are common and feed each other."""
    rng = np.random.default_rng(seed)
    x, point, p = cp.Variable(5), rng.integers(-2, 3, 5), cp.Parameter(value=1.0)
    rows = rng.integers(-2, 3, (6, 5)) * (rng.random((6, 5)) < 0.4)
    rows = np.vstack([rows, np.eye(5), rows[0] + rows[1]])
    rules = [x >= -4, x <= 4]
    for row in rows[rng.integers(0, len(rows), rng.integers(2, 10))]:
        row = row * rng.choice([1, -1, 2, 0.3])
        gap = row @ x - row @ point + (rng.random() < 0.1) * (p * x[0] - point[0])
        room = rng.choice([0, 0, 0, 1, 1, 2]) + (rng.random() < 0.15) * (p - 1) - (rng.random() < 0.02)
        rules += [[gap == 0], [gap <= room], [cp.abs(gap) <= room], [gap <= 0, gap >= 0]][rng.integers(4)]
    loss = (rng.normal(size=5) + p) @ x + rng.integers(2) * cp.square(x[4]) + rng.integers(2) * cp.pos(x[3])
    return cp.Minimize(loss), rules


@pytest.mark.parametrize("seed", range(40))
def test_random_degenerate_models(seed):
    assert_duals_are_optimal(*random_model(seed))


def test_the_trace_says_what_went_and_where_the_rest_came_from():
    x = cp.Variable(3, name="x", nonneg=True)
    rules = [x[0] == 1, a @ x <= 5, x <= 4]
    problem = cp.Problem(cp.Minimize(cp.pos(x[1] - x[2])), rules)
    result = trace(
        Model(problem, (), (x,), constraint_names={rules[1].id: "room"}, labels={x.id: (tuple("abc"),)})
    )
    assert [entry.name for entry in result.passes] == ["canonicalise", "rows_to_bounds", "drop_fixed_columns"]
    assert list(map(str, result.passes[2].removed_columns)) == ["x[a]"]
    assert list(map(str, result.passes[2].removed_rows)) == ["constraint0"]
    assert [origin.kind for origin in result.rows] == ["constraint", "atom"]
    assert list(map(str, result.columns))[:2] == ["x[b]", "x[c]"] and result.columns[3].name == "room"
    assert list(map(str, result.bounds))[:2] == ["x[b]", "constraint2[1]"]
    assert (len(result.rows), len(result.columns), len(result.bounds)) == size(result.program)
