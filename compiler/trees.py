"""Walk CVXPY's expression trees, and print them in the user's words."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable
from functools import cache
from typing import Any

import cvxpy as cp
from cvxpy.atoms.atom import Atom

from dslc.compiler.nodes import postorder
from dslc.errors import ModelError

# The attribute in which an atom keeps an expression that is not among its `args`.
HIDDEN_ARGUMENTS = {"Power": "p", "HuberAtom": "M", "HuberPerspectiveAtom": "M", "gmatmul": "A"}
SPELLINGS = (
    (r"Approx\(|Atom\(", "("),
    (r", None, False", ""),
    (r"np\.float64\(([^()]*)\)", r"\1"),
    (r"Promote\(([^(),]*), \([\d, ]*\)\)", r"\1"),
    (r"quad_over_lin\(((?:[^()]|\([^()]*\))*), 1\.0\)", r"sum_squares(\1)"),
    (r"\b(Power|Pnorm|Huber|Sum)\(", lambda match: match[0].lower()),
    (r"QuadForm", "quad_form"),
    (r"\+ -", "- "),
)


def describe(item: Any) -> str:
    """An expression or constraint in one short line."""
    try:
        text = textwrap.shorten(str(item)[:2000], 2000)
    except RecursionError:
        return f"{type(item).__name__}(...)"
    for pattern, spelling in SPELLINGS:
        text = re.sub(pattern, spelling, text)
    return text if len(text) <= 100 else f"{text[:70]} ... {text[-25:]}"


@cache
def kind_of(cls: type) -> str:
    """The name of CVXPY's own class, whichever way it is to be approximated for cone solvers."""
    return cls.__name__.removesuffix("Approx") if cls.__module__.startswith("cvxpy.") else ""


def arguments_of(item: Any) -> list[Any]:
    hidden = HIDDEN_ARGUMENTS.get(kind_of(item.__class__))
    return [*item.args, getattr(item, hidden)] if hidden else item.args if isinstance(item, Atom) else []


def leaves(roots: Iterable[Any]) -> tuple[list[cp.Parameter], list[cp.Variable]]:
    """The parameters and variables of expressions, objectives or constraints, in order of creation."""

    def children(item: Any) -> list[Any]:
        if isinstance(item, cp.Parameter | cp.Variable):
            return [limit for limit in item.bounds or () if isinstance(limit, cp.Expression)]
        return arguments_of(item) if isinstance(item, cp.Expression) else item.args

    seen: dict[int, Any] = {}
    for root in roots:
        for item in postorder(root, children, seen, id):
            seen[id(item)] = item
    found = {item.id: item for item in seen.values() if isinstance(item, cp.Parameter | cp.Variable)}
    ordered = [found[key] for key in sorted(found)]
    return [p for p in ordered if isinstance(p, cp.Parameter)], [
        v for v in ordered if isinstance(v, cp.Variable)
    ]


def stored_value(parameter: cp.Parameter) -> Any:
    """The value of a parameter that is not an input of the layer."""
    value = parameter.value if parameter.sparse_idx is None else parameter.value_sparse
    if value is None:
        raise ModelError(
            f"the parameter `{parameter.name()}` has no value: list it in `parameters` to make it an "
            "input of the layer, or set its `value` to make it a constant",
            parameter,
        )
    return value
