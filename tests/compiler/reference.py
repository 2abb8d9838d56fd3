"""Solve a program's form with another solver, and compare with CVXPY on the problem as it was written."""

import warnings
from contextlib import suppress
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_allclose

from dslc.compiler.frontend.model import from_cvxpy
from dslc.compiler.lower import lower
from dslc.program import Cone, Cones, Curve, Program
from dslc.runtime.model.graph import Graph, validate
from dslc.runtime.numpy.namespace import NUMPY, quietly

LOOSE = {"solver": "CLARABEL", "use_quad_obj": False}
TIGHT = {"solver": "CLARABEL", "tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}


@dataclass
class Answer:
    status: str
    objective: float = np.nan
    values: np.ndarray | None = None
    duals: np.ndarray | None = None


def compiled(objective, constraints=()) -> Program:
    return lower(from_cvxpy(cp.Problem(objective, list(constraints))))


def size(program: Program) -> tuple[int, int, int]:
    """Rows, columns and bounds."""
    return program.form.b.shape[0], program.form.c.shape[0], len(program.form.bounds.signs)


def joined(arrays) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(np.ravel(x.toarray() if sp.issparse(x) else x) for x in arrays)])


@quietly
def evaluate(program: Program, nodes, parameters, variables=()) -> list[np.ndarray]:
    batches = ([np.array(x, float)[None] for x in group] for group in (parameters, variables))
    return [np.asarray(value[0]) for value in Graph(NUMPY, program.graph, nodes).evaluate(*batches)]


def _solve(problem: cp.Problem) -> str:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for options in [{"solver": "HIGHS"}] if problem.is_mixed_integer() else (TIGHT, LOOSE):
            # CVXPY fails on some quadratic objectives that it can solve as cones.
            with suppress(NotImplementedError):
                problem.solve(ignore_dpp=True, canon_backend="SCIPY", **options)
            if problem.status not in (None, "user_limit"):
                break
    return problem.status.removesuffix("_inaccurate")


def _curve(curve: int, power: float, t: cp.Expression) -> cp.Expression:
    if curve == Curve.POWER:
        return cp.power(t, power, approx=False) / (power * (power - 1))
    return [cp.square, cp.exp, cp.logistic, lambda t: -cp.log(t), lambda t: -cp.entr(t)][curve](t)


def _cones(cones: Cones, x: cp.Expression) -> list[cp.Constraint]:
    constraints, starts = [], x.size - cones.entries + cones.sizes.cumsum() - cones.sizes
    for kind, length in set(zip(cones.kinds, cones.sizes)):
        chosen = (cones.kinds == kind) & (cones.sizes == length)
        lines = starts[chosen, None] + np.arange(length)
        if kind == Cone.SECOND_ORDER:
            constraints.append(cp.SOC(x[lines[:, 0]], x[lines[:, 1:]], axis=1))
        elif kind == Cone.ROTATED:
            u, v = x[lines[:, :1]], x[lines[:, 1:2]]
            constraints.append(cp.SOC((u + v)[:, 0], cp.hstack([u - v, 2**0.5 * x[lines[:, 2:]]]), axis=1))
        elif kind == Cone.EXPONENTIAL:
            constraints.append(cp.ExpCone(*(x[at] for at in lines.T)))
        elif kind == Cone.POWER:
            constraints.append(cp.PowCone3D(*(x[at] for at in lines.T), cones.powers[chosen]))
        else:
            i, j = np.indices((int(np.sqrt(2 * length)),) * 2)
            place = np.maximum(i, j) * (np.maximum(i, j) + 1) // 2 + np.minimum(i, j)
            constraints += [cp.multiply(np.where(i == j, 1, 0.5**0.5), x[at[place]]) >> 0 for at in lines]
    return constraints


def solve_form(program: Program, parameters) -> Answer:
    form, theta = program.form, np.append(joined(evaluate(program, program.inputs, parameters)), 1)
    (m, n, k), terms = size(program), form.terms
    # One more column, held at 0, since CVXPY cannot solve a problem without any.
    integer = np.flatnonzero(form.integer)
    x = cp.Variable(n + 1, integer=(integer,) if len(integer) else False)
    A = sp.csr_array((form.A.values @ theta, (form.A.rows, form.A.columns)), (m + 1, n + 1)).tolil()
    A[m, n] = 1
    B = sp.csr_array((form.bounds.signs, (np.arange(k), form.bounds.columns)), (k + 1, n + 1))
    rows = A.tocsr() @ x == np.append(form.b @ theta, 0)
    bounds = B @ x >= np.append(form.bounds.limits @ theta, -1)
    cost = (form.offset @ theta)[0] + np.append(form.c @ theta, 0) @ x
    if len(form.Q.rows):
        upper = sp.csr_array((form.Q.values @ theta, (form.Q.rows, form.Q.columns)), (n + 1, n + 1))
        cost += cp.quad_form(x, upper + sp.triu(upper, 1).T, assume_PSD=True) / 2
    weights, shifts = terms.weights @ theta, terms.shifts @ theta
    for curve, power in set(zip(terms.curves, terms.powers)):
        at = (terms.curves == curve) & (terms.powers == power)
        cost += weights[at] @ _curve(curve, power, x[terms.columns[at]] + shifts[at])
    problem = cp.Problem(cp.Minimize(cost), [rows, bounds, *_cones(form.cones, x[:n])])
    if (status := _solve(problem)) != "optimal":
        return Answer(status)
    answer = Answer(status, problem.solution.opt_val * (-1 if program.maximise else 1))
    answer.values = program.primal @ np.append(x.value[:n], 1)
    if not len(integer):
        duals = program.dual @ np.r_[-rows.dual_value[:m], bounds.dual_value[:k], theta]
        floor = joined(np.full(c.shape, 0 if c.inequality else -np.inf) for c in program.constraints)
        answer.duals = np.maximum(duals, floor)
    return answer


def split(flat: np.ndarray, declarations) -> list[np.ndarray]:
    ends = np.cumsum([np.prod(d.shape, dtype=int) for d in declarations], dtype=int)
    return [part.reshape(d.shape) for part, d in zip(np.split(flat, ends), declarations)]


def assert_well_formed(program: Program) -> None:
    """Everything that `Program`'s docstrings promise."""
    form, (m, n, _) = program.form, size(program)
    validate(
        NUMPY, program.graph, [p.shape for p in program.parameters], [v.shape for v in program.variables]
    )
    slots = sum(np.prod(program.graph[k].shape, dtype=int) for k in program.inputs)
    maps = form.offset, form.c, form.Q.values, form.A.values, form.b, form.bounds.limits
    for affine in (*maps, form.terms.weights, form.terms.shifts):
        assert affine.shape[1] == slots + 1 and affine.data.all() and np.isfinite(affine.data).all()
    for matrix in (form.A, form.Q):
        assert (np.diff(matrix.columns * (m + n) + matrix.rows) > 0).all()
        assert np.diff(matrix.values.indptr).all()
    assert (form.Q.rows <= form.Q.columns).all() and (np.diff(form.bounds.columns) >= 0).all()
    slack = np.flatnonzero(form.A.columns >= n - form.slacks)
    assert len(slack) == len(set(form.A.rows[slack])) == len(set(form.A.columns[slack])) == form.slacks
    assert form.A.values[slack].nnz == form.slacks and (form.A.values[slack].data == -1).all()
    first_cone = n - form.cones.entries
    assert form.b[form.A.rows[slack[form.A.columns[slack] < first_cone]]].nnz == 0
    assert form.c[first_cone:].nnz == 0 and (form.bounds.columns < first_cone).all()
    assert form.cones.entries <= form.slacks and (form.cones.sizes > 1).all()
    limits = form.bounds.limits
    floored = (form.bounds.signs > 0) & (abs(limits[:, :-1]).sum(axis=1) == 0) & (limits.sum(axis=1) >= 0)
    has_domain = np.flatnonzero(form.terms.curves >= Curve.NEG_LOG)
    assert np.isin(form.terms.columns[has_domain], form.bounds.columns[floored]).all()
    assert form.terms.shifts[has_domain].nnz == 0


def dual_of(constraint: cp.Constraint) -> np.ndarray:
    """CVXPY's dual, with the parts of a cone's joined as a layer joins them."""
    parts, axis = constraint.dual_value, getattr(constraint, "axis", None)
    if axis is None:
        return np.array(parts)
    if all(np.ndim(part) < 2 for part in parts):
        return np.hstack(parts)
    return np.column_stack(parts) if axis else np.vstack(parts)


def agree(objective, constraints=(), values=True, duals=True, like=None) -> Program:
    """Compile, and check against CVXPY at the parameters' values. `like` is an objective that it accepts."""
    model = from_cvxpy(cp.Problem(objective, list(constraints)))
    program = lower(model)
    assert_well_formed(program)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        parameters = [joined([p.value]).reshape(p.shape) for p in model.parameters]
        answer, problem = solve_form(program, parameters), cp.Problem(like or objective, list(constraints))
        assert answer.status == _solve(problem)
        if answer.status != "optimal":
            return program
        expected = joined(v.value for v in model.variables)
    (written,) = evaluate(program, [program.objective], parameters, split(answer.values, program.variables))
    assert_allclose([answer.objective, written], problem.solution.opt_val, rtol=1e-6, atol=1e-6)
    if values:
        assert_allclose(answer.values[: len(expected)], expected, atol=2e-4)
    if duals and answer.duals is not None:
        assert_allclose(answer.duals, joined(map(dual_of, constraints)), atol=1e-3)
    return program


def parameter(*shape: int, low: float = -1.0, high: float = 1.0, seed: int = 0, **attributes) -> cp.Parameter:
    return cp.Parameter(shape, value=np.random.default_rng(seed).uniform(low, high, shape), **attributes)


def covariance(n: int, seed: int = 0) -> np.ndarray:
    factor = np.random.default_rng(seed).normal(size=(n, n))
    return factor @ factor.T / n + np.eye(n) / 2
