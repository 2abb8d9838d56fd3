"""`Draft`: the columns, rows and objective of a form while they are being collected.

A convex atom first stands in its expression as placeholder columns, which the solver is free to make
larger than the atom. That is exact wherever a larger value can only hurt, and `demand` checks so for
every use. It is the composition rule of disciplined convex programming, entry by entry.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from dslc.compiler.biaffine import ONE, Biaffine, Ledger, groups
from dslc.compiler.canonical.theta import Theta
from dslc.compiler.nodes import EITHER, NEGATIVE, Builder
from dslc.compiler.origins import Source, blame
from dslc.compiler.stage import Curves
from dslc.errors import ModelError
from dslc.program import Flags, Floats, Indices

# Substituting an expression may multiply the number of terms by this. Beyond, it gets columns of its own.
GROWTH = 8
# Unless the terms are this few. Products of constants get more room, as they mostly merge again.
FEW_TERMS, FEW_CONSTANT_TERMS = 10_000, 4_000_000


class Role(IntEnum):
    """What a column stands for."""

    PLAIN = 0
    PIECEWISE = 1  # a convex piecewise-linear atom
    SMOOTH = 2  # a convex curve, which only the objective may hold
    QUADRATIC = 3  # a quadratic form whose curvature only a call can tell


@dataclass(frozen=True)
class Rows:
    """`vector == 0` or `vector <= 0`. Row i comes from entry `entries[i]` of a source."""

    vector: Biaffine
    equality: bool
    source: int
    entries: Indices


class Draft:
    def __init__(self, graph: Builder) -> None:
        self.theta = Theta(graph)
        self.sources: list[Source] = []
        self.source_of, self.entry_of, self.roles = Ledger(), Ledger(), Ledger()
        self.rows: list[Rows] = []
        self.curves: list[Curves] = []
        self.costs: list[Biaffine] = []  # single entries, whose sum is the objective's linear part
        self.hessians: list[Biaffine] = []  # entry i and column j stand for Q[i, j], with i <= j
        self._culprits: list[object] = [None]
        self._culprit = 0
        self._users = Ledger()  # for a placeholder the culprit that uses it, or 0
        self._pending: list[tuple[Indices, Callable[[Flags], None]]] = []
        self._weights = Biaffine.simple(0)

    def work_on(self, culprit: object) -> None:
        """Say which constraint, or the objective, is to blame for the atoms that are used next."""
        self._culprit = len(self._culprits)
        self._culprits.append(culprit)

    def source(self, source: Source) -> int:
        self.sources.append(source)
        return len(self.sources) - 1

    def columns(self, source: int, entries: Indices, role: Role = Role.PLAIN) -> Biaffine:
        """A new column for each of some entries of a source."""
        count = len(entries)
        self.source_of.extend(count, source)
        self.entry_of.extend(count, entries)
        self._users.extend(count, 0)
        return Biaffine.simple(count, self.roles.extend(count, role))

    def placeholders(
        self, source: int, entries: Indices, role: Role, define: Callable[[Biaffine, Flags], None]
    ) -> Biaffine:
        """Columns for an atom. `define` gets them, and which are used, once all uses are known."""
        columns = self.columns(source, entries, role)
        self._pending.append((columns.column, lambda used: define(columns, used)))
        return columns

    def is_affine(self, vector: Biaffine) -> bool:
        return not self.roles[vector.column].any()

    def weights(self, placeholders: Biaffine) -> Biaffine:
        """What multiplies some placeholders in the objective."""
        return self._weights.take(placeholders.column)

    def minimise(self, objective: Biaffine) -> None:
        self._check_numbers(objective, "the objective")
        self.demand(objective, 1, in_objective=True)
        self._weights = objective.coefficients(self.roles.size)
        self.costs.append(objective.where(self.roles[objective.column] < Role.SMOOTH))

    def define_atoms(self) -> None:
        """Last of all, and from the outermost inwards, so that each knows all its uses."""
        outermost = self._culprit
        while self._pending:
            columns, define = self._pending.pop()
            users = self._users[columns]
            self._culprit = int(users.max(initial=0)) or outermost
            with blame(self._culprits[self._culprit]):
                define(users > 0)

    def constrain(self, vector: Biaffine, equality: bool, source: int, entries: Indices) -> None:
        """Add rows whose placeholders have been through `demand`."""
        if not np.isfinite(vector.value).all():
            limit = (vector.column == ONE) & (vector.slot == ONE) & np.isinf(vector.value) & (not equality)
            self._check_numbers(vector.where(~limit), f"`{self.sources[source].name()}`")
            # A row that no point can meet becomes 1 <= 0, and one that every point meets is left out.
            never, always = (vector.count(limit & (side * vector.value > 0)) > 0 for side in (1, -1))
            kept = np.flatnonzero(~always)
            vector = (vector * ~never + Biaffine.simple(vector.size, value=never)).take(kept)
            entries = entries[kept]
        self.rows.append(Rows(vector, equality, source, entries))

    @staticmethod
    def _check_numbers(vector: Biaffine, place: str) -> None:
        if not np.isfinite(vector.value).all():
            raise ModelError(
                f"{place} holds an infinite number or divides by zero: only the limit of an inequality "
                "may be infinite"
            )

    def demand(self, vector: Biaffine, direction: int, in_objective: bool = False) -> None:
        """Check a use that wants the vector small (direction 1), large (-1) or exact (0)."""
        roles = self.roles[vector.column]
        if not roles.any():
            return
        if not in_objective and (roles >= Role.SMOOTH).any():
            raise ModelError(
                f"`{self._name(vector.column[roles >= Role.SMOOTH][0])}` is curved, and a curved term can "
                "only be weighted and added to the objective: constraints, and the arguments of other "
                "functions, must be linear or piecewise linear. Make it a penalty in the objective, or use "
                "abs, norm1 or norm_inf in its place"
            )
        self._users[vector.column[roles > 0]] = self._culprit
        terms = vector.where((roles == Role.PIECEWISE) | (roles == Role.SMOOTH))
        if not direction:
            raise ModelError(
                f"`{self._name(terms.column[0])}` is not linear, so the model is not convex where it must "
                "equal something or is the argument of a function that both rises and falls: use an "
                "inequality, or integer variables to choose between its pieces"
            )
        first, group = groups(terms.column, terms.entry)
        weights = Biaffine.of(
            len(first), group, np.full_like(group, ONE), terms.slot, direction * terms.value
        )
        signs, columns = self.theta.signs(weights), terms.column[first]
        if (signs == NEGATIVE).any():
            name = self._name(columns[signs == NEGATIVE][0])
            raise ModelError(
                f"`{name}` bends the wrong way, so the model is not convex: a convex term can only be "
                "minimised or limited from above, and a concave one maximised or limited from below. Check "
                "its sign, or use integer variables to choose between pieces"
            )
        doubtful = np.flatnonzero(signs == EITHER)
        for same in np.split(doubtful, np.flatnonzero(np.diff(self.source_of[columns[doubtful]])) + 1):
            if len(same):
                self.theta.require_weights(weights.take(same), self._name(columns[same[0]]))

    def _name(self, column: Indices) -> str:
        return self.sources[int(self.source_of[column])].name()

    def name_entries(self, vector: Biaffine, chosen: Flags, source: int) -> Biaffine:
        """The same vector, with a new column tied by an equality in place of each chosen entry."""
        at = np.flatnonzero(chosen)
        if not len(at):
            return vector
        entries = at % max(1, int(np.prod(self.sources[source].shape)))
        columns = self.columns(source, entries)
        self.constrain(vector.take(at) - columns, True, source, entries)
        return vector.where(~chosen[vector.entry]) + columns.sum_into(at, vector.size)

    def compact(self, vector: Biaffine, entries: Indices, few: int) -> Biaffine:
        """The same vector, made cheap to repeat if taking these entries would multiply its terms."""
        if len(entries) * len(vector.entry) <= few:
            return vector
        total = vector.spans(entries)[1].sum()
        if total <= max(few, GROWTH * (len(entries) + len(vector.entry))) or not self.is_affine(vector):
            return vector
        if (vector.column == ONE).all():
            return self.theta.lift(self.theta.node(vector), self.theta.signs(vector))
        source = self.source(Source("atom", self.theta.graph.text, (vector.size,)))
        return self.name_entries(vector, np.bincount(vector.entry, minlength=vector.size) > 1, source)

    def product(
        self, slots: Indices, values: Floats, other: Biaffine, entries: Indices, targets: Indices, size: int
    ) -> Biaffine:
        """Add `values * theta[slots] * other[entries]` to the entries `targets` of the result."""
        parametric = (slots != ONE).any() and (other.slot != ONE).any()
        terms = self.compact(other, entries, FEW_TERMS if parametric else FEW_CONSTANT_TERMS).take(entries)
        pair = terms.entry
        scaled = Biaffine(size, targets[pair], terms.column, terms.slot, terms.value * values[pair])
        return self.theta.multiply(scaled, slots[pair])

    def times(self, factor: Biaffine, other: Biaffine) -> Biaffine:
        """The elementwise product with a vector that has no columns."""
        return self.product(factor.slot, factor.value, other, factor.entry, factor.entry, other.size)
