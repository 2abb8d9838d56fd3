"""A syntax tree and its data to a CVXPY problem, one statement at a time."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from dslc.compiler.canonical.convexity import CurvatureError
from dslc.compiler.frontend.building import shaped
from dslc.compiler.frontend.model import Model
from dslc.data.context import reading
from dslc.data.domain import Domain, labels_of, show_row
from dslc.data.sets import read_set, within
from dslc.dsl.semantics import diagnosis
from dslc.dsl.semantics.affine import Affine, Atom, Vector, flat, to_cvxpy
from dslc.dsl.semantics.arrays import Array, Axes, Value, align, check_size, describe, shape_of, show_axes
from dslc.dsl.semantics.declared import Declared
from dslc.dsl.semantics.evaluate import Evaluator
from dslc.dsl.semantics.frames import Frame
from dslc.dsl.semantics.labels import check_labels
from dslc.dsl.semantics.loops import run_loops
from dslc.dsl.syntax import tree as s
from dslc.errors import ModelError
from dslc.mistakes import SourceError, Span, did_you_mean, located
from dslc.program import Floats, Labels, SetNames

SLACK = 1e-9  # how far a constraint on data alone may miss, relative to its size
OBJECTIVE = -1  # in place of an id, which CVXPY does not give to an objective

Diagnosis: TypeAlias = Callable[[], SourceError | None]


@dataclass(frozen=True)
class TextModel(Model):
    """A model from a `.dsl` file. Its mappings are keyed as a `Model`'s are, and by OBJECTIVE."""

    tree: s.Tree | None = None
    spans: Mapping[int, Span] = field(default_factory=dict)
    diagnoses: Mapping[int, Diagnosis] = field(default_factory=dict)

    def locate(self, error: ModelError) -> SourceError:
        """An error of the compiler's, placed at its culprit, or else at the objective."""
        culprit = getattr(error.culprit, "id", OBJECTIVE)
        diagnose = self.diagnoses.get(culprit) if isinstance(error, CurvatureError) else None
        if diagnose and (explained := diagnose()):
            return explained
        cause, _, remedy = str(error).rpartition(": ") if ": " in str(error) else (str(error), "", "")
        return SourceError(cause, remedy, self.spans.get(culprit, self.spans[OBJECTIVE]))


def elaborate(tree: s.Tree, data: Mapping[str, object]) -> TextModel:
    _check_data_names(tree, data)
    builder = Builder(data)
    with reading(tree.takers):
        for statement in tree.statements:
            with located(statement.span), np.errstate(all="ignore"):
                builder.add(statement)
    with warnings.catch_warnings(action="ignore"):  # CVXPY's advice to vectorise long sums
        problem = cp.Problem(builder.objective, builder.constraints)
    return TextModel(
        problem,
        tuple(builder.parameters),
        tuple(builder.variables),
        bare=len(builder.variables) == 1,
        name=Path(tree.source.name).stem,
        constraint_names=builder.names,
        labels=builder.labels,
        defaults=builder.defaults,
        fills=builder.fills,
        sets=builder.sets,
        limits=frozenset(builder.limits),
        tree=tree,
        spans=builder.spans,
        diagnoses=builder.diagnoses,
    )


def _check_data_names(tree: s.Tree, data: Mapping[str, object]) -> None:
    declared = {d.name.text: d for d in tree.declarations}
    for name in data:
        if name not in declared:
            remedy = did_you_mean(str(name), declared) or f"it declares {', '.join(declared)}"
            raise SourceError(
                f"data is given for `{name}`, which {tree.source.name} does not declare", remedy
            )
        if (keyword := declared[name].keyword) in ("var", "let"):
            cause = f"data is given for `{name}`, which is a `{keyword}`"
            raise SourceError(cause, "only a size, set, data or param takes data", declared[name].name.span)


class Builder:
    """Collects the parts of a `TextModel`, statement by statement."""

    def __init__(self, data: Mapping[str, object]) -> None:
        self.data = data
        self.evaluator = Evaluator()
        self.parameters: list[cp.Parameter] = []
        self.variables: list[cp.Variable] = []
        self.objective = cp.Minimize(0)
        self.constraints: list[cp.Constraint] = []
        self.names: dict[int, str] = {}
        self.labels: dict[int, Labels] = {}
        self.defaults: dict[int, Floats] = {}
        self.fills: dict[int, float] = {}
        self.sets: dict[int, SetNames] = {}
        self.limits: set[int] = set()
        self.spans: dict[int, Span] = {}
        self.diagnoses: dict[int, Diagnosis] = {}

    def add(self, statement: s.Declaration | s.Objective | s.Constraint) -> None:
        check_labels(statement, self.evaluator.names)
        if isinstance(statement, s.Declaration):
            self.declare(statement)
        elif isinstance(statement, s.Objective):
            self.optimise(statement)
        else:
            self.constrain(statement)
        self.evaluator.invariants.clear()

    def declare(self, node: s.Declaration) -> None:
        name = node.name.text
        if node.keyword in ("size", "set", "data") and name not in self.data and not node.value:
            option = f"-D {name}=VALUE" if node.keyword != "set" and not node.axes else f"--data {name}=FILE"
            remedy = f'write `= ...`, or pass `{option}` or `data={{"{name}": ...}}`'
            raise SourceError(f"no data is given for `{name}`", remedy, node.name.span)
        self.evaluator.names[name] = self._value(node)
        if node.keyword == "size":
            derived = node.value and node.value.names
            self.evaluator.kinds[name] = self.evaluator.kind(node.value) if node.value and derived else name

    def _value(self, node: s.Declaration) -> Value:
        if node.keyword == "set":
            return self._set(node)
        if node.keyword == "let" and node.value and not node.axes:
            return self.evaluator.value(node.value, Frame())
        declared = Declared(self.evaluator, node, tuple(map(self.evaluator.axis, node.axes)))
        check_size(declared.axes)
        match node.keyword:
            case "let" if node.value:
                return declared.over(node.value)
            case "var":
                return self._variable(declared)
            case "param":
                return self._parameter(declared)
        return declared.constant(self.data)

    def _set(self, node: s.Declaration) -> Domain:
        name = node.name.text
        factors = [self.evaluator.domain(factor) for factor in s.factors(node.within)] if node.within else []
        if name in self.data or not node.value:
            return read_set(self.data[name], name, factors)
        with located(node.value.span):
            return within(self.evaluator.domain(node.value, tuples=True), name, factors)

    def _leaf(self, kind: Any, declared: Declared, bounds: list[Vector]) -> tuple[Any, Array]:
        node, axes = declared.node, declared.axes
        shape, (lower, upper) = shape_of(axes), declared.limits(bounds)
        if not lower.size:
            raise SourceError(
                f"`{node.name.text}` has no entries, since its shape is {show_axes(axes)}", "check the data"
            )
        attributes: dict[str, Any] = {}
        floor, ceiling = (0, 1) if node.kind == "binary" else (-np.inf, np.inf)
        if node.kind:
            attributes["boolean" if node.kind == "binary" else "integer"] = True
        elif (lower >= 0).all():  # CVXPY takes a sign from these attributes, and not from bounds
            attributes["nonneg"], floor = True, 0
        elif (upper <= 0).all():
            attributes["nonpos"], ceiling = True, 0
        if (lower > floor).any() or (upper < ceiling).any():
            attributes["bounds"] = [lower.reshape(shape), upper.reshape(shape)]
        leaf = kind(shape, name=node.name.text, **attributes)
        self.labels[leaf.id], self.spans[leaf.id] = labels_of(axes), node.span
        return leaf, Array(Affine.of(Atom(flat(leaf), node.span, kind is cp.Variable)), axes)

    def _parameter(self, declared: Declared) -> Array:
        parameter, value = self._leaf(cp.Parameter, declared, declared.bounds())
        self.parameters.append(parameter)
        self.sets[parameter.id] = tuple(axis.part_names for axis in declared.axes)
        if (fill := declared.fill()) is not None:
            self.fills[parameter.id] = fill
        if (default := declared.given(self.data)) is not None:
            self.defaults[parameter.id] = default.reshape(parameter.shape)
        return value

    def _variable(self, declared: Declared) -> Array:
        """A bound that holds parameters or variables becomes a constraint."""
        bounds = declared.bounds()
        fixed: list[Vector] = [
            np.full(len(b), none) if isinstance(b, Affine) else b
            for b, none in zip(bounds, (-np.inf, np.inf))
        ]
        variable, value = self._leaf(cp.Variable, declared, fixed)
        self.variables.append(variable)
        first = len(self.constraints)
        for bound, symbol, side in zip(bounds, (">=", "<="), ("lower", "upper")):
            if isinstance(bound, Affine):
                self._add(
                    f"{declared.name}.{side}", symbol, value.entries, bound, value.axes, declared.node.span
                )
        self.limits.update(constraint.id for constraint in self.constraints[first:])
        return value

    def optimise(self, node: s.Objective) -> None:
        value = self.evaluator.numbers(node.body, Frame())
        if value.size != 1:
            cause = f"the objective must be one number, but this is {describe(value)}"
            raise SourceError(cause, "put `sum(...)` around it, or write `@` for `*`", node.body.span)
        cost = -value.entries if node.maximise else value.entries
        if not np.isfinite(cost.constant if isinstance(cost, Affine) else cost).all():
            raise SourceError("the objective is infinite", "`inf` can only be a limit", node.body.span)
        quadratic = None
        if isinstance(cost, Affine) and any(diagnosis.bends_wrongly(cost)):  # the sum may yet be convex
            from dslc.dsl.semantics import polynomial  # SymPy is slow to import

            quadratic, cost = polynomial.expand(cost, diagnosis.not_convex(node.maximise), node.body.span)
        self.spans[OBJECTIVE] = node.body.span
        self.diagnoses[OBJECTIVE] = partial(diagnosis.of_objective, cost, node.maximise)
        expression = shaped(to_cvxpy(-cost if node.maximise else cost), ())
        if quadratic is not None:
            expression = expression - quadratic if node.maximise else expression + quadratic
        self.objective = (cp.Maximize if node.maximise else cp.Minimize)(expression)

    def constrain(self, node: s.Constraint) -> None:
        links = node.body.links()
        for link in links:
            _check_relation(link)
        frame = run_loops(self.evaluator, Frame(), node.loops, node.conditions)
        if not len(frame):
            return
        outer = self._constraint_axes(node, frame)
        sides = [self.evaluator.numbers(operand, frame) for operand in node.body.operands]
        name = node.name.text if node.name else f"line {node.span.line}"
        for k, link in enumerate(links):
            with located(link.span):
                left, right = (side.spread(len(frame)) for side in align(*sides[k : k + 2]))
                own = f"{name}.{k + 1}" if len(links) > 1 else name
                self._add(
                    own, link.operators[0], left.entries, right.entries, (*outer, *left.axes), link.span
                )

    def _constraint_axes(self, node: s.Constraint, frame: Frame) -> Axes:
        """An axis for each `for` if every combination occurs, and else one axis of those that do."""
        if not any(frame.varies(loop.source) for loop in node.loops):
            axes = tuple(self.evaluator.domain(loop.source, len(loop.targets) > 1) for loop in node.loops)
            if np.prod(shape_of(axes), dtype=float) == len(frame):
                return axes
        return (Domain.of([column for columns in frame.indices.values() for column in columns]),)

    def _add(self, name: str, symbol: str, left: Vector, right: Vector, axes: Axes, span: Span) -> None:
        if not len(left):
            return
        check_size(axes)
        small, large = (right, left) if symbol == ">=" else (left, right)
        excess = small + -large
        offset = excess.constant if isinstance(excess, Affine) else excess
        if (np.isnan(offset) | (offset == np.inf) | ((offset == -np.inf) & (symbol == "=="))).any():
            raise SourceError("nothing can meet this infinite limit", "check the sign of `inf`")
        if not isinstance(excess, Affine):
            _check_data_constraint(symbol, excess, np.abs(np.asarray(small)), axes)
            return
        products = excess.only(lambda atom: atom.product)
        if symbol != "==" and any(diagnosis.bends_wrongly(products)):  # their sum may yet be convex
            from dslc.dsl.semantics import polynomial

            quadratic, excess = polynomial.expand(excess, "this constraint is not convex", span)
            sides = quadratic + to_cvxpy(excess), cp.Constant(np.zeros(len(left)))
        else:
            sides = to_cvxpy(small), to_cvxpy(large)
        lhs, rhs = (shaped(side, shape_of(axes)) for side in sides)
        constraint = (
            cp.constraints.Equality(lhs, rhs) if symbol == "==" else cp.constraints.Inequality(lhs, rhs)
        )
        self.constraints.append(constraint)
        self.names[constraint.id], self.spans[constraint.id] = name, span
        self.labels[constraint.id] = labels_of(axes)
        functions = excess.only(lambda atom: bool(atom.arguments))
        if functions.terms:
            self.diagnoses[constraint.id] = partial(diagnosis.of_constraint, functions, symbol == "==")


def _check_relation(link: s.Comparison) -> None:
    symbol = link.operators[0]
    if symbol in ("<", ">"):
        raise SourceError(f"a constraint cannot be strict, as `{symbol}` is", f"write `{symbol}=`", link.span)
    if symbol not in ("<=", ">=", "=="):
        remedy = "write `lo <= x <= hi`" if symbol == "in" else "use binary variables to model the cases"
        raise SourceError(f"`{symbol}` cannot be a constraint", remedy, link.span)


def _check_data_constraint(symbol: str, excess: Floats, size: Floats, axes: Axes) -> None:
    if (broken := (abs(excess) if symbol == "==" else excess) > SLACK * (1 + size)).any():
        where = f" for {show_row(Domain.product(axes).columns, broken.argmax())}" if axes else ""
        raise SourceError(f"this constraint has no variables, and does not hold{where}", "check the data")
