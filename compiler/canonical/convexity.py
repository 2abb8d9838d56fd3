"""The judge of convexity, for CVXPY's models and the language's alike.

A convex atom stands in its expression as placeholder columns, which the solver is free to make larger than
the atom. That is exact wherever the model pushes them down. Checking so for every use is the composition rule
of disciplined convex programming, entry by entry. A concave atom is the negative of a convex one.
"""

from enum import IntEnum

import numpy as np

from dslc.compiler.biaffine import ONE, Biaffine, groups
from dslc.compiler.canonical.theta import Theta
from dslc.compiler.definite import definiteness
from dslc.compiler.nodes import VARIABLES, Builder
from dslc.compiler.origins import Origins
from dslc.compiler.signs import EITHER, NEGATIVE, POSITIVE
from dslc.errors import ModelError
from dslc.program import Indices, Node


class CurvatureError(ModelError):
    """A term is not known to be convex."""


class Role(IntEnum):
    """What a column stands for."""

    PLAIN = 0
    EPIGRAPH = 1  # a convex atom that rows define
    SMOOTH = 2  # a convex curve: a term where the objective holds it, and defined by a cone where a row does
    QUADRATIC = 3  # a quadratic form whose curvature only a call can tell


class Pressure(IntEnum):
    """Which way the model pushes an expression. For an atom's argument, this is the atom's monotonicity."""

    DOWN = 1  # it is minimised, limited from above, or inside an increasing atom, so it must be convex
    UP = -1  # the reverse, so it must be concave
    BOTH = 0  # it is in an equality, or inside an atom that both rises and falls, so it must be affine


def towards_zero(sign: int) -> Pressure:
    """The pressure on an argument of this sign inside an atom that grows with its magnitude."""
    return {EITHER: Pressure.BOTH, NEGATIVE: Pressure.UP}.get(sign, Pressure.DOWN)


def check_use(
    vector: Biaffine, roles: Indices, origins: Origins, pressure: Pressure, in_objective: bool, theta: Theta
) -> tuple[Indices, Indices]:
    """Refuse a placeholder that would be pushed up. `roles` and `origins` describe each term's column.

    Where that depends on the sign of a parameter, each call of the layer is made to check it. Returns the
    placeholders that this use needs to be convex, and the quadratic forms that it needs to be concave.
    """
    # In the objective a quadratic form is judged together with its weight, when it is defined.
    convex = np.flatnonzero((roles != Role.PLAIN) & ((roles != Role.QUADRATIC) | (not in_objective)))
    terms, origins = vector.at(convex), origins.take(convex)
    if pressure == Pressure.BOTH:
        raise CurvatureError(
            f"`{origins[0].name}` is not linear, so the model is not convex where it must equal something or "
            "is the argument of a function that both rises and falls: use an inequality, or integer "
            "variables to choose between its pieces"
        )
    # The weight of one placeholder in one entry is a sum of terms, one for each slot of theta.
    first, group = groups(terms.column, terms.entry)
    weights = Biaffine.of(len(first), group, np.full_like(group, ONE), terms.slot, pressure * terms.value)
    signs, origins = theta.signs(weights), origins.take(first)
    concave = (roles[convex[first]] == Role.QUADRATIC) & (signs == NEGATIVE)
    signs[concave] = POSITIVE
    if len(wrong := np.flatnonzero(signs == NEGATIVE)):
        raise CurvatureError(
            f"`{origins[wrong[0]].name}` bends the wrong way, so the model is not known to be convex: a "
            "convex term can only be minimised or limited from above, and a concave one maximised or limited "
            "from below. Check its sign, write the root of a sum of squares as a norm, or use integer "
            "variables to choose between pieces"
        )
    doubtful = np.flatnonzero(signs == EITHER)
    for of_one_atom in np.split(doubtful, np.flatnonzero(np.diff(origins.source[doubtful])) + 1):
        if len(of_one_atom):
            theta.require_weights(weights.take(of_one_atom), origins[of_one_atom[0]].name)
    return terms.column[first[~concave]], terms.column[first[concave]]


def fixed_argument(g: Builder, node: Node) -> int:
    """Which of a node's two arguments has no variables, as one must. A constant is preferred."""
    holds = [g.holds[k] for k in node.arguments]
    if min(holds) & VARIABLES:
        raise CurvatureError(
            f"`{g.text()}` has variables in both of its arguments, so it is not known to be convex: make one "
            "of them a constant or a parameter, or use square, sum_squares or quad_form. A geometric "
            "program in CVXPY needs gp=True"
        )
    return holds.index(min(holds))


def form_curvature(g: Builder, matrix: int) -> int:
    """1 if the quadratic form of a matrix is convex, -1 if it is concave, and 0 if only a call can tell."""
    if matrix in g.definite or g.value(matrix) is None:
        return g.definite.get(matrix, 0)
    if not (curvature := definiteness(g.value(matrix))):
        raise CurvatureError(
            f"the matrix of `{g.text()}` has both positive and negative eigenvalues, so the model is not "
            "convex: clip its negative eigenvalues at zero, or add a multiple of the identity"
        )
    return curvature
