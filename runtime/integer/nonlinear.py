"""Integer models with a curved objective or cones, which HiGHS does not take. Nodes are solved in batches."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from dslc.program import Bounds, Curve, Flags, Floats, Form, Matrix
from dslc.program.parts import without_cones
from dslc.runtime.integer.branching import Tree
from dslc.runtime.integer.cones import ConeRows
from dslc.runtime.integer.nodes import EMPTY, UNKNOWN, Relaxed, Unbounded, is_doubtful, solve_tightened
from dslc.runtime.integer.region import OUTWARD, Region
from dslc.runtime.integer.search import Search
from dslc.runtime.integer.tightening import without_large_numbers
from dslc.runtime.ipm.relaxation import Relaxation, with_more_inputs
from dslc.runtime.ipm.solver import OBJECTIVE, STATUS
from dslc.status import Status

NODES_AT_A_TIME = 32
STEPS_BETWEEN_GUESSES = 16
TIE = 2e-11  # the usual relative error of the kernel's objective
ROUNDING = 1e-14  # and the least that it ever is
UNMOVED = 1e-9  # moving x by this much changes the curved terms by less than the kernel's own error


class CurvedSearch:
    """`region` is any of the form's regions, which all have one pattern."""

    def __init__(self, form: Form, region: Region) -> None:
        wider = _over_any_region(without_cones(form), region)
        self._cones = ConeRows(form) if form.cones.entries else None
        if self._cones:
            wider = self._cones.added_to(wider)
        self._relaxation = Relaxation(wider)
        for nodes in (1, 2):  # one node and several have a kernel each: compile both before the clock starts
            self._relaxation(np.zeros((nodes, wider.c.shape[1] - 1)))
        terms = form.terms
        steep = (terms.curves == Curve.NEG_LOG) | ((terms.curves == Curve.POWER) & (terms.powers < 0))
        self._steep = np.isin(np.arange(len(region.integer)), terms.columns[steep])  # infinite at 0

    def solve(self, search: Search, region: Region, cost: Floats, theta: Floats) -> None:
        box = region.box.copy()
        box[0] = np.maximum(box[0], np.where(self._steep & region.integer, 1.0, -np.inf))
        region = replace(region, box=box)
        objective = self._objective(region, cost, theta, search.constant)
        tree = Tree(search, region, objective, objective.relax, NODES_AT_A_TIME)
        while tree.can_grow:
            tree.grow(STEPS_BETWEEN_GUESSES)
            if not search.finished:
                tree.guess()

    def has_ray_from(self, x: Floats, region: Region, cost: Floats, theta: Floats) -> bool:
        """Whether a model with cones, in which x is feasible, is known to be unbounded.

        A cone's ray may pass no other integer point. So a ray counts only if it moves no integer, or
        moves nothing in a cone and is thus a polyhedron's.
        """
        assert self._cones
        objective = self._objective(region, cost, theta, 0.0)
        try:
            for held in (region.integer, self._cones.columns):
                objective.minimise(replace(region, box=np.where(held, x, region.box)))
        except Unbounded:
            return True
        return False

    def _objective(self, region: Region, cost: Floats, theta: Floats, constant: float) -> "_CurvedObjective":
        return _CurvedObjective(self._relaxation, self._cones, self._steep, region, cost, theta, constant)


class _CurvedObjective:
    def __init__(
        self,
        relaxation: Relaxation,
        cones: ConeRows | None,
        steep: Flags,
        region: Region,
        cost: Floats,
        theta: Floats,
        constant: float,
    ) -> None:
        self._relaxation = relaxation
        self._cones = cones
        self._steep = steep
        self._region = region
        self._cost = cost
        self._theta = theta
        self._constant = constant
        self._inputs = self._inputs_for(region)
        size = len(region.integer)
        self._node_places = len(self._inputs) - 2 * size + np.flatnonzero(np.tile(region.integer, 2))

    def relax(self, nodes: list[Floats]) -> list[Relaxed]:
        region = self._region
        inputs = np.tile(self._inputs, (len(nodes), 1))
        inputs[:, self._node_places] = np.reshape(nodes, (len(nodes), len(self._node_places)))
        return [
            solve_tightened(self, region.within(node)) if is_doubtful(relaxed, region, node) else relaxed
            for node, relaxed in zip(nodes, self._solve(inputs))
        ]

    def minimise(self, region: Region) -> Relaxed:
        if (region.box[1, self._steep] <= 0).any():
            return EMPTY
        (relaxed,) = self._solve(self._inputs_for(region)[None])
        return self._minimise_roughly(region) if relaxed is UNKNOWN else relaxed

    def value(self, relaxed: Relaxed, x: Floats) -> float | None:
        """With cones there is none, so that a point is taken only from a solve with its integers fixed."""
        if self._cones or relaxed.x is None or abs(x - relaxed.x).max() > UNMOVED:
            return None
        return relaxed.bound + float(self._cost @ (x - relaxed.x))

    def error(self, value: float, x: Floats) -> float:
        """It is relative to the value with or without the constant, whichever is the smaller."""
        return max(TIE * min(abs(value), abs(value + self._constant)), ROUNDING * abs(value))

    def _minimise_roughly(self, region: Region) -> Relaxed:
        """Leave out what may have defeated the kernel. That gives a bound, and mostly the same optimum."""
        rough = without_large_numbers(region)
        try:
            (relaxed,) = self._solve(self._inputs_for(rough)[None])
        except Unbounded:
            return UNKNOWN
        if (x := relaxed.x) is None or region.has_big_m:  # then x only shows where to branch
            return relaxed
        missed = region.broken(x) & (rough.limits != region.limits).any(axis=0)
        inside = ((region.box[0] <= x) & (x <= region.box[1])).all()
        return relaxed if inside and not missed.any() else Relaxed(relaxed.bound)

    def _inputs_for(self, region: Region) -> Floats:
        return np.concatenate([self._theta, region.values, region.limits.ravel(), region.box.ravel()])

    def _solve(self, inputs: Floats) -> list[Relaxed]:
        size = len(self._steep)
        if self._cones:
            of_cones, broken = self._cones.inputs(self._theta, inputs[:, -2 * size :].reshape(-1, 2, size))
            points, states = self._relaxation(np.hstack([inputs, of_cones]))
            states[broken, STATUS] = Status.INFEASIBLE
        else:
            points, states = self._relaxation(inputs)
        if (states[:, STATUS] == Status.UNBOUNDED).any():
            raise Unbounded
        statuses, values = states[:, STATUS].tolist(), states[:, OBJECTIVE].tolist()
        failures = {float(Status.INFEASIBLE): EMPTY}
        return [
            Relaxed(value, x) if status == Status.OPTIMAL else failures.get(status, UNKNOWN)
            for status, value, x in zip(statuses, values, points[:, :size])
        ]


def _over_any_region(form: Form, region: Region) -> Form:
    """The form's objective without its constant, over a region whose values, limits and box follow theta."""
    size = len(region.integer)
    rows = len(region.starts)
    entries = len(region.rows)
    form, numbers = with_more_inputs(form, entries + 2 * (rows + size))
    width = numbers.shape[1]
    slacks = size + np.arange(rows)

    def nothing(count: int) -> sparse.csr_array:
        return sparse.csr_array((count, width))

    minus_one = sparse.csr_array((-np.ones(rows), (np.arange(rows), np.full(rows, width - 1))), (rows, width))
    columns = np.concatenate([region.columns, slacks])
    order = np.argsort(columns, kind="stable")
    values = sparse.vstack([numbers[:entries], minus_one], "csr")
    A = Matrix(np.concatenate([region.rows, np.arange(rows)])[order], columns[order], values[order])

    bounded = np.concatenate([np.tile(slacks, 2), np.tile(np.arange(size), 2)])
    signs = np.concatenate([np.repeat(-OUTWARD, rows), np.repeat(-OUTWARD, size)])
    order = np.argsort(bounded, kind="stable")
    limits = sparse.csr_array(sparse.diags_array(signs) @ numbers[entries:])
    return replace(
        form,
        offset=nothing(1),
        c=sparse.vstack([form.c[:size], nothing(rows)], "csr"),
        A=A,
        b=nothing(rows),
        bounds=Bounds(bounded[order], signs[order], limits[order]),
        integer=np.append(region.integer, np.zeros(rows, dtype=bool)),
        slacks=rows,
    )
