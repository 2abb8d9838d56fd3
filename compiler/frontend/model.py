"""`Model`: a CVXPY problem with its interface. Every front end produces one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp

from dslc.compiler.frontend.trees import describe, leaves, stored_value
from dslc.errors import ModelError
from dslc.program import Floats, Labels, SetNames


@dataclass(frozen=True)
class Model:
    """The mappings are keyed by the `id` attribute of a CVXPY parameter, variable or constraint."""

    problem: cp.Problem
    parameters: tuple[cp.Parameter, ...]  # the layer's inputs, in order
    variables: tuple[cp.Variable, ...]  # the layer's outputs, in order
    bare: bool = False  # a call returns its one output as a tensor, not in a tuple
    name: str = "model"
    constraint_names: Mapping[int, str] = field(default_factory=dict)
    labels: Mapping[int, Labels] = field(default_factory=dict)
    defaults: Mapping[int, Floats] = field(default_factory=dict)
    fills: Mapping[int, float] = field(default_factory=dict)
    sets: Mapping[int, SetNames] = field(default_factory=dict)
    limits: frozenset[int] = frozenset()  # the constraints that a variable was declared with
    geometric: bool = False  # it is convex in the logarithms of its variables


def from_cvxpy(
    problem: cp.Problem,
    parameters: cp.Parameter | Iterable[cp.Parameter] | None = None,
    variables: cp.Variable | Iterable[cp.Variable] | None = None,
) -> Model:
    """By default the interface is all parameters and all variables, in the order of their creation."""
    if not isinstance(problem, cp.Problem):
        raise ModelError(f"expected a cvxpy.Problem, not {type(problem).__name__}")
    all_parameters, all_variables = leaves([problem.objective, *problem.constraints])
    inputs = _choose(parameters, all_parameters, cp.Parameter)
    outputs = _choose(variables, all_variables, cp.Variable)
    if not outputs:
        raise ModelError("a layer returns at least one variable, and this one would have none")
    listed = {parameter.id for parameter in inputs}
    for parameter in all_parameters:
        if parameter.id not in listed:
            stored_value(parameter, inputs)
    bare = isinstance(variables, cp.Variable) or (variables is None and len(outputs) == 1)
    return Model(problem, inputs, outputs, bare)


def _choose(chosen: object, present: list, kind: Any) -> tuple:
    """The leaves that the user listed, checked against those in the problem."""
    if chosen is None:
        return tuple(present)
    noun = kind.__name__.lower()
    single = isinstance(chosen, cp.Expression | str)
    items: tuple[Any, ...] = tuple(chosen) if isinstance(chosen, Iterable) and not single else (chosen,)
    known, seen = {leaf.id for leaf in present}, set()
    for item in items:
        if not isinstance(item, kind):
            raise ModelError(
                f"`{noun}s` takes cvxpy.{kind.__name__} objects, and `{describe(item)}` is of type "
                f"{type(item).__name__}",
                item,
            )
        if item.id not in known:
            raise ModelError(
                f"the {noun} `{item.name()}` is not in the problem: leave it out of `{noun}s`", item
            )
        if item.id in seen:
            raise ModelError(f"the {noun} `{item.name()}` is listed twice in `{noun}s`", item)
        seen.add(item.id)
    return items
