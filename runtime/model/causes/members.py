"""The things that a conflict is made of, and the rows and bounds of the stated form that each brings.

A member is an entry of a constraint, one limit of a variable's entry, a whole conic constraint, or the domain
of a function. A constraint brings the definitions of the functions that it holds, and so their domains.
Rows and bounds are numbered together, rows first, and are called parts.
"""

from enum import IntEnum

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dslc.program import Constraint, Flags, Floats, Indices, Program, Stated, Variable
from dslc.program.instance import with_one
from dslc.program.names import names_at, starts_of
from dslc.program.parts import cone_rows, slack_rows


class Kind(IntEnum):
    """Of several conflicts, the one found tends to do without the earlier kinds."""

    DOMAIN = 0
    LOWER = 1
    UPPER = 2
    CONE = 3
    ENTRY = 4


class Members:
    def __init__(self, program: Program, stated: Stated) -> None:
        self._program = program
        self._stated = stated
        self._items: tuple[Constraint | Variable, ...] = (*program.constraints, *program.variables)
        self._starts = starts_of(self._items)
        form = stated.form
        self._rows = form.b.shape[0]
        self._row_of_bound = slack_rows(form)[form.bounds.columns]

        kinds, owners = self._classify()
        touches = self._touches()
        is_domain = kinds == Kind.DOMAIN
        definitions = touches[np.flatnonzero(is_domain)]
        graph = sparse.block_array([[None, definitions], [definitions.T, None]])
        groups = connected_components(graph, directed=False)[1]
        keys = owners.copy()
        keys[is_domain] = groups[: definitions.shape[0]]
        keys += kinds * (keys.max(initial=0) + 1)
        # An inequality's row says nothing without its slack's bound, and comes with that.
        parts = np.setdiff1d(np.arange(len(keys)), self._row_of_bound)
        _, first, member = np.unique(keys[parts], return_index=True, return_inverse=True)
        self.count = len(first)
        self._part = parts[first]
        self._kinds = kinds[self._part]
        self._owners = owners[self._part]
        self._member = np.full(len(keys), -1)
        self._member[parts] = member
        self._touching = touches

    def parts(self, members: Indices) -> tuple[Flags, Flags]:
        """The rows and the bounds that these members bring."""
        own = self._own_parts(members)
        reached = self._touching @ (self._touching.T @ own) > 0
        needed = self._member[reached & (self._member >= 0)]
        reached_rows = self._member[self._rows :][np.append(reached[: self._rows], False)[self._row_of_bound]]
        needed = np.concatenate([needed, reached_rows])
        chosen = own | self._own_parts(needed[self._kinds[needed] == Kind.DOMAIN])
        return chosen[: self._rows], chosen[self._rows :]

    def holding(self, rows: Flags, bounds: Flags) -> Indices:
        """The members that these parts belong to."""
        found = np.unique(self._member[np.concatenate([rows, bounds])])
        return found[found >= 0]

    def are_simple(self, members: Indices) -> bool:
        """Whether each is one linear equation or inequality."""
        chosen = np.concatenate(self.parts(members)) & (self._member >= 0)
        return np.count_nonzero(chosen) == len(members) and Kind.DOMAIN not in self._kinds[members]

    def names(self, members: Indices, theta: Floats) -> list[str]:
        """The constraints first, and all in the order of the model."""
        members = members[np.argsort(self._owners[members], kind="stable")]
        owners, end = self._owners[members], self._starts[-1]
        texts = names_at(self._items, owners[owners < end])
        texts += [self._stated.functions[k] for k in owners[owners >= end] - end]
        bounds = self._stated.form.bounds
        limits = bounds.signs * (bounds.limits @ with_one(theta)) + 0.0
        limits = np.exp(limits) if self._program.geometric else limits

        def name(member: int, text: str) -> str:
            match self._kinds[member]:
                case Kind.DOMAIN:
                    return f"the domain of {text}"
                case Kind.CONE:
                    item = self._items[self._starts.searchsorted(self._owners[member], "right") - 1]
                    is_variable = self._owners[member] >= self._program.dual.shape[0]
                    return f"{item.name} is semidefinite" if is_variable else item.name
                case Kind.LOWER:
                    return f"{text} >= {self._limits_of(member, limits).max():.7g}"
                case Kind.UPPER:
                    return f"{text} <= {self._limits_of(member, limits).min():.7g}"
            return text

        return list(dict.fromkeys(map(name, members, texts)))

    def _limits_of(self, member: int, limits: Floats) -> Floats:
        columns = self._stated.form.bounds.columns
        column = columns[self._part[member] - self._rows]
        near = slice(*columns.searchsorted([column, column + 1]))
        return limits[near][self._member[self._rows :][near] == member]

    def _own_parts(self, members: Indices) -> Flags:
        chosen = np.zeros(self.count + 1, bool)
        chosen[members] = True
        parts = chosen[self._member]
        parts[self._row_of_bound[parts[self._rows :] & (self._row_of_bound >= 0)]] = True
        return parts

    def _classify(self) -> tuple[Indices, Indices]:
        """Each part's kind and owner. A conic constraint's owner is its first entry."""
        form = self._stated.form
        owners = self._stated.owners.copy()
        in_cones, sizes = cone_rows(form), form.cones.sizes
        heads = owners[in_cones[form.cones.starts]]
        firsts = self._starts[self._starts.searchsorted(heads, "right") - 1]
        owners[in_cones] = np.where(heads < self._starts[-1], firsts, heads).repeat(sizes)

        kinds = np.full(len(owners), Kind.ENTRY.value)
        declared = (owners[self._rows :] >= self._program.dual.shape[0]) & (self._row_of_bound < 0)
        kinds[self._rows :][declared] = np.where(form.bounds.signs > 0, Kind.LOWER, Kind.UPPER)[declared]
        kinds[in_cones] = Kind.CONE
        kinds[owners >= self._starts[-1]] = Kind.DOMAIN
        return kinds, owners

    def _touches(self) -> sparse.csr_array:
        """For each part, the columns in it that are no variable of the user's. A cone counts as one."""
        form = self._stated.form
        n, sizes = form.c.shape[0], form.cones.sizes
        parts = np.concatenate([form.A.rows, self._rows + np.arange(len(form.bounds.columns))])
        columns = np.concatenate([form.A.columns, form.bounds.columns])
        merged = np.arange(n)
        merged[n - sizes.sum() :] = (n - sizes.sum() + np.arange(len(sizes))).repeat(sizes)
        auxiliary = ~np.isin(columns, self._stated.primal.indices)
        entries = parts[auxiliary], merged[columns[auxiliary]]
        return sparse.csr_array((np.ones(len(entries[0])), entries), (len(self._stated.owners), n))
