"""Read a whole `Model` into a `Problem`."""

from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from dslc.compiler.frontend.geometric import Logarithms
from dslc.compiler.frontend.model import Model
from dslc.compiler.frontend.reader import Reader
from dslc.compiler.frontend.trees import leaves
from dslc.compiler.nodes import dense
from dslc.compiler.origins import blame
from dslc.compiler.problem import Membership, Objective, Problem, Relation, Statement, Unknown
from dslc.program import Constraint, Flags, Floats, Parameter, Variable


def read(model: Model) -> Problem:
    constraints, goal = model.problem.constraints, model.problem.objective
    # A parameter limits the feasible set if it is in a constraint or in the bounds of any variable.
    _, in_objective = leaves([goal])
    limiting, variables = leaves([*constraints, *in_objective, *model.variables])
    limiting_ids = {parameter.id for parameter in limiting}
    position = {variable.id: k for k, variable in enumerate(variables)}

    logarithms = Logarithms() if model.geometric else None
    # The graph has one node for a variable and its logarithm. Only the form reads it as the logarithm.
    solved = [logarithms.variable(variable) for variable in variables] if logarithms else variables
    reader = Reader(model.parameters, solved, variables)
    unknowns = tuple(_unknown(model, reader, *pair) for pair in zip(variables, solved))
    relations = []
    for k, constraint in enumerate(constraints):
        with blame(constraint):
            statement = reader.statement(logarithms.constraint(constraint) if logarithms else constraint)
        relations.append(_relation(model, reader, constraint, statement, f"constraint{k}"))
    with blame(goal):
        objective = reader.graph.reshape(
            reader.read(logarithms.objective(goal) if logarithms else goal.expr), ()
        )
        written = reader.graph.reshape(reader.read(goal.expr), ())
    inner = tuple(_unknown(model, reader, v, v) for v in reader.variables[len(variables) :])
    return Problem(
        graph=reader.graph,
        rules=reader.rules,
        parameters=tuple(_parameter(model, reader, p, p.id in limiting_ids) for p in model.parameters),
        unknowns=unknowns + inner,
        outputs=tuple(position[variable.id] for variable in model.variables),
        relations=tuple(relations),
        objective=Objective(objective, written, isinstance(goal, cp.Maximize), goal),
    )


def _unknown(model: Model, reader: Reader, variable: cp.Variable, solved: cp.Variable) -> Unknown:
    with blame(variable):
        leaf = reader.leaf(solved)
    return Unknown(
        Variable(variable.name(), variable.shape, model.labels.get(variable.id, ())), leaf, variable
    )


def _relation(
    model: Model, reader: Reader, constraint: cp.Constraint, statement: Statement, default_name: str
) -> Relation:
    name = model.constraint_names.get(constraint.id) or constraint.label or default_name
    labels = model.labels.get(constraint.id, ())
    if isinstance(statement, Membership):
        declaration = Constraint(name, reader.graph.shape(statement.node), False, labels, conic=True)
    else:
        shape = reader.graph.shape(statement.left)
        is_limit = constraint.id in model.limits
        declaration = Constraint(name, shape, statement.equality, labels, is_limit=is_limit)
    return Relation(declaration, statement, constraint)


def _parameter(model: Model, reader: Reader, parameter: cp.Parameter, limits_the_set: bool) -> Parameter:
    with blame(parameter):
        leaf = reader.leaf(parameter)
    return Parameter(
        parameter.name(),
        parameter.shape,
        model.labels.get(parameter.id, ()),
        model.defaults.get(parameter.id),
        _declared_limit([dense(reader.graph.value(k)) for k in leaf.lower], 1.0, leaf.pattern),
        _declared_limit([dense(reader.graph.value(k)) for k in leaf.upper], -1.0, leaf.pattern),
        leaf.integer if leaf.integer.any() else None,
        leaf.structure,
        limits_the_set,
        model.fills.get(parameter.id),
        model.sets.get(parameter.id, ()),
    )


def _declared_limit(limits: Sequence[Floats], side: float, pattern: Flags) -> Floats | None:
    """A parameter's lower (side 1) or upper (side -1) limit, as one number if all entries share it."""
    candidates = [np.full(pattern.shape, -np.inf), *(side * limit for limit in limits)]
    tightest = np.where(pattern, np.max(candidates, axis=0), 0.0)
    if np.isneginf(tightest).all():
        return None
    uniform = (tightest == tightest.flat[0]).all()
    return np.asarray(side * (tightest.flat[0] if uniform else tightest) + 0.0)  # -0.0 + 0.0 is 0.0
