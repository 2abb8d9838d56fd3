"""Why the compiler refused a statement's curvature, in the model's words and at the term to blame.

Nothing here accepts or refuses a model. Where CVXPY's rules find no such term, the compiler's message stands.
"""

from collections.abc import Iterator

import cvxpy as cp

from dslc.dsl.semantics.affine import Affine, Atom, Vector, decides, term
from dslc.mistakes import SourceError


def _used(vector: Vector) -> Iterator[Atom]:
    """The functions and products of variables that reach a vector."""
    if isinstance(vector, Affine):
        yield from (
            atom for atom, m in vector.terms.items() if atom.decides and atom.arguments and m.count_nonzero()
        )


def multiplies_variables(atom: Atom) -> bool:
    return atom.product and all(map(decides, atom.arguments))


def bends_wrongly(vector: Vector) -> Iterator[tuple[Atom, cp.Expression]]:
    """The terms that are not convex one by one, but for those where a parameter's sign decides."""
    for atom in _used(vector):
        assert isinstance(vector, Affine)
        part = term(atom, vector.terms[atom])
        if not part.is_convex() and (part.is_concave() or not part.parameters() or _holds_product(atom)):
            yield atom, part


def _nested(atom: Atom) -> Iterator[Atom]:
    for argument in atom.arguments:
        for inner in _used(argument):
            yield from _nested(inner)
    yield atom


def _holds_product(atom: Atom) -> bool:
    return any(multiplies_variables(inner) and not inner.square for inner in _nested(atom))


def of_constraint(excess: Vector, equality: bool) -> SourceError | None:
    """The first term to blame in `excess <= 0`, or `excess == 0`."""
    for atom in _used(excess):
        if equality and multiplies_variables(atom) and not atom.square:
            cause = "this equality is not linear, since it multiplies variables"
            return SourceError(cause, "make one factor `data` or `param`", atom.span)
        if equality and not atom.expression.is_affine():
            cause = f"this constraint is not linear, because of `{atom.span.text}`"
            side = "`>=`" if atom.expression.is_concave() else "`<=`"
            return SourceError(cause, f"it can be bounded with {side}, but not fixed with `==`", atom.span)
    for atom, _ in bends_wrongly(excess):
        shape = _shape(atom)
        remedies = {
            "convex": "it can only be bounded from above",
            "concave": "it can only be bounded from below",
        }
        cause = f"this constraint is not convex, since `{atom.span.text}` is {shape}"
        return SourceError(cause, remedies.get(shape, _remedy_for_mixed_curvature(atom)), atom.span)
    return None


def of_objective(cost: Vector, maximise: bool) -> SourceError | None:
    """The first term to blame in `cost`, which is what is minimised: the objective, or its negative."""
    for atom, _ in bends_wrongly(cost):
        shape = _shape(atom)
        remedy = {
            "convex": "it can only be minimised, or subtracted from what is maximised",
            "concave": "it can only be maximised, or subtracted from what is minimised",
        }.get(shape, _remedy_for_mixed_curvature(atom))
        return SourceError(f"{not_convex(maximise)}, since `{atom.span.text}` is {shape}", remedy, atom.span)
    return None


def _remedy_for_mixed_curvature(atom: Atom) -> str:
    inner = [inner.expression for argument in atom.arguments for inner in _used(argument)]
    if atom.product and any(isinstance(expression, cp.log) for expression in inner):
        return "products must be of linear factors; for `x * log(x)`, write `-entr(x)`"
    if atom.product:
        return "products must be of linear factors; for a square, write `e ** 2`"
    if atom.span.text.startswith("sqrt") and any(multiplies_variables(inner) for inner in _nested(atom)):
        return "for the root of a sum of squares, write `norm`"
    if any(isinstance(expression, cp.exp) for expression in inner) and atom.span.text.startswith("log"):
        return "for the logarithm of a sum of exponentials, write `logsumexp`"
    return "a function's argument should be linear"


def not_convex(maximise: bool) -> str:
    return f"the objective is not {'concave' if maximise else 'convex'}"


def _shape(atom: Atom) -> str:
    expression = atom.expression
    return (
        "convex"
        if expression.is_convex()
        else "concave"
        if expression.is_concave()
        else "neither convex nor concave"
    )
