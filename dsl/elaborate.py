"""A syntax tree and its data to a CVXPY problem, one statement at a time."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np

from dslc.compiler.model import Model
from dslc.dsl import curvature
from dslc.dsl import syntax as s
from dslc.dsl.affine import Affine, Atom, Vector, flat, shaped, to_cvxpy
from dslc.dsl.arrays import Array, Axes, align, check_size, describe, shape_of, show_axes
from dslc.dsl.data import read_values
from dslc.dsl.domain import Column, Domain, labels_of, show, show_row
from dslc.dsl.evaluate import Evaluator
from dslc.dsl.frames import Frame, expand
from dslc.dsl.matching import Target
from dslc.dsl.scopes import check_scopes
from dslc.dsl.sets import read_set, within
from dslc.dsl.source import SourceError, Span, did_you_mean, located
from dslc.errors import ModelError
from dslc.program import Floats, Labels

SLACK = 1e-9  # how far a constraint on data alone may miss, relative to its size


@dataclass(frozen=True)
class TextModel(Model):
    """A model from a `.dsl` file. `spans` places each parameter, variable and constraint, by id."""

    tree: s.Tree | None = None
    spans: Mapping[int, Span] = field(default_factory=dict)

    def locate(self, error: ModelError) -> SourceError:
        """An error of the compiler's, placed at its culprit, or else at the objective."""
        assert self.tree
        objective = next(st for st in self.tree.statements if isinstance(st, s.Objective))
        cause, _, remedy = str(error).rpartition(": ") if ": " in str(error) else (str(error), "", "")
        return SourceError(
            cause, remedy, self.spans.get(getattr(error.culprit, "id", -1), objective.body.span)
        )


def elaborate(tree: s.Tree, data: Mapping[str, object]) -> TextModel:
    check_scopes(tree)
    _check_data_names(tree, data)
    builder = Builder(data)
    for statement in tree.statements:
        with located(statement.span), np.errstate(all="ignore"):
            if isinstance(statement, s.Declaration):
                builder.declare(statement)
            elif isinstance(statement, s.Objective):
                builder.optimise(statement)
            else:
                builder.constrain(statement)
        builder.evaluator.invariants.clear()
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
        tree=tree,
        spans=builder.spans,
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
        self.spans: dict[int, Span] = {}

    def declare(self, node: s.Declaration) -> None:
        name = node.name.text
        if node.keyword in ("size", "set", "data") and name not in self.data and not node.value:
            option = f"-D {name}=VALUE" if node.keyword != "set" and not node.axes else f"--data {name}=FILE"
            remedy = f'write `= ...`, or pass `{option}` or `data={{"{name}": ...}}`'
            raise SourceError(f"no data is given for `{name}`", remedy, node.name.span)
        if node.keyword == "set":
            self.evaluator.names[name] = self._set(node)
        elif node.keyword == "let" and node.value and not node.axes:
            self.evaluator.names[name] = self.evaluator.value(node.value, Frame())
        else:
            axes = tuple(map(self.evaluator.axis, node.axes))
            check_size(axes)
            build = {"let": self._let, "var": self._variable, "param": self._parameter}
            self.evaluator.names[name] = build.get(node.keyword, self._constant)(node, axes)

    def _set(self, node: s.Declaration) -> Domain:
        name = node.name.text
        factors = [self.evaluator.domain(factor) for factor in s.factors(node.within)] if node.within else []
        if name in self.data or not node.value:
            return read_set(self.data[name], name, factors)
        with located(node.value.span):
            return within(self.evaluator.domain(node.value, tuples=True), name, factors)

    def _over(self, node: s.Declaration, expression: s.Node, axes: Axes) -> Array:
        """An expression over a declaration's axes, whose indices it may use."""
        count = max((k + 1 for k, axis in enumerate(node.axes) if axis.targets), default=0)
        if (
            expression.names.isdisjoint(t.text for axis in node.axes for t in axis.targets)
            and node.keyword != "let"
        ):
            count = 0
        frame = expand(self.evaluator, Frame(), node.axes[:count], ())
        if not len(frame):
            return Array(np.zeros(0), axes)
        value = self.evaluator.array(expression, frame)
        inner = value.axes if node.keyword == "let" and count == len(axes) else axes[count:]
        fits = len(value.axes) <= len(inner) and all(
            own.size == axis.size for own, axis in zip(value.axes[::-1], inner[::-1])
        )
        if not fits:
            wanted = f"the shape {show_axes(inner)}" if inner else "one value"
            remedy = "give one value for each entry" if inner else "index it, or give the declaration an axis"
            raise SourceError(
                f"`{node.name.text}` needs {wanted} here, but this is {describe(value)}",
                remedy,
                expression.span,
            )
        with located(expression.span):
            return Array(value.spread(len(frame), inner).entries, (*axes[:count], *inner))

    def _let(self, node: s.Declaration, axes: Axes) -> Array:
        assert node.value
        return self._over(node, node.value, axes)

    def _given(self, node: s.Declaration, axes: Axes) -> Column | None:
        """The checked values of a size, data or default, from outside or else from the text."""
        name, value = node.name.text, node.value
        target = Target(name, axes, text=node.keyword == "data")
        if name in self.data:
            values = read_values(self.data[name], target).ravel()
        elif isinstance(value, s.Table):
            with located(value.span):
                values = read_values(self._table(value), target).ravel()
        elif value:
            with located(value.span):
                values = self._over(node, value, axes).known(f"the value of `{name}`")
        else:
            return None
        if node.keyword != "data" or node.kind or node.lower or node.upper:
            values = Array(values).numeric().known(name)
            self._check_values(node, axes, values)
        return values

    def _table(self, node: s.Node) -> Any:
        if not isinstance(node, s.Table):
            with located(node.span):
                value = self.evaluator.array(node, Frame())
                return value.known("data").reshape(value.shape).tolist()
        table: dict[Any, Any] = {}
        for key, item in zip(node.keys, node.values):
            parts = Domain.of(self.evaluator.key(key, Frame())).labels or ()
            if parts[0] in table:
                raise SourceError(f"{show(parts[0])} is given twice", "keep one", key.span)
            table[parts[0]] = self._table(item)
        return table

    def _check_values(self, node: s.Declaration, axes: Axes, values: Floats) -> None:
        lower, upper = self._limits(node, axes)
        whole = bool(node.kind) or node.keyword == "size"
        for broken, rule in (
            (values < lower, "below its lower bound"),
            (values > upper, "above its upper bound"),
            (whole & (~np.isfinite(values) | (values != np.round(values))), "not a whole number"),
            ((node.keyword == "size") & (values < 0), "negative"),
        ):
            if broken.any():
                at = broken.argmax()
                raise SourceError(f"`{_entry(node, axes, at)}` is {show(values[at])}, which is {rule}")

    def _constant(self, node: s.Declaration, axes: Axes) -> Array:
        name = node.name.text
        if (
            node.keyword == "data"
            and not axes
            and name not in self.data
            and not isinstance(node.value, s.Table | None)
        ):
            axes = self.evaluator.array(node.value, Frame()).axes  # as in NumPy, the value gives the shape
        values = self._given(node, axes)
        assert values is not None
        return Array(values, axes)

    def _bounds(self, node: s.Declaration, axes: Axes) -> list[Vector]:
        size = int(np.prod(shape_of(axes)))
        bounds = []
        for bound, default in ((node.lower, -np.inf), (node.upper, np.inf)):
            with located((bound or node).span):
                bounds.append(
                    self._over(node, bound, axes).numeric().entries if bound else np.full(size, default)
                )
        return bounds

    def _limits(self, node: s.Declaration, axes: Axes, bounds: list[Vector] | None = None) -> list[Floats]:
        """A declaration's constant bounds."""
        role = f"a bound of `{node.name.text}`"
        lower, upper = (Array(bound).known(role) for bound in bounds or self._bounds(node, axes))
        if node.kind == "binary":
            lower, upper = np.maximum(lower, 0), np.minimum(upper, 1)
        if (crossed := (lower > upper) | (lower == np.inf) | (upper == -np.inf)).any():
            at = crossed.argmax()
            ends = f"{show(lower[at])} and {show(upper[at])}"
            cause = f"`{_entry(node, axes, at)}` has no value between its bounds {ends}"
            raise SourceError(cause, "write `in [lo, hi]` with the lower one first")
        return [lower, upper]

    def _leaf(
        self, kind: Any, node: s.Declaration, axes: Axes, lower: Floats, upper: Floats
    ) -> tuple[Any, Array]:
        shape = shape_of(axes)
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

    def _parameter(self, node: s.Declaration, axes: Axes) -> Array:
        parameter, value = self._leaf(cp.Parameter, node, axes, *self._limits(node, axes))
        self.parameters.append(parameter)
        if (default := self._given(node, axes)) is not None:
            self.defaults[parameter.id] = default.reshape(parameter.shape)
        return value

    def _variable(self, node: s.Declaration, axes: Axes) -> Array:
        """A bound that holds parameters or variables becomes a constraint."""
        bounds = self._bounds(node, axes)
        fixed = [
            np.full(len(b), none) if isinstance(b, Affine) else b
            for b, none in zip(bounds, (-np.inf, np.inf))
        ]
        variable, value = self._leaf(cp.Variable, node, axes, *self._limits(node, axes, list(fixed)))
        self.variables.append(variable)
        for bound, symbol, side in zip(bounds, (">=", "<="), ("lower", "upper")):
            if isinstance(bound, Affine):
                self._add(f"{node.name.text}.{side}", symbol, value.entries, bound, axes, node.span)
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
        if isinstance(cost, Affine) and any(curvature.bends_wrongly(cost)):
            from dslc.dsl import polynomial  # SymPy is slow to import, and most models do without

            quadratic, cost = polynomial.expand(cost, node.maximise, node.body.span)
        curvature.check_objective(cost, node.maximise)
        expression = shaped(to_cvxpy(-cost if node.maximise else cost), ())
        if quadratic is not None:
            expression = expression - quadratic if node.maximise else expression + quadratic
        self.objective = (cp.Maximize if node.maximise else cp.Minimize)(expression)

    def constrain(self, node: s.Constraint) -> None:
        links = node.body.links()
        for link in links:
            _check_relation(link)
        frame = expand(self.evaluator, Frame(), node.loops, node.conditions)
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
        curvature.check_constraint(excess, symbol == "==")
        lhs, rhs = (shaped(to_cvxpy(side), shape_of(axes)) for side in (small, large))
        constraint = (
            cp.constraints.Equality(lhs, rhs) if symbol == "==" else cp.constraints.Inequality(lhs, rhs)
        )
        self.constraints.append(constraint)
        self.names[constraint.id], self.spans[constraint.id] = name, span
        self.labels[constraint.id] = labels_of(axes)


def _entry(node: s.Declaration, axes: Axes, at: int | np.integer) -> str:
    return node.name.text + (f"[{show_row(Domain.product(axes).columns, at).strip('()')}]" if axes else "")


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
