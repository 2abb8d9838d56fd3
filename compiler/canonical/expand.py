"""`Expander`: turn the graph's nodes into biaffine vectors, adding to a draft what their atoms need."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from dslc.compiler.biaffine import ONE, Biaffine
from dslc.compiler.canonical import smooth, statements
from dslc.compiler.canonical.convexity import Pressure, Role, fixed_argument, towards_zero
from dslc.compiler.canonical.draft import FEW_TERMS, GROWTH, Draft
from dslc.compiler.nodes import VARIABLES, Builder, postorder
from dslc.compiler.origins import Source
from dslc.compiler.problem import Rule, Rulebook
from dslc.compiler.signs import EITHER, NEGATIVE, POSITIVE
from dslc.errors import ModelError
from dslc.program import Curve, Flags, Floats, Indices, Node

LINEAR = {"constant", "reshape", "gather", "concat", "linear", "add", "neg", "sum"}
# A cumulative sum of at most this length is written out. A longer one is a recurrence on new columns.
SHORT_CUMSUM = 16
# How many levels of nested maxima merge into one. Without a limit a running maximum would be quadratic.
MERGED_LEVELS = 6

# Candidates for a maximum, and for each the entry of the result that it competes for.
Pieces = tuple[Biaffine, Indices]


class Expander:
    """The method `_name` expands the operation "name", given its node and its arguments' vectors."""

    def __init__(self, graph: Builder, rules: Rulebook, draft: Draft, variables: dict[int, Biaffine]) -> None:
        self.graph, self.rules, self.draft = graph, rules, draft
        self.variables = variables  # the vectors of the variables' nodes
        self.vectors: dict[int, Biaffine] = {}

    def fresh(self) -> Expander:
        """An expander that shares only the variables, so that a definition can be used many times."""
        return Expander(self.graph, self.rules, self.draft, self.variables)

    def expand(self, root: int) -> Biaffine:
        g, text = self.graph, self.graph.text
        for position in postorder(root, self._needs, self.vectors, int):
            node, g.text = g.nodes[position], g.texts[position]
            if node.operation == "variable":
                self.vectors[position] = self.variables[position]
            elif node.operation == "defined":
                self.vectors[position] = self._by_rule(node, self.rules.nodes[position])
            elif self._is_input(position):
                self.vectors[position] = self.draft.theta.lift(position)
            else:
                method: Callable[..., Biaffine] = getattr(self, f"_{node.operation}", self._unsupported)
                self.vectors[position] = method(node, *(self.vectors[k] for k in node.arguments))
        g.text = text
        return self.vectors[root]

    def pieces(self, position: int, entries: Indices, levels: int = MERGED_LEVELS) -> Pieces:
        """Some entries of a node as maxima, looking through any `abs`, `maximum` and `max` at its top."""
        g, node, own = self.graph, self.graph.nodes[position], np.arange(len(entries))
        if not levels or not self.is_maximum(position, levels):
            return self.expand(position).take(entries), own
        first = node.arguments[0]
        if node.operation in ("reshape", "gather"):
            moved = entries if node.data is None else np.asarray(node.data, np.int64)[entries]
            return self.pieces(first, moved, levels - 1)
        if node.operation == "max":
            length = g.shape(first)[-1]
            vector, owners = self.pieces(
                first, (entries[:, None] * length + np.arange(length)).ravel(), levels - 1
            )
            return vector, owners // length
        arguments = node.arguments
        if node.operation == "abs":
            signed = ((POSITIVE, first), (NEGATIVE, g.neg(first)))
            arguments = tuple(side for sign, side in signed if (g.signs[first] or POSITIVE) & sign)
        return _joined([self.pieces(argument, entries, levels - 1) for argument in arguments])

    def is_maximum(self, position: int, levels: int = MERGED_LEVELS) -> bool:
        node = self.graph.nodes[position]
        if node.operation in ("reshape", "gather"):
            return levels > 1 and self.is_maximum(node.arguments[0], levels - 1)
        return node.operation in ("abs", "maximum", "max") and bool(self.graph.holds[position] & VARIABLES)

    def _needs(self, position: int) -> tuple[int, ...]:
        if rule := self.rules.nodes.get(position):
            return tuple(argument.node for argument in rule.arguments)
        return () if self._is_input(position) else self.graph.nodes[position].arguments

    def _is_input(self, position: int) -> bool:
        """Whether a node is an input of theta: it has no variables, and is nonlinear or costly to expand."""
        g, node = self.graph, self.graph.nodes[position]
        if g.holds[position] & VARIABLES or node.operation in LINEAR:
            return False
        if node.operation not in ("mul", "matmul") or all(g.holds[k] for k in node.arguments):
            return True
        work = g.size(position) * (g.shape(node.arguments[0])[-1] if node.operation == "matmul" else 1)
        return work > max(FEW_TERMS, GROWTH * sum(map(g.size, (position, *node.arguments))))

    def _source(self, node: Node) -> int:
        return self.draft.source(Source("atom", self.graph.text, node.shape))

    def _unsupported(self, node: Node, *arguments: Biaffine) -> Biaffine:
        hints = {
            "reciprocal": "divide only by constants and parameters, or use inv_pos or quad_over_lin",
            "pow": "the exponent of a variable must be a number, and a product of variables is not supported",
        }
        hint = hints.get(node.operation, "write it with the atoms of disciplined convex programming")
        raise ModelError(f"`{self.graph.text()}` is not known to be convex or concave: {hint}")

    # Affine operations

    def _constant(self, node: Node) -> Biaffine:
        if not isinstance(node.data, sp.csr_array):
            return Biaffine.simple(math.prod(node.shape), value=np.asarray(node.data).ravel())
        rows, columns, values = _entries(node.data)
        ones = np.full(len(rows), ONE)
        return Biaffine.of(math.prod(node.shape), rows * node.shape[1] + columns, ones, ones, values)

    def _reshape(self, node: Node, x: Biaffine) -> Biaffine:
        return x

    def _gather(self, node: Node, x: Biaffine) -> Biaffine:
        entries = np.asarray(node.data, np.int64)
        return self.draft.compact(x, entries, FEW_TERMS).take(entries)

    def _concat(self, node: Node, *parts: Biaffine) -> Biaffine:
        return Biaffine.join(parts)

    def _add(self, node: Node, *parts: Biaffine) -> Biaffine:
        return Biaffine.sum(parts)

    def _neg(self, node: Node, x: Biaffine) -> Biaffine:
        return -x

    def _sum(self, node: Node, x: Biaffine) -> Biaffine:
        length = max(1, self.graph.shape(node.arguments[0])[-1])
        return Biaffine.of(math.prod(node.shape), x.entry // length, x.column, x.slot, x.value)

    def _linear(self, node: Node, x: Biaffine) -> Biaffine:
        rows, columns, values = _entries(node.data)
        return self.draft.product(np.full_like(rows, ONE), values, x, columns, rows, math.prod(node.shape))

    def _mul(self, node: Node, *factors: Biaffine) -> Biaffine:
        fixed = fixed_argument(self.graph, node)
        return self.draft.times(factors[fixed], factors[1 - fixed])

    def _matmul(self, node: Node, *factors: Biaffine) -> Biaffine:
        fixed = fixed_argument(self.graph, node)
        factor, (m, n), k = factors[fixed], node.shape[-2:], self.graph.shape(node.arguments[0])[-1]
        # Term (i, l) of the left factor meets term (l, j) of the right in entry (i, j) of the result.
        stack, inner = np.divmod(factor.entry[:, None], max(1, k * (n if fixed else m)))
        if fixed:
            i, (link, j) = np.arange(m), np.divmod(inner, max(1, n))
            entries = (stack * m + i) * k + link
        else:
            (i, link), j = np.divmod(inner, max(1, k)), np.arange(n)
            entries = (stack * k + link) * n + j
        targets, copies = (stack * m + i) * n + j, entries.shape[1]
        terms = factor.slot.repeat(copies), factor.value.repeat(copies)
        return self.draft.product(
            *terms, factors[1 - fixed], entries.ravel(), targets.ravel(), math.prod(node.shape)
        )

    def _cumsum(self, node: Node, x: Biaffine) -> Biaffine:
        lines = self.graph.positions(node.shape)
        if lines.shape[1] <= SHORT_CUMSUM or not self.draft.is_affine(x):
            later, earlier = np.tril_indices(lines.shape[1])
            return x.take(lines[:, earlier].ravel()).sum_into(lines[:, later].ravel(), x.size)
        source = self._source(node)
        sums = self.draft.columns(source, lines.ravel())
        before = sums.take(lines[:, :-1].ravel()).sum_into(lines[:, 1:].ravel(), x.size)
        self.draft.constrain(before + x - sums, True, source, lines.ravel())
        return sums

    # Piecewise-linear atoms

    def _epigraph(self, source: int, entries: Indices, pieces: Pieces) -> Biaffine:
        """Placeholders that are at least each of their pieces."""
        vector, owners = pieces

        def define(placeholders: Biaffine, used: Flags) -> None:
            if len(at := np.flatnonzero(used[owners])):
                self.draft.use(below := vector.take(at), Pressure.DOWN)
                self.draft.constrain(
                    below - placeholders.take(owners[at]), False, source, entries[owners[at]]
                )

        return self.draft.placeholders(source, entries, Role.EPIGRAPH, define)

    def _positive_part(self, source: int, entries: Indices, x: Biaffine) -> Biaffine:
        own = np.arange(x.size)
        return self._epigraph(source, entries, _joined([(x, own), (x * 0.0, own)]))

    def _maximum(self, node: Node, *arguments: Biaffine) -> Biaffine:
        entries = np.arange(math.prod(node.shape))
        position = self.graph.add(node.operation, node.shape, node.arguments)
        return self._epigraph(self._source(node), entries, self.pieces(position, entries))

    _max = _maximum

    def _abs(self, node: Node, x: Biaffine) -> Biaffine:
        return self._magnitude(self._source(node), x, self.graph.signs[node.arguments[0]])

    def _magnitude(self, source: int, x: Biaffine, sign: int) -> Biaffine:
        if sign != EITHER:
            return -x if sign == NEGATIVE else x
        own = np.arange(x.size)
        # |x| = 2 pos(x) - x saves a row, unless it would copy parametric coefficients into the cost.
        if self.draft.is_affine(x) and (np.minimum(x.column, x.slot) == ONE).all():
            return self._positive_part(source, own, x) * 2.0 - x
        return self._epigraph(source, own, _joined([(x, own), (-x, own)]))

    def _sum_largest(self, node: Node, x: Biaffine) -> Biaffine:
        """The least, over a level q, of k q + sum(pos(x - q))."""
        k, (lines, length) = float(node.options[0]), self.graph.shape(node.arguments[0])
        if k >= length:
            return self._sum(node, x)
        source, line = self._source(node), np.arange(lines).repeat(length)
        level = self.draft.columns(source, np.arange(lines))
        return level * k + self._positive_part(source, line, x - level.take(line)).sum_into(line, lines)

    def _dotsort(self, node: Node, x: Biaffine, weights: Biaffine) -> Biaffine:
        """The dual of assigning weights to entries: sum(q) + sum over i of max over j of x_i w_j - q_j."""
        source, (i, j) = self._source(node), np.indices((x.size, weights.size)).reshape(2, -1)
        q = self.draft.columns(source, np.zeros(weights.size, np.int64))
        # With fewer weights than entries, some entries get 0. With as many, q + constant is as good as q,
        # so q_0 is fixed at 0.
        unmatched = [(x * 0.0, np.arange(x.size))] if weights.size < x.size else []
        q = q if unmatched else q.where(q.entry > 0)
        gains = self.draft.times(weights.take(j), x.take(i)) - q.take(j)
        best = self._epigraph(source, np.zeros(x.size, np.int64), _joined([(gains, i), *unmatched]))
        return q.total() + best.total()

    def _cummax(self, node: Node, x: Biaffine) -> Biaffine:
        source, lines = self._source(node), self.graph.positions(node.shape)

        def define(placeholders: Biaffine, used: Flags) -> None:
            needed = np.logical_or.accumulate(used[lines][:, ::-1], 1)[:, ::-1]
            at, later = lines[needed], lines[:, 1:][needed[:, 1:]]
            self.draft.use(x.take(at), Pressure.DOWN)
            self.draft.constrain((x - placeholders).take(at), False, source, at)
            self.draft.constrain(
                placeholders.take(later - 1) - placeholders.take(later), False, source, later
            )

        return self.draft.placeholders(source, lines.ravel(), Role.EPIGRAPH, define)

    def _and(self, node: Node, *truths: Biaffine) -> Biaffine:
        """Exact for arguments that are 0 or 1."""
        source, own = self._source(node), np.arange(truths[0].size)
        result, spare = self.draft.columns(source, own), Biaffine.simple(len(own), value=len(truths) - 1)
        for row in (-result, Biaffine.sum(truths) - spare - result, *(result - truth for truth in truths)):
            self.draft.constrain(row, False, source, own)
        return result

    # Smooth atoms

    def _curve(
        self, node: Node, kind: Curve, x: Biaffine, pressure: Pressure, power: float = 0.0
    ) -> Biaffine:
        return smooth.curve(self, self._source(node), kind, x, pressure, power)

    def _exp(self, node: Node, x: Biaffine) -> Biaffine:
        return self._curve(node, Curve.EXP, x, Pressure.DOWN)

    def _softplus(self, node: Node, x: Biaffine) -> Biaffine:
        return self._curve(node, Curve.SOFTPLUS, x, Pressure.DOWN)

    def _log(self, node: Node, x: Biaffine) -> Biaffine:
        return -self._curve(node, Curve.NEG_LOG, x, Pressure.UP)

    def _log1p(self, node: Node, x: Biaffine) -> Biaffine:
        return self._log(node, x + Biaffine.simple(x.size))

    def _xlogx(self, node: Node, x: Biaffine) -> Biaffine:
        return self._curve(node, Curve.NEG_ENTROPY, x, Pressure.BOTH)

    def _rel_entr(self, node: Node, *arguments: Biaffine) -> Biaffine:
        g, (x, y) = self.graph, node.arguments
        if g.holds[x] & g.holds[y] & VARIABLES:
            return self._by_lines(node, arguments, (Pressure.BOTH, Pressure.UP), has_domain=True)
        return self.expand(g.minus(g.each("xlogx", x), g.each("mul", x, g.each("log", y))))

    def _power(self, node: Node, x: Biaffine) -> Biaffine:
        p, (base,) = float(node.options[0]), node.arguments
        if p == 2:
            while self.graph.nodes[base].operation == "abs":
                (base,) = self.graph.nodes[base].arguments
            return self._curve(node, Curve.SQUARE, self.vectors[base], towards_zero(self.graph.signs[base]))
        # As in CVXPY, the powers 4, 8, 16... take any number, and the others need x >= 0.
        if p > 1 and math.log2(p).is_integer():
            x = self._magnitude(self._source(node), x, self.graph.signs[base])
        return self._curve(node, Curve.POWER, x, Pressure.DOWN if p > 1 else Pressure.UP, p) * (p * (p - 1))

    def _huber(self, node: Node, x: Biaffine, threshold: Biaffine) -> Biaffine:
        """The least, over u, of u^2 + 2 M |x - u|."""
        source, own = self._source(node), np.arange(x.size)
        pressure = towards_zero(self.graph.signs[node.arguments[0]])
        inner = self.draft.columns(source, own)
        square = smooth.curve(self, source, Curve.SQUARE, inner, Pressure.BOTH)
        if pressure != Pressure.BOTH:
            excess = self._positive_part(source, own, x * float(pressure) - inner)
        else:
            excess = self._magnitude(source, x - inner, EITHER)
        return square + self.draft.times(threshold, excess) * 2.0

    def _quad_form(self, node: Node, x: Biaffine, *_: Biaffine) -> Biaffine:
        g = self.graph
        if node.data is None and fixed_argument(self.graph, node) == 0:
            raise ModelError(f"the matrix of `{g.text()}` holds variables: make it a constant or a parameter")
        matrix = (
            node.arguments[1] if node.data is None else g.add("constant", node.data.shape, data=node.data)
        )
        if not np.isfinite(self.expand(matrix).value).all():
            raise ModelError(f"the matrix of `{g.text()}` holds an infinite number")
        # The form grows with the magnitude of x if x has one sign and so have the matrix's entries.
        pressure = Pressure.BOTH if g.signs[matrix] == EITHER else towards_zero(g.signs[node.arguments[0]])
        return smooth.quadratic(self, self._source(node), x, matrix, pressure)

    # Atoms that cones define

    def _norm(self, node: Node, x: Biaffine) -> Biaffine:
        p, sign = float(node.options[0]), self.graph.signs[node.arguments[0]]
        if p < 1:
            return self._by_lines(node, [x], [Pressure.UP], curvature=-1, has_domain=True)
        if self.graph.shape(node.arguments[0])[-1] == 1:
            return self._magnitude(self._source(node), x, sign)
        return self._by_lines(node, [x], [towards_zero(sign)])

    def _logsumexp(self, node: Node, x: Biaffine) -> Biaffine:
        return x if x.size == math.prod(node.shape) else self._by_lines(node, [x], [Pressure.DOWN])

    def _by_lines(
        self,
        node: Node,
        arguments: Sequence[Biaffine],
        pressures: Sequence[Pressure],
        curvature: int = 1,
        has_domain: bool = False,
    ) -> Biaffine:
        """An operation with a rule, each entry of which depends on one line or entry of every argument."""
        source, size = self._source(node), math.prod(node.shape)
        lines = np.arange(arguments[0].size).reshape(
            size, *self.graph.shape(node.arguments[0])[len(node.shape) :]
        )

        def define(placeholders: Biaffine, used: Flags) -> None:
            if len(at := np.flatnonzero(used | has_domain)):
                vectors = [argument.take(lines[at].ravel()) for argument in arguments]
                for vector, pressure in zip(vectors, pressures):
                    self.draft.use(vector, pressure)
                shapes = (lines[at].shape,) * len(vectors)
                definition = self.rules.operation(node.operation, shapes, *map(float, node.options))
                statements.define(self, definition, vectors, placeholders.take(at) * float(curvature), source)

        return self.draft.placeholders(source, np.arange(size), Role.EPIGRAPH, define) * float(curvature)

    def _by_rule(self, node: Node, rule: Rule) -> Biaffine:
        source, g, draft = self._source(node), self.graph, self.draft
        vectors = [self.vectors[argument.node] for argument in rule.arguments]

        def define(placeholders: Biaffine, _: Flags) -> None:
            g.text, result = draft.sources[source].name, placeholders * float(rule.curvature)
            definition, pressure = rule.definition(), Pressure(rule.curvature)
            for k, argument in enumerate(rule.arguments):
                draft.use(vectors[k], Pressure(rule.curvature * argument.monotonicity))
                if argument.symmetric:
                    positions = g.positions(g.shape(argument.node))
                    vectors[k] = statements.symmetric(draft, vectors[k], positions, source)
            if rule.scale is None:
                statements.define(self, definition, vectors, result, source, pressure)
            else:
                statements.define_perspective(
                    self, definition, self.expand(rule.scale), result, source, pressure
                )

        entries = np.arange(math.prod(node.shape))
        return draft.placeholders(source, entries, Role.EPIGRAPH, define) * float(rule.curvature)


def _entries(matrix: Any) -> tuple[Indices, Indices, Floats]:
    """The rows, columns and values of what is not zero in a CSR matrix."""
    at = slice(None) if matrix.data.all() else matrix.data != 0
    rows = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
    return rows[at], matrix.indices[at].astype(np.int64), matrix.data[at]


def _joined(parts: list[Pieces]) -> Pieces:
    return Biaffine.join([vector for vector, _ in parts]), np.concatenate([owners for _, owners in parts])
