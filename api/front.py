"""From whatever `dslc.compile` is given to a `Program`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp

from dslc.compiler.frontend.model import from_cvxpy
from dslc.compiler.lower import lower
from dslc.errors import ModelError
from dslc.program import Program


def lower_model(
    source: Any, parameters: Any, variables: Any, data: Mapping[str, object] | None, gp: bool = False
) -> Program:
    if not isinstance(source, str | os.PathLike):
        if data is not None:
            raise ModelError("`data` is for model files: a CVXPY problem holds its own constants")
        if _has_names(parameters) or _has_names(variables):
            whole = from_cvxpy(source)
            parameters = _by_name(parameters, whole.parameters, "parameter")
            variables = _by_name(variables, whole.variables, "variable")
        return lower(replace(from_cvxpy(source, parameters, variables), geometric=bool(gp)))
    if gp:
        raise ModelError("`gp` is for CVXPY problems: in a model file, write the logarithms with `logsumexp`")

    from dslc.sources import lower_located, read_model

    model = read_model(source, data)
    if parameters is not None:
        chosen = _by_name(parameters, model.parameters, "parameter")
        listed = {parameter.id for parameter in (chosen if isinstance(chosen, list) else [chosen])}
        for parameter in model.parameters:
            if parameter.id in listed:
                continue
            if parameter.id in model.defaults:
                parameter.value = model.defaults[parameter.id]  # which makes it a constant
            elif not isinstance(parameter, cp.CallbackParam) and parameter.value is None:
                raise ModelError(f"`{parameter.name()}` has no default, so it must be among `parameters`")
        model = replace(model, parameters=tuple(chosen) if isinstance(chosen, list) else (chosen,))
    if variables is not None:
        chosen = _by_name(variables, model.variables, "variable")
        bare = not isinstance(chosen, list)
        model = replace(model, variables=(chosen,) if bare else tuple(chosen), bare=bare)
    return lower_located(model)


def _has_names(chosen: Any) -> bool:
    return any(isinstance(item, str) for item in (chosen if isinstance(chosen, list | tuple) else [chosen]))


def _by_name(chosen: Any, declared: Sequence[Any], noun: str) -> Any:
    """Replace each name by the parameter or variable that has it."""
    if isinstance(chosen, list | tuple):
        return [_by_name(item, declared, noun) for item in chosen]
    if not isinstance(chosen, str):
        return chosen
    found = [leaf for leaf in declared if leaf.name() == chosen]
    if len(found) != 1:
        names = ", ".join(f"`{leaf.name()}`" for leaf in declared) or "none"
        raise ModelError(f"the model has {len(found) or 'no'} {noun}s called `{chosen}`: it has {names}")
    return found[0]
