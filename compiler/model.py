"""`Model`: a CVXPY problem with its interface. Every front end produces one."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import cvxpy as cp

from dslc.program import Floats, Labels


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
