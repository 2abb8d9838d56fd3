"""Smooth convex terms of the objective: separable curves and quadratic forms."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dslc.compiler.biaffine import ONE, Biaffine
from dslc.compiler.canonical.convexity import Pressure, Role
from dslc.compiler.canonical.draft import Draft
from dslc.compiler.signs import NEGATIVE, POSITIVE
from dslc.compiler.stage import Curves
from dslc.program import Curve, Flags


def curve(
    draft: Draft, source: int, kind: Curve, argument: Biaffine, pressure: Pressure, power: float = 0.0
) -> Biaffine:
    """Placeholders for `kind` of each entry. `pressure` is the curve's monotonicity in its argument."""

    def define(placeholders: Biaffine, used: Flags) -> None:
        has_domain = kind >= Curve.NEG_LOG
        # As in CVXPY, a domain holds even for the entries that the objective leaves out.
        at = np.flatnonzero(used | has_domain)
        if not len(at):
            return
        vector = argument * (used | has_domain)
        draft.use(vector, pressure)
        direct = _single_column(vector, any_scale=kind == Curve.SQUARE)
        if has_domain:
            direct &= vector.count(vector.column == ONE) == 0
        vector = draft.name_entries(vector, (used | has_domain) & ~direct, source)
        if has_domain:
            draft.constrain(-vector, False, source, at)
        vector, weights = (
            vector.take(np.flatnonzero(used)),
            draft.weights(placeholders.take(np.flatnonzero(used))),
        )
        linear = vector.where(vector.column != ONE)
        # w (a x + s)^2 = w a^2 (x + s / a)^2, and a = 1 for the other curves.
        scale, kinds, powers = linear.value, np.full(vector.size, kind), np.full(vector.size, float(power))
        draft.curves.append(
            Curves(linear.column, kinds, powers, weights * scale**2, vector.shift() * (1 / scale))
        )

    return draft.placeholders(source, np.arange(argument.size), Role.SMOOTH, define)


def quadratic(
    draft: Draft,
    source: int,
    argument: Biaffine,
    matrix: Biaffine,
    definite: int,
    pressure: Pressure,
    name: Callable[[], str],
) -> Biaffine:
    """A placeholder for v'Pv. `definite` is 1 or -1 if P is known to be PSD or NSD, and otherwise 0."""
    n, matrix = argument.size, matrix * float(definite or 1)

    def define(placeholder: Biaffine, used: Flags) -> None:
        if not used.any():
            return
        draft.use(argument, pressure)
        weight, terms = draft.weights(placeholder), np.arange(len(matrix.entry))
        # The entries of wP, one for each of P's terms.
        numbers = Biaffine(len(terms), terms, matrix.column, matrix.slot, matrix.value)
        weighted = draft.times(numbers, weight.take(np.zeros_like(terms)))
        i, j = np.divmod(matrix.entry[weighted.entry], n)
        if not definite:
            whole = draft.theta.node(weighted.sum_into(matrix.entry, n * n), (n, n))
            sign, text = draft.theta.signs(weight)[0], name()
            label = (
                text if sign == POSITIVE else f"-({text})" if sign == NEGATIVE else f"{text} times its weight"
            )
            draft.theta.require_psd(draft.theta.graph.symmetric(whole), label)

        vector = draft.name_entries(argument, ~_single_column(argument, any_scale=True), source)
        linear, shift = vector.where(vector.column != ONE), vector.shift()
        # With v = u + s and M = wP:  v'Mv = u'Mu + (u + s/2)'(M + M')s.
        first, second = linear.column[i], linear.column[j]
        values = weighted.value * linear.value[i] * linear.value[j] * np.where(first == second, 2, 1)
        upper = np.minimum(first, second), np.maximum(first, second)
        draft.hessians.append(Biaffine.of(draft.roles.size, *upper, weighted.slot, values))
        if len(shift.entry):
            both = np.tile(weighted.slot, 2), np.tile(weighted.value, 2)
            slope = draft.product(*both, shift, np.r_[j, i], np.r_[i, j], n)
            draft.costs.append(draft.times(slope, linear).total())
            draft.costs.append(_half_dot(draft, slope, shift))

    role = Role.SMOOTH if definite else Role.QUADRATIC
    return draft.placeholders(source, np.zeros(1, np.int64), role, define) * float(definite or 1)


def _half_dot(draft: Draft, slope: Biaffine, shift: Biaffine) -> Biaffine:
    """Half the inner product of two vectors without columns, as one input if both hold parameters."""
    theta, g = draft.theta, draft.theta.graph
    if (shift.slot == ONE).all():
        return draft.times(shift, slope).total() * 0.5
    return theta.lift(g.reduce("sum", g.each("mul", theta.node(slope), theta.node(shift)))) * 0.5


def _single_column(vector: Biaffine, any_scale: bool) -> Flags:
    """The entries that are one column, times 1 or any constant, plus a shift."""
    linear = vector.column != ONE
    simple = linear & (vector.slot == ONE) & (any_scale | (vector.value == 1))
    return (vector.count(linear) == 1) & (vector.count(simple) == 1)
