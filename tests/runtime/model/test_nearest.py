"""With on_failure="nearest", an infeasible instance gives the best of the decisions that violate least."""

import cvxpy as cp
import jax
import numpy as np
import pytest
import torch

import dslc

COST = np.array([3.0, 1.0, 2.0])


def dispatch(framework="torch", on_failure="nearest", integer=False, curved=0.0, **options):
    x = cp.Variable(3, bounds=[0, 4], integer=integer)
    cost, demand, line = cp.Parameter(3), cp.Parameter(), cp.Parameter()
    objective = cost @ x + (curved * cp.sum_squares(x) if curved else 0)
    problem = cp.Problem(cp.Minimize(objective), [cp.sum(x) == demand, 2 * (x[0] + x[1]) <= 2 * line])
    return dslc.compile(
        problem, [cost, demand, line], x, framework=framework, on_failure=on_failure, **options
    )


def tensors(*values):
    return [torch.tensor(np.array(value), dtype=torch.float64, requires_grad=True) for value in values]


@pytest.mark.parametrize("kind", ["linear", "quadratic", "integer", "conic"])
def test_the_decision_is_that_of_two_solves_in_turn(kind):
    checked = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        A, E, cost = rng.integers(-3, 4, (6, 5)), rng.integers(-2, 3, (2, 5)), rng.normal(size=5) * 100
        limits, targets = rng.integers(-9, 3, 6), rng.integers(-5, 5, 2)
        x, b = cp.Variable(5, bounds=[0, 3], integer=kind == "integer"), cp.Parameter(6)
        objective = cost @ x + (40 * cp.sum_squares(x) if kind == "quadratic" else 0)
        constraints = [A @ x <= b, E @ x == targets, cp.maximum(x[0], x[1]) <= -0.5]
        violation = cp.sum(cp.pos(A @ x - limits)) + cp.norm1(E @ x - targets) + cp.maximum(x[0], x[1]) + 0.5
        if kind == "conic":
            constraints.append(cp.SOC(x[2], x[3:] + 1))
            violation += cp.pos(cp.norm(x[3:] + 1) - x[2])
        layer = dslc.compile(
            cp.Problem(cp.Minimize(objective), constraints), framework="numpy", on_failure="nearest"
        )
        solution = layer.solve(limits)
        solver = cp.HIGHS if kind == "integer" else cp.CLARABEL
        least = cp.Problem(cp.Minimize(violation)).solve(solver)
        best = cp.Problem(cp.Minimize(objective), [violation <= least + 1e-7]).solve(solver)
        x.value = solution.values
        checked += solution.status == dslc.Status.INFEASIBLE
        assert [solution.violation, violation.value] == pytest.approx([least, least], abs=1e-5)
        assert solution.objective == pytest.approx(best, abs=0.3 if kind == "conic" else 1e-2)
        assert np.array_equal(layer(limits), solution.values)
    assert checked == 6


@pytest.mark.parametrize("options", [{}, {"smoothing": 0.1}, {"curved": 1.0}, {"integer": True}])
def test_feasible_instances_keep_their_values_and_gradients(options):
    results = []
    for on_failure in ("nan", "nearest"):
        inputs = tensors([COST] * 2, [5.0, 11.0], [3.0, 3.0])
        decision = dispatch(on_failure=on_failure, **options)(*inputs)
        (decision @ torch.tensor([1.0, -2.0, 5.0]).double()).sum().backward()
        results.append([decision[0], *(given.grad[0] for given in inputs)])
    assert all(map(torch.equal, *results))
    assert decision[1].tolist() == pytest.approx([1, 2, 4] if "curved" in options else [0, 3, 4], abs=1e-6)


def test_the_decision_and_the_violation_have_their_derivatives():
    layer = dispatch(curved=1.0).eval()

    def results(*inputs):
        solution = layer.solve(*inputs)
        return layer(*inputs), solution.values, solution.violation, solution.objective

    inputs = tensors(COST, [5.0, 11.0], 3.0)
    assert torch.autograd.gradcheck(results, inputs, eps=1e-4, atol=1e-4, check_forward_ad=True)
    solution = layer.solve(*inputs)
    assert solution.violation.tolist() == pytest.approx([0, 4]) and solution.status.tolist() == [0, 1]
    assert solution.duals[0].isnan().tolist() == [False, True] and not solution.timed_out.any()


def test_a_linear_cost_still_learns_where_the_instance_is_infeasible():
    cost, demand, line = tensors([1.2, 1.0, 2.0], 11.0, 3.0)
    dispatch()(cost, demand, line)[0].backward()
    assert cost.grad[0] < -0.01 and cost.grad[1] > 0.01


def test_an_integer_violation_has_the_gradient_of_the_relaxation():
    inputs = tensors(COST, [5.0, 11.0], 3.0)
    solution = dispatch(integer=True).solve(*inputs)
    solution.violation.sum().backward()
    assert solution.values.tolist() == [[0, 3, 2], [0, 3, 4]] and not solution.values.requires_grad
    assert inputs[1].grad.tolist() == pytest.approx([0, 1], abs=1e-6)


def test_it_works_under_transforms():
    demands = np.array([5.0, 11.0])
    layer = dispatch("jax")
    slope = jax.jit(jax.vmap(jax.grad(lambda demand: layer.solve(COST, demand, 3.0).violation)))
    assert slope(demands).tolist() == pytest.approx([0, 1], abs=1e-6)
    module = dispatch()
    mapped = torch.vmap(lambda demand: module(torch.tensor(COST), demand, 3.0))(torch.tensor(demands))
    assert mapped.numpy() == pytest.approx(np.array([[0, 3, 2], [0, 3, 4]]), abs=1e-6)


def test_other_settings_give_no_violation_for_a_failure():
    violation = dispatch("numpy", "raise").solve(COST, [5.0, 11.0], 3.0).violation
    assert np.array_equal(violation, [0, np.nan], equal_nan=True)


def test_limits_that_cross_and_unbounded_instances_still_raise():
    low, cost = cp.Parameter(), cp.Parameter()
    x, y = cp.Variable(name="x", bounds=[low, 1]), cp.Variable(name="y", nonneg=True)
    layer = dslc.compile(cp.Problem(cp.Minimize(x + cost * y)), [low, cost], on_failure="nearest")
    with pytest.raises(dslc.SolveError, match="x >= 2\n  x <= 1"):
        layer(2.0, 1.0)
    with pytest.raises(dslc.SolveError, match="run away:\n  y"):
        layer(0.0, -1.0)


def test_a_limit_on_squares_is_violated_in_its_own_units():
    x, limit = cp.Variable(2, name="x", bounds=[0, 1]), cp.Parameter()
    near = (cp.sum_squares(x - 3) <= limit).set_label("near")
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.sum(x)), [near]), on_failure="nearest", framework="numpy")
    solution = layer.solve(1.0)
    assert solution.violation == pytest.approx(7, abs=1e-5)
    assert solution.values == pytest.approx([1, 1], abs=1e-4)
    assert layer.diagnose(5.0).conflict == ["near", "x[0] <= 1", "x[1] <= 1"]


@pytest.mark.parametrize(
    ("declaration", "constraint", "made"),
    [
        ("var make in [0, cap]", "2 * make >= 16", 5),
        ("var make >= cap", "2 * make <= 4", 5),
        ("var make in [0, 2 * cap - 4]", "2 * make == 18", 6),
    ],
)
def test_a_declared_limit_that_is_a_parameter_holds(tmp_path, declaration, constraint, made):
    model = tmp_path / "capped.dsl"
    model.write_text(f"param cap\n{declaration}\nminimize make\nsubject to\n    {constraint}\n")
    dslc.compile(model, on_failure="nearest", framework="numpy").save(tmp_path / "capped.safetensors")
    solution = dslc.load(tmp_path / "capped.safetensors", framework="numpy").solve(5.0)
    assert (solution.values, solution.violation) == pytest.approx((made, 6))


def test_declared_limits_that_conflict_raise(tmp_path):
    model = tmp_path / "capped.dsl"
    model.write_text("param cap\nvar make in [0, cap]\nminimize make\n")
    with pytest.raises(dslc.SolveError):
        dslc.compile(model, on_failure="nearest", framework="numpy")(-1.0)
