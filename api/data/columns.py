"""A table's header and body, and which of its columns holds what."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, permutations

import numpy as np

from dslc.data.context import current
from dslc.data.domain import Column, Domain, show
from dslc.data.headings import SPANS, STEPS, alike, counts, is_declared, names_set, spelling
from dslc.data.matching import Given, Target, find, fold
from dslc.data.moments import is_moment, readings
from dslc.data.numbering import numbered
from dslc.data.sheet import SAMPLE, Sheet
from dslc.mistakes import SourceError, did_you_mean, plural
from dslc.program import Flags

ROWS = 1000  # on which choices of key columns are compared
CHOICES = 120
ARC_ENDS = (("from", "to"), ("source", "target"), ("origin", "destination"), ("tail", "head"))


@dataclass(frozen=True)
class Table:
    headings: Column  # all empty if there is no header
    body: Sheet

    @staticmethod
    def of(sheet: Sheet, headed: bool) -> Table:
        if headed and len(sheet.cells) == 1:
            raise SourceError(f"{sheet.origin} has a header, but no rows")
        if headed:
            return Table(sheet.cells[0], sheet[1:, :])
        return Table(np.full(sheet.width, "", object), sheet)

    @property
    def headed(self) -> bool:
        return bool((self.headings != "").any())

    @property
    def origin(self) -> str:
        return self.body.origin

    @cached_property
    def words(self) -> list[str]:
        return list(map(spelling, self.headings))

    @cached_property
    def values(self) -> list[int]:
        """The columns of numbers, except those that number the rows."""
        numbers, first = self.body.number_columns, self.body.cells[:SAMPLE, 0]
        numbers[0] &= not (self.headed and self.headings[0] == "") and not all(map(is_moment, first))
        return [int(k) for k in np.flatnonzero(numbers) if self.words[k] not in STEPS + SPANS]

    def show(self, columns: Sequence[int]) -> str:
        names = [show(self.headings[k]) if self.headings[k] != "" else f"column {k + 1}" for k in columns]
        return ", ".join(names if len(names) < 5 else [names[0], "...", names[-1]])

    def is_declared(self, column: int) -> bool:
        return is_declared(self.headings[column])

    def take_unnamed(self, columns: Sequence[int], name: str) -> int:
        """The one column that is left for a declaration, which must not be another's."""
        if len(columns) != 1:
            found = "several columns" if columns else "no column"
            cause = f"{self.origin} has {found} of values, and none is headed `{name}`"
            raise SourceError(cause, did_you_mean(name, map(str, self.headings)) or "head the right one so")
        (column,) = columns
        taker = current().takers.setdefault((self.origin, self.words[column]), name) if self.headed else name
        if taker != name or self.is_declared(column):
            owner = self.words[column] if taker == name else taker
            cause = f"{self.origin} has no column for `{name}`: {self.show(columns)} holds `{owner}`"
            raise SourceError(cause, f"add a column headed `{name}`")
        return column

    def numbered_columns(self, count: int) -> list[int]:
        """`count` columns whose headings differ only in their digits, as `h0, h1` or `08:00, 09:00` do."""
        kinds = defaultdict(list)
        for k, heading in enumerate(self.headings):
            if re.search(r"\d", str(heading)):
                kinds["date" if is_moment(heading) else re.sub(r"\d+", "0", fold(heading))].append(k)
        return next((columns for columns in kinds.values() if len(columns) == count), [])

    def names_instances(self, column: int) -> bool:
        return self.words[column] in SPANS or is_moment(self.body.cells[0, column])

    def account(self, target: Target, values: Sequence[int], keys: Sequence[int], given: Given) -> Given:
        """Note which columns gave `given`, and pass it on."""
        by = f" by {self.show(keys)}" if keys else ""
        rows = plural(len(self.body.cells), "row")
        instances = f" as {len(given.values):,} instances" if len(given.values) > 1 else ""
        self.body.note(f"`{target.name}` from {self.show(values)}{by}, {rows}{instances}")
        return given

    def by_row(self, target: Target, columns: Sequence[int], values: Column) -> Given:
        """An instance for each row, named by a column that holds no values."""
        others = [k for k in range(self.body.width) if k not in columns and not self.is_declared(k)]
        names = (list(filter(self.names_instances, others)) or others)[:1]
        labels = tuple(map(str, self.body.cells[:, names[0]])) if names else None
        return self.account(target, columns, names, Given(values.reshape(-1, *target.shape), labels))

    def label_columns(self, free: Sequence[int], target: Target) -> Sequence[int]:
        """The columns that name the most of the target's entries. Headings settle a tie, and then order."""
        rows, candidates = self.body.cells[:ROWS], self._in_likely_order(free, target)
        barred = [{k for k in free if self._heads_another(k, part, target)} for part in target.parts]
        choices = [
            choice
            for choice in islice(permutations(candidates, target.arity), CHOICES)
            if not any(k in others for k, others in zip(choice, barred))
        ]

        def score(choice: Sequence[int]) -> tuple[int, int, int]:
            flat = target.locate([rows[:, k] for k in choice])
            parts = sum((find(part, [rows[:SAMPLE, k]]) >= 0).sum() for part, k in zip(target.parts, choice))
            return len(set(flat[flat >= 0])), int((flat >= 0).sum()), int(parts)

        if not choices:
            return ()
        perfect = score(choices[0])[:2] == (min(len(rows), target.size), len(rows))
        best = choices[0] if perfect else max(choices, key=score)
        if target.nameless and self.headed and tuple(self.words[k] for k in best) not in ARC_ENDS:
            swaps = (c for c in choices if c != best and set(c) == set(best))
            if score(best)[0] and any(score(swap) == score(best) for swap in swaps):
                raise either_way(f"the columns {self.show(best)} of {self.origin}", target)
        return best

    def _heads_another(self, column: int, part: Domain, target: Target) -> bool:
        """Whether the column is headed like another of the target's sets, and not like this one."""
        names = [each.name for each in target.parts if names_set(self.headings[column], each.name)]
        return bool(names) and part.name not in names

    def set_columns(self, target: Target) -> Flags:
        """Which columns hold a set's labels under its name, which may itself read as a label."""
        found = np.zeros(self.body.width, bool)
        for part in target.parts:
            for k in np.flatnonzero(~self.body.number_columns) if part.name and part.given else ():
                if alike(self.headings[k], part.name):
                    found[k] |= (find(part, [self.body.cells[:SAMPLE, k]]) >= 0).any()
        return found

    def _in_likely_order(self, free: Sequence[int], target: Target) -> list[int]:
        columns = sorted(free, key=lambda k: (self.is_declared(k), self.headings[k] == ""))
        for names in ([part.name for part in target.parts], *ARC_ENDS):
            chosen = [k for name in names for k in columns if name and alike(self.headings[k], name)]
            if len(set(chosen)) == len(chosen) == target.arity:
                return chosen + [k for k in columns if k not in chosen]
        return columns

    def order_column(self, free: Sequence[int], axis: Domain) -> int | None:
        """The column that puts rows in order along an axis without labels."""
        ranks = {k: rank for k in free if (rank := self._rank(k, axis)) is not None}
        return min(ranks, key=ranks.__getitem__, default=None)

    def _rank(self, column: int, axis: Domain) -> int | None:
        """How surely the column runs along the axis, where 0 is surest."""
        distinct, word = numbered(self.body.cells[:, column]).values, self.words[column]
        if self.is_declared(column) or (len(distinct) == 1 < axis.size and len(self.body.cells) > 1):
            return None
        dates, fills = readings(distinct[:SAMPLE]), len(distinct) == axis.size
        leads_or_repeats = column == 0 or len(distinct) < len(self.body.cells)
        signs = [
            axis.name and alike(word, axis.name),
            dates and dates[0].timed,
            word in STEPS,
            dates and column not in self.values,
            fills and word in SPANS,
            fills and counts(distinct) and (leads_or_repeats or "0" in map(fold, distinct)),
            fills and leads_or_repeats and column not in self.values,
        ]
        return next((rank for rank, sign in enumerate(signs) if sign), None)

    def key_columns(self, free: Sequence[int], target: Target) -> list[int | None]:
        """For each part of the target's labels its column, or None."""
        by_label = tuple(axis for axis in target.axes if self._goes_by_label(free, axis, target))
        labelled = replace(target, axes=by_label)
        found = list(self.label_columns(free, labelled)) if labelled.axes else []
        left, keys = [k for k in free if k not in found], list[int | None]()
        for axis in target.axes:
            if axis in labelled.axes:
                keys += [found.pop(0) if found else None for _ in axis.columns]
            else:
                keys.append(
                    self.order_column([k for k in left if not self._heads_another(k, axis, target)], axis)
                )
                left = [k for k in left if k != keys[-1]]
        return keys

    def _goes_by_label(self, free: Sequence[int], axis: Domain, target: Target) -> bool:
        """An axis of dates goes by order if the table has other dates, and the target takes those."""
        if not (axis.given and takes_other_dates(axis, target)):
            return bool(axis.given)
        return any(
            (find(axis, [self.body.cells[:, k]]) >= 0).all() for k in free if is_moment(self.body.cells[0, k])
        )


def either_way(what: str, target: Target) -> SourceError:
    cause = f"{what} fit the axes of `{target.name}` either way round, and the layer lacks the sets' names"
    return SourceError(cause, "give an array; or for a parameter, compile the model and save it again")


def takes_other_dates(axis: Domain, target: Target) -> bool:
    return target.later and axis.arity == 1 and any(each.dated for each in readings(axis.columns[0]))
