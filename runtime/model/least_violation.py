"""For infeasible instances, the best of the decisions that violate the constraints least.

One solve finds the least violation. Another adds the violation to the objective, at a price that rises until
the least is reached. To hold the violation at its least by a constraint would leave no interior, and so no
multipliers to differentiate with.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from dslc.program import Floats, Program
from dslc.program.instance import with_one
from dslc.runtime.ipm.solver import STATUS, Solver
from dslc.runtime.model.elastic import elastic_programs
from dslc.runtime.model.solution_maps import Continuous, Settings, SolutionMap
from dslc.runtime.model.surrogate import Surrogate
from dslc.runtime.simd.vectors import Map
from dslc.status import Status, has_no_point

FIRST_PRICE = 10.0  # times the objective's largest coefficient
PRICE_RISE = 30.0
ROUNDS = 9
# By what share of itself, and of the decision's size, the violation may exceed the least.
AIM, ACCEPTED = 1e-9, 1e-6


class LeastViolation:
    """The outputs are every variable and then the violation. A priced theta ends in the price."""

    def __init__(self, program: Program) -> None:
        self._programs = elastic_programs(program)
        least, priced = self._programs
        self._solvers = [Solver(p.form, p.primal.shape[0], p.primal) for p in self._programs]
        self.least = Continuous(self._solvers[0], Map.of(least.primal))
        self.priced = Continuous(self._solvers[1], Map.of(priced.primal))
        self._program = program

    @cached_property
    def smoothed(self) -> SolutionMap:
        """`priced`, with the surrogate gradient."""
        priced = self._programs[1]
        is_variable = np.arange(priced.primal.shape[0]) < priced.primal.shape[0] - 1
        return Surrogate(priced, self._solvers[1], sparse.diags_array(1.0 * is_variable) @ priced.primal)

    @cached_property
    def _integer(self) -> list[SolutionMap]:
        from dslc.runtime.model.integer_optimum import IntegerOptimum

        return list(map(IntegerOptimum, self._programs, self._solvers))

    def solve(self, thetas: Floats, settings: Settings, integer: bool) -> tuple[Floats, Floats, Floats]:
        """The outputs, the states and the prices. The settings are a search's or a `Mode`'s."""
        least, priced = self._integer if integer else (self.least, self.priced)
        thetas = np.column_stack([thetas, self._first_prices(thetas)])
        outputs, states = least.solve(settings, [thetas], False)
        violations = outputs[:, -1].copy()
        sizes = violations + abs(outputs).max(1) / outputs.shape[1]
        first_codes = states[:, STATUS].copy()
        rows = np.flatnonzero(~has_no_point(first_codes))
        states[rows, STATUS] = Status.NOT_CONVERGED
        prices = thetas[:, -1].copy()
        for _ in range(ROUNDS):
            if not len(rows):
                break
            found, ends = priced.solve(settings, [thetas[rows]], False)
            excess = (found[:, -1] - violations[rows]) / np.maximum(sizes[rows], AIM)
            codes = ends[:, STATUS]
            unsolved = states[rows, STATUS] == Status.NOT_CONVERGED
            states[rows[unsolved & (codes == Status.UNBOUNDED)], STATUS] = Status.UNBOUNDED
            good = excess <= ACCEPTED
            outputs[rows[good]], states[rows[good]] = found[good], ends[good]
            prices[rows[good]] = thetas[rows[good], -1]
            rows = rows[~(excess <= AIM) & (codes >= 0)]
            thetas[rows, -1] *= PRICE_RISE
        stopped = (abs(first_codes) == Status.FEASIBLE) & (states[:, STATUS] == Status.OPTIMAL)
        states[stopped, STATUS] = first_codes[stopped]
        return outputs, states, prices

    def _first_prices(self, thetas: Floats) -> Floats:
        form = self._program.form
        coefficients = sparse.vstack([form.c, form.Q.values, form.terms.weights]) @ with_one(thetas)
        largest = abs(coefficients).max(0, initial=0.0)
        return FIRST_PRICE * np.where(largest > 0, largest, 1.0)
