"""Models with many rows and few columns, against Clarabel."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from scipy import sparse

import dslc

ROWS, COLUMNS = 600, 60  # so a column has about 35 entries, and is not dense
TIGHT = {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}


def tall_matrix(rng, rows=ROWS):
    entries = rng.normal(size=3 * rows), (np.arange(rows).repeat(3), rng.integers(COLUMNS, size=3 * rows))
    return sparse.csr_array(entries, (rows, COLUMNS))


def tall_model(kind):
    rng = np.random.default_rng(0)
    A, c, dense = tall_matrix(rng), rng.normal(size=COLUMNS), rng.normal(size=(3, COLUMNS))
    x, t, extra = cp.Variable(COLUMNS), cp.Variable(ROWS), cp.Variable(2)
    b = cp.Parameter(ROWS, value=rng.uniform(0.5, 1.5, ROWS))
    pairs = cp.Variable((20, 20), nonneg=True)
    assigned = [cp.sum(pairs, 0) == 1, cp.sum(pairs, 1) <= 1.5 + x[:20]]
    objective, constraints = {
        "LP": (c @ x, [A @ x <= b]),
        "QP": (cp.sum_squares(x - c), [A @ x <= b]),
        "coupled QP": (cp.quad_form(x, dense.T @ dense + np.eye(COLUMNS)) + 3 * c @ x, [A @ x <= b]),
        "dense rows": (c @ x, [A @ x <= b, dense[:2] @ x == 0, dense[2] @ x <= -1]),
        "sparse equalities": (c @ x, [A @ x <= b, tall_matrix(rng, 15) @ x == 0]),
        "dense columns": (c @ x + cp.sum(extra), [A @ x + rng.normal(size=(ROWS, 2)) @ extra <= b]),
        "parametric matrix": (c @ x, [cp.multiply(b, A @ x) <= 1]),
        "a wide part": (c @ x + cp.sum(cp.multiply(rng.random((20, 20)), pairs)), [A @ x <= b, *assigned]),
        "least squares": (cp.sum_squares(A @ x - b), [x >= 0]),
        "L1": (cp.norm1(A @ x - b), []),
        "epigraph": (cp.sum(t), [A @ x - b <= t, b - A @ x <= t]),
        "SVM": (cp.sum(cp.pos(b - A @ x)) + cp.sum_squares(x), []),
    }[kind]
    return cp.Problem(cp.Minimize(objective), constraints), b, x


def by_clarabel(problem, b, x, value):
    b.value = value
    problem.solve(cp.CLARABEL, ignore_dpp=True, **TIGHT)
    return x.value


def factor_entries(layer):
    return len(layer.model.solver.plan.kkt.pattern.lower.unknowns)


@pytest.mark.parametrize(
    "kind",
    [
        *("LP", "QP", "coupled QP", "dense rows", "sparse equalities", "dense columns", "parametric matrix"),
        *("a wide part", "least squares", "L1", "epigraph", "SVM"),
    ],
)
def test_a_tall_model_has_a_small_factor_and_the_right_point_and_gradient(kind):
    problem, b, x = tall_model(kind)
    layer, value, rng = dslc.compile(problem, [b], x).eval(), b.value, np.random.default_rng(1)
    assert factor_entries(layer) < 12 * ROWS  # the normal equations have over 100 for each row

    given = torch.tensor(value, requires_grad=True)
    weights, step = rng.normal(size=COLUMNS), 1e-5 * rng.normal(size=ROWS)
    point = layer(given)
    point.backward(torch.tensor(weights))
    above, below = (by_clarabel(problem, b, x, value + side * step) for side in (1, -1))
    assert point.tolist() == pytest.approx((above + below) / 2, abs=1e-6)
    assert given.grad.numpy() @ step == pytest.approx(weights @ (above - below) / 2, rel=1e-3)


def test_columns_of_a_wide_part_are_still_eliminated_by_hand():
    rng = np.random.default_rng(0)
    x, many = cp.Variable(COLUMNS), cp.Variable(400, nonneg=True)
    rules = [tall_matrix(rng) @ x <= 1, tall_matrix(rng, 400).T @ many == x]
    plan = dslc.compile(cp.Problem(cp.Minimize(cp.sum(x) + cp.sum(many)), rules)).model.solver.plan
    assert np.count_nonzero(plan.kkt.unknowns >= 0) == COLUMNS


def test_an_equality_is_eliminated_after_its_columns():
    """Before them its pivot would be zero."""
    plan = dslc.compile(tall_model("sparse equalities")[0]).model.solver.plan
    positions, columns = (
        np.argsort(plan.kkt.pattern.order),
        plan.kkt.unknowns.repeat(np.diff(plan.column_starts)),
    )
    equality = ~np.isin(plan.rows, plan.rows[columns < 0])
    assert equality.any()
    assert (positions[plan.rows[equality]] > positions[columns[equality]]).all()


def test_a_model_is_refused_only_if_neither_side_fits(monkeypatch):
    problem = tall_model("LP")[0]
    entries = factor_entries(dslc.compile(problem))
    monkeypatch.setattr("dslc.runtime.linalg.ordering.MAX_ENTRIES", entries)
    assert factor_entries(dslc.compile(problem)) == entries
    monkeypatch.setattr("dslc.runtime.linalg.ordering.MAX_ENTRIES", entries - 1)
    with pytest.raises(dslc.ModelError, match="too large"):
        dslc.compile(problem)


def test_projectnet_projects_onto_a_tall_set():
    rng = np.random.default_rng(0)
    A, x, c = tall_matrix(rng), cp.Variable(COLUMNS, bounds=[-1, 1]), cp.Parameter(COLUMNS)
    problem = cp.Problem(cp.Minimize(c @ x), [A @ x <= 1, cp.sum(x) == 1])
    point = dslc.compile(problem, target="projectnet").eval()(rng.normal(size=COLUMNS)).detach().numpy()
    assert (A @ point).max() <= 1 + 1e-3
    assert point.sum() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("width", [1e-2, 1e-3])
def test_the_smoothed_point_shrinks_with_a_tall_set(width):
    rng = np.random.default_rng(0)
    A, (centre, c), x = tall_matrix(rng), rng.normal(size=(2, COLUMNS)), cp.Variable(COLUMNS)
    b = cp.Parameter(ROWS)
    layer = dslc.compile(cp.Problem(cp.Minimize(c @ x), [A @ x <= b]), smoothing=0.1)
    wide, thin = ((layer(A @ centre + room).numpy() - centre) / room for room in (0.03, width))
    assert thin == pytest.approx(wide, abs=0.01 * abs(wide).max())
