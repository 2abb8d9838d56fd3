"""`Draft`: the columns, rows and objective of a form while they are being collected.

A convex atom first stands in its expression as placeholder columns. Once all their uses are known, and
`convexity` has accepted each, the atom adds the rows or the terms of the objective that define them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntFlag

import numpy as np

from dslc.compiler.biaffine import ONE, Biaffine, Ledger, ranges
from dslc.compiler.canonical.convexity import Pressure, Role, check_use
from dslc.compiler.canonical.theta import Theta
from dslc.compiler.nodes import Builder
from dslc.compiler.origins import Origins, Source, blame
from dslc.compiler.stage import Curves
from dslc.errors import ModelError
from dslc.program import Cones, Flags, Floats, Indices

# An expression gets columns of its own if substituting it would multiply the terms by more than this.
GROWTH = 8
# Up to this many terms are always substituted. Those with constant coefficients mostly merge again.
FEW_TERMS, FEW_CONSTANT_TERMS = 10_000, 4_000_000


@dataclass(frozen=True)
class Rows:
    """`vector` is 0, at most 0, or in some cones. Row i comes from entry `entries[i]` of a source."""

    vector: Biaffine
    equality: bool
    source: int
    entries: Indices
    cones: Cones | None = None  # such rows count as equalities, with their slacks in the cones
    duals: Biaffine | None = None  # what each cone row's multiplier adds to the duals of the source's entries


@dataclass(frozen=True)
class Squares:
    """Each column, times its sign, is at least the sum of the squares of its next `counts` bases."""

    columns: Indices
    signs: Floats
    counts: Indices
    bases: Biaffine

    @staticmethod
    def join(parts: Sequence[Squares]) -> Squares:
        return Squares(
            np.concatenate([part.columns for part in parts]),
            np.concatenate([part.signs for part in parts]),
            np.concatenate([part.counts for part in parts]),
            Biaffine.join([part.bases for part in parts]),
        )

    def take(self, chosen: Indices) -> Squares:
        starts, counts = (self.counts.cumsum() - self.counts)[chosen], self.counts[chosen]
        return Squares(
            self.columns[chosen], self.signs[chosen], counts, self.bases.take(ranges(starts, counts))
        )


class Use(IntFlag):
    """Where a placeholder is."""

    OBJECTIVE = 1
    ROW = 2  # or in another atom's argument
    CONCAVE_IN_ROW = 4  # which only a quadratic form of unknown curvature can be


class Draft:
    def __init__(self, graph: Builder) -> None:
        self.theta = Theta(graph)
        self.sources: list[Source] = []
        self.source_of, self.entry_of, self.roles = Ledger(), Ledger(), Ledger()
        self.rows: list[Rows] = []
        self.curves: list[Curves] = []
        self.squares: list[Squares] = []
        self.costs: list[Biaffine] = []  # single entries, whose sum is the objective's linear part
        self.hessians: list[Biaffine] = []  # entry i and column j stand for Q[i, j], with i <= j
        self._culprits: list[object] = [None]
        self._culprit = 0
        self._users = Ledger()  # for each column, the position in `_culprits` of its last user, or 0
        self._uses = Ledger()
        self._pending: list[tuple[Indices, Callable[[Flags], None]]] = []
        self._weights = Biaffine.simple(0)

    @contextmanager
    def working_on(self, culprit: object, node: int) -> Iterator[None]:
        """Blame a constraint or the objective for errors in the block, and later in the atoms that it uses.

        Columns that the block makes outside any atom are named after `node`.
        """
        self._culprit = len(self._culprits)
        self._culprits.append(culprit)
        self.theta.graph.text = self.theta.graph.texts[node]
        with blame(culprit):
            yield

    def source(self, source: Source) -> int:
        self.sources.append(source)
        return len(self.sources) - 1

    def columns(self, source: int | Indices, entries: Indices, role: Role = Role.PLAIN) -> Biaffine:
        """A new column for each of some entries of a source."""
        count = len(entries)
        self.source_of.extend(count, source)
        self.entry_of.extend(count, entries)
        self._users.extend(count, 0)
        self._uses.extend(count, 0)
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

    def uses(self, placeholders: Biaffine, use: Use) -> Flags:
        return self._uses[placeholders.column] & use != 0

    def settle(self, placeholders: Biaffine) -> None:
        """Make placeholders plain columns, so that the rows which define them are not judged as uses."""
        self.roles[placeholders.column] = Role.PLAIN

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Hide the atoms that are waiting to be defined, so that the block can define those that it adds."""
        pending, squares, culprit = self._pending, self.squares, self._culprit
        self._pending, self.squares = [], []
        yield
        self._pending, self.squares, self._culprit = pending, squares, culprit

    def weights(self, placeholders: Biaffine) -> Biaffine:
        """What multiplies some placeholders in the objective."""
        return self._weights.take(placeholders.column)

    def minimise(self, objective: Biaffine) -> None:
        self._check_numbers(objective, "the objective")
        self.use(objective, Pressure.DOWN, in_objective=True)
        self._weights = objective.coefficients(self.roles.size)
        self.costs.append(objective.where(self.roles[objective.column] < Role.SMOOTH))

    def define_atoms(self) -> None:
        """Define the placeholders, from the outermost atom inwards, so that each knows all its uses."""
        outermost = self._culprit
        while self._pending:
            columns, define = self._pending.pop()
            users = self._users[columns]
            self._culprit = int(users.max(initial=0)) or outermost
            with blame(self._culprits[self._culprit]):
                define(users > 0)

    def constrain(self, vector: Biaffine, equality: bool, source: int, entries: Indices) -> None:
        """Add rows whose placeholders have been through `use`."""
        if not np.isfinite(vector.value).all():
            limit = (vector.column == ONE) & (vector.slot == ONE) & np.isinf(vector.value) & (not equality)
            self._check_numbers(vector.where(~limit), f"`{self.sources[source].name()}`")
            # A row that no point can meet becomes 1 <= 0, and one that every point meets is left out.
            never, always = (vector.count(limit & (side * vector.value > 0)) > 0 for side in (1, -1))
            kept = np.flatnonzero(~always)
            vector = (vector * ~never + Biaffine.simple(vector.size, value=never)).take(kept)
            entries = entries[kept]
        self.rows.append(Rows(vector, equality, source, entries))

    def add_rows(self, rows: Rows) -> None:
        if not np.isfinite(rows.vector.value).all():
            self._check_numbers(rows.vector, f"`{self.sources[rows.source].name()}`")
        self.rows.append(rows)

    @staticmethod
    def _check_numbers(vector: Biaffine, place: str) -> None:
        if not np.isfinite(vector.value).all():
            raise ModelError(
                f"{place} holds an infinite number or divides by zero: only the limit of an inequality "
                "may be infinite"
            )

    def use(self, vector: Biaffine, pressure: Pressure, in_objective: bool = False) -> None:
        """Check that the model stays convex with this use of a vector's placeholders, and mark them used."""
        roles = self.roles[vector.column]
        if roles.any():
            origins = Origins(self.sources, self.source_of[vector.column], self.entry_of[vector.column])
            convex, concave = check_use(vector, roles, origins, pressure, in_objective, self.theta)
            used = vector.column[roles > 0]
            self._users[used] = self._culprit
            if in_objective:
                self._uses[used] |= Use.OBJECTIVE
            else:
                self._uses[convex] |= Use.ROW
                self._uses[concave] |= Use.CONCAVE_IN_ROW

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
        """The same vector, with one term an entry if repeating `entries` would copy more than `few` terms."""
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
