"""`Theta`: the graph's nodes that the form is affine in, and the conditions that they must meet."""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array

from dslc.compiler.biaffine import ONE, Biaffine, Ledger, groups
from dslc.compiler.nodes import Builder
from dslc.compiler.signs import NEGATIVE, POSITIVE, sign_of, sign_product
from dslc.program import Condition, Floats, Indices, Shape


class Theta:
    """Theta is the entries of its `inputs`, joined. A slot is a position in it."""

    def __init__(self, graph: Builder) -> None:
        self.graph = graph
        self.inputs: list[int] = []
        self.input_of = Ledger()
        self._signs = Ledger()
        self._starts: dict[int, int] = {}
        self._conditions: list[Condition] = []
        self._weights: dict[str, list[Biaffine]] = {}

    @property
    def size(self) -> int:
        return self.input_of.size

    def lift(self, node: int, signs: Indices | None = None) -> Biaffine:
        """Make a node without variables an input of theta, and return its entries as slots."""
        size = self.graph.size(node)
        if node not in self._starts:
            self._starts[node] = self.size
            self.input_of.extend(size, len(self.inputs))
            self._signs.extend(size, self.graph.signs[node] if signs is None else signs)
            self.inputs.append(node)
        return Biaffine.simple(size, slot=self._starts[node] + np.arange(size))

    def signs(self, vector: Biaffine) -> Indices:
        """The sign of each entry of a vector without columns."""
        return _sum_signs(vector.entry, self._term_signs(vector.slot, vector.value), vector.size)

    def _term_signs(self, slots: Indices, values: Floats) -> Indices:
        return sign_product(sign_of(values), np.where(slots == ONE, POSITIVE, self._signs[slots]))

    def node(self, vector: Biaffine, shape: Shape | None = None) -> int:
        """A node that computes a vector without columns."""
        g, shape = self.graph, (vector.size,) if shape is None else shape
        constant = vector.slot == ONE
        used, which = np.unique(self.input_of[vector.slot[~constant]], return_inverse=True)
        nodes = [self.inputs[k] for k in used]
        starts = np.cumsum([0, *map(g.size, nodes)])
        moved = starts[:-1] - np.array([self._starts[node] for node in nodes], np.int64)
        position = np.full(len(constant), starts[-1])
        position[~constant] = vector.slot[~constant] + moved[which]
        joined = g.concat([*nodes, g.constant(1.0)] if constant.any() or not nodes else nodes)
        if np.array_equal(vector.entry, np.arange(vector.size)) and (vector.value == 1).all():
            return g.gather(joined, position.reshape(shape))
        matrix = coo_array((vector.value, (vector.entry, position)), (vector.size, g.size(joined)))
        return g.linear(matrix, joined, shape)

    def multiply(self, terms: Biaffine, slots: Indices) -> Biaffine:
        """Term k, in any order, times slot k. Products of two slots are summed into new slots."""
        both = (terms.slot != ONE) & (slots != ONE)
        plain = Biaffine(terms.size, terms.entry, terms.column, np.maximum(terms.slot, slots), terms.value)
        if not both.any():
            return plain.merged()
        g, pairs, count = self.graph, terms.where(both), int(both.sum())
        first, group = groups(pairs.entry, pairs.column)
        names = " * ".join(self._name(factor[0]) for factor in (slots[both], pairs.slot))
        g.text = lambda: names
        factors = (self.node(Biaffine.simple(count, slot=factor)) for factor in (pairs.slot, slots[both]))
        sums = coo_array((pairs.value, (group, np.arange(count))), (len(first), count))
        signs = sign_product(self._term_signs(pairs.slot, pairs.value), self._signs[slots[both]])
        product = g.linear(sums, g.each("mul", *factors), (len(first),))
        new = self.lift(product, _sum_signs(group, signs, len(first)))
        lifted = Biaffine(terms.size, pairs.entry[first], pairs.column[first], new.slot, new.value)
        return plain.where(~both).merged() + lifted

    def require_psd(self, node: int, text: str) -> None:
        self._conditions.append(Condition(node, "psd", text))

    def require_weights(self, weights: Biaffine, of: str) -> None:
        """Have each call check that an atom's weights are not negative. Like checks are joined."""
        self._weights.setdefault(self._formula(weights) or f"the weight of {of}", []).append(weights)

    def conditions(self) -> list[Condition]:
        return self._conditions + [
            Condition(self.node(Biaffine.join(parts)), "nonneg", text)
            for text, parts in self._weights.items()
        ]

    def _name(self, slot: int) -> str:
        return self.graph.texts[self.inputs[int(self.input_of[np.array(slot)])]]()

    def _formula(self, weights: Biaffine) -> str:
        """The first weight as text, such as `1 - p`, or "" if it has too many terms to name."""
        first = weights.take(weights.entry[:1])
        names = ["" if slot == ONE else self._name(slot) for slot in first.slot[:4]]
        if len(first.slot) > len(set(names)):
            return ""
        scaled = first.value / abs(first.value[-1])
        terms = [f"{value:+g} * {name}" if name else f"{value:+g}" for name, value in zip(names, scaled)]
        terms = [f"{term[0]} {term[1:].removeprefix('1 * ')}" for term in terms]
        text = " ".join(terms)
        return text[2:] if text[0] == "+" else f"-{text[2:]}"


def _sum_signs(group: Indices, signs: Indices, size: int) -> Indices:
    positive, negative = (np.bincount(group, signs & bit, size) > 0 for bit in (POSITIVE, NEGATIVE))
    return POSITIVE * positive + NEGATIVE * negative
