"""Smooth convex atoms: separable curves and quadratic forms.

In the objective they are the form's own terms. Where a row holds one, cones define it.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dslc.compiler.biaffine import ONE, Biaffine
from dslc.compiler.canonical import statements
from dslc.compiler.canonical.convexity import CurvatureError, Pressure, Role, form_curvature
from dslc.compiler.canonical.draft import Draft, Squares, Use
from dslc.compiler.canonical.statements import Expanding
from dslc.compiler.signs import NEGATIVE, POSITIVE
from dslc.compiler.stage import Curves
from dslc.program import Curve, Flags

# The operation whose rule defines each curve, and the factor that turns the curve into that operation.
OPERATIONS = {
    Curve.EXP: ("exp", 1.0),
    Curve.SOFTPLUS: ("softplus", 1.0),
    Curve.NEG_LOG: ("log", -1.0),
    Curve.NEG_ENTROPY: ("entr", -1.0),
}


def curve(
    expander: Expanding, source: int, kind: Curve, argument: Biaffine, pressure: Pressure, power: float = 0.0
) -> Biaffine:
    """Placeholders for `kind` of each entry. `pressure` is the curve's monotonicity in its argument."""
    draft = expander.draft

    def define(placeholders: Biaffine, used: Flags) -> None:
        has_domain = kind >= Curve.NEG_LOG
        # As in CVXPY, a domain holds even for the entries that the model leaves out.
        if not (used | has_domain).any():
            return
        vector = argument * (used | has_domain)
        draft.use(vector, pressure)
        in_objective, in_rows = draft.uses(placeholders, Use.OBJECTIVE), draft.uses(placeholders, Use.ROW)
        # A cone implies the domain, but for that of an even power.
        bounded = has_domain & (in_objective | ~in_rows | (kind == Curve.POWER and power % 2 == 0))
        direct = _single_column(draft, vector, any_scale=kind == Curve.SQUARE)
        if has_domain:
            direct &= vector.count(vector.column == ONE) == 0
        vector = draft.name_entries(vector, (in_objective | bounded) & ~direct, source)
        if len(at := np.flatnonzero(bounded)):
            draft.constrain(-vector.take(at), False, source, at)
        if len(at := np.flatnonzero(in_objective)):
            _add_terms(draft, kind, power, vector.take(at), draft.weights(placeholders.take(at)))
        if len(at := np.flatnonzero(in_rows)):
            _add_cones(expander, source, kind, power, vector.take(at), placeholders.take(at))

    return draft.placeholders(source, np.arange(argument.size), Role.SMOOTH, define)


def _add_terms(draft: Draft, kind: Curve, power: float, vector: Biaffine, weights: Biaffine) -> None:
    linear = vector.where(vector.column != ONE)
    # w (a x + s)^2 = w a^2 (x + s / a)^2, and a = 1 for the other curves.
    scale, kinds, powers = linear.value, np.full(vector.size, kind), np.full(vector.size, float(power))
    draft.curves.append(
        Curves(linear.column, kinds, powers, weights * scale**2, vector.shift() * (1 / scale))
    )


def _add_cones(
    expander: Expanding, source: int, kind: Curve, power: float, vector: Biaffine, placeholders: Biaffine
) -> None:
    n = vector.size
    if kind == Curve.SQUARE:
        expander.draft.squares.append(Squares(placeholders.column, np.ones(n), np.ones(n, np.int64), vector))
        return
    if kind == Curve.POWER:
        definition, factor = expander.rules.operation("power", ((n,),), power), power * (power - 1)
    else:
        name, factor = OPERATIONS[kind]
        definition = expander.rules.operation(name, ((n,),))
    statements.define(expander, definition, [vector], placeholders * factor, source)


def quadratic(
    expander: Expanding, source: int, argument: Biaffine, matrix: int, pressure: Pressure
) -> Biaffine:
    """A placeholder for v'Pv, given the node of P."""
    draft, g = expander.draft, expander.graph
    definite = form_curvature(g, matrix)
    entries = expander.expand(matrix) * float(definite or 1)

    def define(placeholder: Biaffine, used: Flags) -> None:
        if not used.any():
            return
        draft.use(argument, pressure)
        if draft.uses(placeholder, Use.OBJECTIVE).any():
            weight = draft.weights(placeholder)
            _add_hessian(draft, source, argument, entries, weight, None if definite else g.texts[matrix])
        convex, concave = (draft.uses(placeholder, use).any() for use in (Use.ROW, Use.CONCAVE_IN_ROW))
        if convex and concave:
            raise CurvatureError(
                f"`{draft.sources[source].name()}` is limited from both sides, so the model is not convex: "
                "keep one of the limits"
            )
        if convex or concave:
            sign = -1.0 if concave else 1.0
            curved = argument.count(draft.roles[argument.column] > 0) > 0
            vector = draft.name_entries(argument, curved, source)
            bases = _times_root(expander, matrix, definite or sign, vector, check=not definite)
            draft.squares.append(Squares(placeholder.column, np.array([sign]), np.array([bases.size]), bases))

    role = Role.SMOOTH if definite else Role.QUADRATIC
    return draft.placeholders(source, np.zeros(1, np.int64), role, define) * float(definite or 1)


def _times_root(expander: Expanding, matrix: int, sign: float, vector: Biaffine, check: bool) -> Biaffine:
    """Rv, where R'R is the symmetric part of `sign` times a matrix. With `check`, each call tests that."""
    draft, g, n = expander.draft, expander.graph, vector.size
    if (constant := g.value(matrix)) is not None:
        root = expander.rules.root((constant + constant.T) * (sign / 2)).tocoo()
        rows, columns = (index.astype(np.int64) for index in root.coords)
        return draft.product(np.full(root.nnz, ONE), root.data, vector, columns, rows, root.shape[0])
    name = g.text = g.texts[matrix]
    symmetric = g.symmetric(matrix if sign > 0 else g.neg(matrix))
    if check:
        draft.theta.require_psd(symmetric, name() if sign > 0 else f"-({name()})")
    slots = draft.theta.lift(g.each("matrix_root", symmetric)).slot
    rows, columns = np.divmod(np.arange(n * n), n)
    return draft.product(slots, np.ones(n * n), vector, columns, rows, n)


def _add_hessian(
    draft: Draft,
    source: int,
    argument: Biaffine,
    matrix: Biaffine,
    weight: Biaffine,
    name: Callable[[], str] | None,
) -> None:
    """Add w v'Pv to the objective. Given the `name` of P, each call checks that wP is semidefinite."""
    n, terms = argument.size, np.arange(len(matrix.entry))
    # The entries of wP, one for each of P's terms.
    numbers = Biaffine(len(terms), terms, matrix.column, matrix.slot, matrix.value)
    weighted = draft.times(numbers, weight.take(np.zeros_like(terms)))
    i, j = np.divmod(matrix.entry[weighted.entry], n)
    if name:
        whole = draft.theta.node(weighted.sum_into(matrix.entry, n * n), (n, n))
        sign, text = draft.theta.signs(weight)[0], name()
        label = text if sign == POSITIVE else f"-({text})" if sign == NEGATIVE else f"{text} times its weight"
        draft.theta.require_psd(draft.theta.graph.symmetric(whole), label)

    vector = draft.name_entries(argument, ~_single_column(draft, argument, any_scale=True), source)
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


def _half_dot(draft: Draft, slope: Biaffine, shift: Biaffine) -> Biaffine:
    """Half the inner product of two vectors without columns, as one input if both hold parameters."""
    theta, g = draft.theta, draft.theta.graph
    if (shift.slot == ONE).all():
        return draft.times(shift, slope).total() * 0.5
    return theta.lift(g.reduce("sum", g.each("mul", theta.node(slope), theta.node(shift)))) * 0.5


def _single_column(draft: Draft, vector: Biaffine, any_scale: bool) -> Flags:
    """The entries that are one column, times 1 or any constant, plus a shift."""
    linear = vector.column != ONE
    simple = linear & (vector.slot == ONE) & (any_scale | (vector.value == 1))
    simple &= draft.roles[vector.column] < Role.SMOOTH  # only rows can hold such a placeholder
    return (vector.count(linear) == 1) & (vector.count(simple) == 1)
