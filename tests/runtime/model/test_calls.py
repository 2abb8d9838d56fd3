"""Arguments, batches, results and errors of a call."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from torch.testing import assert_close

import dslc
from dslc import Status


def nearest(variables=None, **options):
    """Projects `goal` onto the points that sum to `total` and lie in [0, 2]."""
    x, spare = cp.Variable(3, name="x"), cp.Variable(name="spare")
    goal, total = cp.Parameter(3, name="goal"), cp.Parameter(name="total", nonneg=True)
    rules = [cp.sum(x) == total, x >= 0, x <= 2, spare == 6 - total]
    return dslc.compile(cp.Problem(cp.Minimize(cp.sum_squares(x - goal)), rules), None, variables, **options)


GOAL = torch.tensor([1.0, 1.2, 0.8], dtype=torch.float64)


def test_a_list_of_variables_gives_a_named_tuple_and_a_bare_one_a_tensor():
    decision = nearest()(total=3.3, goal=GOAL)
    assert decision._fields == ("x", "spare") and decision["x"] is decision.x is decision[0]
    assert_close(decision.x, GOAL + 0.1)
    assert_close(nearest("spare")(GOAL, total=3.3), torch.tensor(2.7, dtype=torch.float64))
    assert nearest(["x"])(GOAL, 3.3)._fields == ("x",)


def test_batch_dimensions_broadcast_and_a_shared_input_sums_its_gradients():
    goals = (GOAL + torch.linspace(0, 0.1, 4).view(4, 1, 1)).requires_grad_()
    totals = torch.linspace(2.5, 3.5, 5, dtype=torch.float64, requires_grad=True)
    x = nearest("x")(goals, totals)
    assert_close(x, goals + ((totals - goals.sum(-1)) / 3)[..., None])
    x[..., 0].sum().backward()
    assert_close(totals.grad, torch.full((5,), 4 / 3, dtype=torch.float64))
    assert_close(goals.grad, torch.tensor([2, -1, -1], dtype=torch.float64).expand(4, 1, 3) * 5 / 3)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_results_have_the_dtype_of_the_tensors_or_float32(dtype):
    solution = nearest().solve(GOAL.to(dtype), 3.0)
    assert {solution.values.x.dtype, solution.duals[0].dtype, solution.objective.dtype} == {
        torch.promote_types(dtype, torch.float32)
    }
    assert not solution.status.is_floating_point() and solution.status.shape == ()


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((GOAL,), {}, "no value was given for `total`"),
        ((GOAL, 1, 2), {}, "got 3 values"),
        ((GOAL,), {"totl": 1}, "no parameter is called `totl`"),
        ((GOAL, 1), {"total": 1}, "`total` was given twice"),
        ((GOAL[:2], 1), {}, r"`goal` has shape \(2,\), but must have \(3,\)"),
        ((GOAL.expand(2, 3), torch.ones(5)), {}, r"`goal` has \(2,\), `total` has \(5,\)"),
        (
            (GOAL, torch.tensor([1.0, -2.0])),
            {},
            "`total` is declared to be at least 0, but it is -2 in instance 1",
        ),
        (([1, float("nan"), 2], 1), {}, r"`goal` must not be NaN, but entry \[1\]"),
        (([1, float("inf"), 2], 1), {}, "`goal` must be finite"),
        (("text", 1), {}, "`goal` must be a tensor"),
        ((GOAL * 1j, 1), {}, "`goal` must be real"),
    ],
)
def test_a_bad_argument_is_named(args, kwargs, message):
    with pytest.raises(dslc.InputError, match=message):
        nearest()(*args, **kwargs)


@pytest.mark.parametrize(
    ("attributes", "value", "message"),
    [
        ({"nonpos": True}, [[-1, 0], [0, 1]], "at most 0"),
        ({"bounds": [0, 3]}, [[1, 4], [0, 1]], "at most 3"),
        ({"integer": True}, [[1, 0.5], [0, 1]], "whole number"),
        ({"symmetric": True}, [[1, 2], [0, 1]], "symmetric"),
        ({"PSD": True}, [[1, 2], [2, 1]], "positive semidefinite, but an eigenvalue is -1"),
        ({"diag": True}, [[1, 2], [0, 1]], "at most 0"),
    ],
)
def test_a_value_that_breaks_its_declaration_is_refused(attributes, value, message):
    x, M = cp.Variable((2, 2)), cp.Parameter((2, 2), name="M", **attributes)
    with pytest.raises(dslc.InputError, match=f"`M` is declared.*{message}"):
        dslc.compile(cp.Problem(cp.Minimize(cp.sum_squares(x - M))))(np.array(value))


def test_a_value_that_breaks_convexity_or_arithmetic_is_refused():
    x, share = cp.Variable(), cp.Parameter(name="share")
    layer = dslc.compile(cp.Problem(cp.Minimize((1 - share) * cp.square(x) - x / share)))
    assert layer(0.5).item() == pytest.approx(2)
    with pytest.raises(dslc.InputError, match="convex only where"):
        layer(1.5)
    with pytest.raises(dslc.InputError, match="`share` must be finite"):
        layer(0.0)


@pytest.mark.parametrize(
    "options", [{"smoothing": -1}, {"on_failure": "skip"}, {"smothing": 1}, {"target": "x"}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(dslc.InputError, match=next(iter(options))):
        nearest(**options)


def test_a_failure_names_its_instances():
    with pytest.raises(dslc.SolveError, match=r"instance \(0, 1\), \(1, 1\): INFEASIBLE") as caught:
        nearest()(GOAL, torch.tensor([[3.0, 7.0], [2.0, 9.0]]))
    assert caught.value.failures == {(0, 1): Status.INFEASIBLE, (1, 1): Status.INFEASIBLE}


def test_a_failed_instance_gives_nan_and_spoils_no_gradient():
    layer, goal = nearest(on_failure="nan"), GOAL.clone().requires_grad_()
    totals = torch.tensor([3.3, 7.0], dtype=torch.float64, requires_grad=True)
    for losses in (layer.objective(layer(goal, totals), goal, totals), layer.solve(goal, totals).objective):
        assert losses.isnan().tolist() == [False, True]
        by_goal, by_total = torch.autograd.grad(losses.nansum(), (goal, totals))
        assert_close(by_goal, torch.full_like(GOAL, -0.2))
        assert by_total.tolist() == pytest.approx([0.2, 0])


@pytest.mark.parametrize("sense", [cp.Minimize, cp.Maximize])
def test_a_problem_without_parameters_gives_the_duals_of_cvxpy(sense):
    x = cp.Variable(4)
    rules = [
        np.array([[1, 2, 1, 0], [3, 1, 0.5, 1]]) @ x <= np.array([4, 6]),
        x >= -1,
        x[3] == 0.5,
        cp.sum(x) == 2,
    ]
    problem = cp.Problem(sense(np.array([1, 3, -1, 2]) @ x), rules)
    solution = dslc.compile(problem).solve()
    assert solution.objective.item() == pytest.approx(problem.solve(cp.CLARABEL))
    for ours, rule in zip(solution.duals, rules):
        np.testing.assert_allclose(ours, rule.dual_value, atol=1e-6)


@pytest.mark.parametrize("smoothing", [0.0, 0.4])
def test_a_problem_that_presolve_empties_still_works(smoothing):
    x, c = cp.Variable(2), cp.Parameter(2)
    layer = dslc.compile(cp.Problem(cp.Minimize(c @ x), [x == np.array([1, 2])]), smoothing=smoothing)
    assert layer(torch.ones(3, 2)).tolist() == [[1, 2]] * 3
    assert layer.solve([3.0, 4.0]).duals[0].tolist() == [-3, -4]


def test_the_objective_asks_for_a_variable_that_is_not_returned():
    layer = nearest("spare")
    with pytest.raises(dslc.InputError, match="needs `x`"):
        layer.objective(layer(GOAL, 3.0), GOAL, 3.0)


def test_a_factor_that_would_not_fit_is_refused_with_an_estimate(monkeypatch):
    monkeypatch.setattr("dslc.runtime.linalg.ordering.MAX_ENTRIES", 2000)
    x, rng = cp.Variable(900), np.random.default_rng(0)
    rows = sum(np.eye(300)[rng.integers(300, size=900)].T * rng.uniform(1, 2, 900) for _ in range(2))
    with pytest.raises(dslc.ModelError, match=r"too large: its factorisation needs about \S+ entries"):
        dslc.compile(cp.Problem(cp.Minimize(cp.sum(x)), [rows @ x == 1, x >= 0]))


def test_pandas_inputs_are_matched_by_label(tmp_path):
    model = tmp_path / "nearest.dsl"
    model.write_text('set S = {"a", "b"}\nparam goal[S]\nvar x[S]\nminimize sum_squares(x - goal)\n')
    layer = dslc.compile(model)
    assert layer(pd.Series({"b": 1.0, "a": 10.0})).tolist() == pytest.approx([10, 1])
    assert layer(pd.Series([1.0, 10.0])).tolist() == pytest.approx([1, 10])
    np.testing.assert_allclose(layer(pd.DataFrame({"b": [1.0, 2.0], "a": [3.0, 4.0]})), [[3, 1], [4, 2]])
    with pytest.raises(dslc.InputError, match="`goal` lacks label 'a'"):
        layer(pd.Series({"b": 1.0, "c": 10.0}))


@pytest.fixture
def hourly(tmp_path):
    model = tmp_path / "hourly.dsl"
    model.write_text("set H = {9, 10}\nparam goal[H] >= 0\nvar x[H]\nminimize sum_squares(x - goal)\n")
    return dslc.compile(model)


def test_a_table_may_have_numbers_as_text_headings_and_nullable_columns(hourly):
    table = pd.DataFrame({"10": [1, 2], "9": [3.5, 4.5]}).convert_dtypes()
    np.testing.assert_allclose(hourly(table), [[3.5, 1], [4.5, 2]])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([1, -2], r"at least 0, but entry \[10\] is -2"),
        ([1, None], r"must not be NaN, but entry \[10\]"),
        (pd.DataFrame({"a": [1, 2]}, index=[9, 10]), "lacks label 9: that axis has 'a'"),
        (pd.DataFrame({"11": [3], "9": [1], "10": [2]}), "has the unknown label '11'"),
        (pd.DataFrame({"9": [1], "10": ["many"]}), 'is "many", not a number'),
        ([[1, 2], [3]], "every row as long as the others"),
        ([torch.ones((), requires_grad=True)] * 2, "torch.stack"),
    ],
)
def test_a_bad_value_on_a_labelled_axis_is_explained(hourly, value, message):
    with pytest.raises(dslc.InputError, match=message):
        hourly(value)


@pytest.mark.parametrize("density", [0.02, 0.5])
def test_the_objective_of_a_matrix_times_the_decision(density):
    rng = np.random.default_rng(0)
    matrix = scipy.sparse.random_array((20, 30), density=density, rng=rng, format="csr")
    x, c = cp.Variable(30, bounds=[0, 1]), cp.Parameter(20)
    layer = dslc.compile(cp.Problem(cp.Minimize(c @ (matrix @ x))))
    decision, cost = rng.random((5, 30)), rng.normal(size=(5, 20))
    np.testing.assert_allclose(layer.objective(decision, cost), (cost * (decision @ matrix.T)).sum(1))
