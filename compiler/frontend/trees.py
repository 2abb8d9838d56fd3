"""Walk CVXPY's expression trees, and print them in the user's words."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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
        match kind_of(item.__class__):
            case "indicator":
                return item.args
            case "PartialProblem":
                return [*item.dont_opt_vars, *item.parameters()]
            case "PerspectiveAtom":
                return [*item.args, *leaves([item.f])[0]]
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


def stored_value(parameter: cp.Parameter, inputs: Iterable[cp.Parameter]) -> Any:
    """The value of a parameter that is not among the layer's inputs."""
    if isinstance(parameter, cp.CallbackParam):
        return _called_back(parameter, inputs)
    value = parameter.value if parameter.sparse_idx is None else parameter.value_sparse
    if value is None:
        raise ModelError(
            f"the parameter `{parameter.name()}` has no value: list it in `parameters` to make it an "
            "input of the layer, or set its `value` to make it a constant",
            parameter,
        )
    return value


def _called_back(parameter: cp.CallbackParam, inputs: Iterable[cp.Parameter]) -> Any:
    """Each call of the layer changes its inputs, so a callback is a constant only if it reads none."""
    try:
        with _watching(inputs) as read:
            value = parameter.value
    except Exception as error:
        if not read:
            message = f"the callback of `{parameter.name()}` raised {type(error).__name__}: {error}"
            raise ModelError(message, parameter) from error
    if read:
        raise ModelError(
            f"the callback of `{parameter.name()}` reads `{read[0].name()}`, an input of the layer, and "
            "would not follow it: write the expression itself, such as `p * q`, which need not be DPP",
            parameter,
        )
    if value is None:
        raise ModelError(f"the callback of `{parameter.name()}` gives no value", parameter)
    return value


@contextmanager
def _watching(parameters: Iterable[cp.Parameter]) -> Iterator[list[cp.Parameter]]:
    """Yield a list that gains each of the parameters whose value the block reads."""
    read: list[cp.Parameter] = []

    def attribute(parameter: Any, name: str) -> Any:
        if name in ("value", "value_sparse"):
            read.append(parameter)
        return object.__getattribute__(parameter, name)

    kinds = [(parameter, type(parameter)) for parameter in parameters]
    try:
        for parameter, kind in kinds:
            parameter.__class__ = type(kind.__name__, (kind,), {"__getattribute__": attribute})
        yield read
    finally:
        for parameter, kind in kinds:
            parameter.__class__ = kind
