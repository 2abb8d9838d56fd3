"""Sorting rows that each give one entry into instances, for any layout."""

from collections.abc import Sequence

import numpy as np

from dslc.data.columns import Table, takes_other_dates
from dslc.data.context import current
from dslc.data.domain import Column, Domain, show_row
from dslc.data.matching import Given, Target, find
from dslc.data.moments import DAY, from_serials, is_moment, moments
from dslc.data.numbering import Numbering, numbered
from dslc.data.series import Placed, left_out, place, within_period
from dslc.data.sheet import Sheet, show_lines
from dslc.limits import check_entries
from dslc.mistakes import SourceError
from dslc.program import Indices


def instance_columns(table: Table, keys: Sequence[Column], spare: Sequence[int], target: Target) -> list[int]:
    """The columns that tell apart rows which repeat an entry, or else the date of the only instance."""
    entries, cells = Numbering(keys), table.body.cells
    spans = list(filter(table.names_instances, spare))
    if (firsts := entries.firsts()).all():
        most = len(cells) - 1 if target.fill is not None else 1  # sparse instances may share no entry
        return [k for k in spans if target.batch and len(numbered(cells[:, k]).values) <= most][:1]
    fitting = {}
    for columns in [*([k] for k in dict.fromkeys([*spans, *spare])), spans] if target.batch else ():
        groups = Numbering([cells[:, k] for k in columns]) if columns else None
        if groups and not groups.firsts().all() and Numbering([groups.codes, entries.codes]).firsts().all():
            fitting[tuple(columns)] = groups.codes.max()
    if fitting:
        return list(min(fitting, key=fitting.__getitem__))
    named = [cells[:, k] for k in spans[:1] if target.batch]
    codes = Numbering([*named, entries.codes])
    row = (codes.firsts() if not codes.firsts().all() else firsts).argmin()
    lines = show_lines(table.body.lines[codes.codes == codes.codes[row]], table.body.unit)
    cause = f"the data for `{target.name}` has {show_row([*named, *keys], row)} more than once"
    raise SourceError(f"{cause}, on {lines} of {table.origin}", "keep one")


def gather(
    body: Sheet,
    keys: Sequence[Column],
    names: Sequence[Column],
    values: Column,
    target: Target,
    days: float = np.inf,
) -> Given:
    """Put each value at the entry that its `keys` name, in the instance that its `names` do.

    `days` is how long an instance lasts, if the caller knows.
    """
    keys, instances, labels = list(keys), np.zeros(len(values), np.int64), None
    if names:
        instances, labels = _instances(names, body.origin)
    for k, part in enumerate(target.parts):
        if placed := by_order(keys[k], part, target, body):
            keys[k] = part.columns[0][placed.positions]
            if placed.periods is not None and (len(placed.labels) > 1 or not labels):
                instances, labels = _with_periods(instances, labels, placed.periods, placed.labels)
                days = placed.days
    flat, count = target.require(keys), int(instances.max()) + 1
    check_entries(count * target.size)
    places = instances * target.size + flat
    given = np.bincount(places, minlength=count * target.size).reshape(count, -1)
    if (wrong := ((given > 1) | ((given == 0) & (target.fill is None))).any(axis=1)).any():
        rows = instances == wrong.argmax()
        target.place(flat[rows], values[rows], labels[wrong.argmax()] if labels and count > 1 else "")
    if labels and (gap := left_out(labels, days)):
        current().warn(body.origin, gap)
    if missing := (given == 0).sum():
        body.note(f"filled {missing:,} of `{target.name}` with {target.fill:g}")
    result = np.full(given.size, target.fill or 0, values.dtype)
    result[places] = values
    return Given(result.reshape(count, *target.shape), labels)


def by_order(cells: Column, part: Domain, target: Target, body: Sheet) -> Placed | None:
    """The positions of keys that are not labels of the axis, but only give an order."""
    if part.given and not (part in target.axes and takes_other_dates(part, target) and is_moment(cells[0])):
        return None
    at = find(part, [numbered(cells).values]) if part.given or not is_moment(cells[0]) else np.full(1, -1)
    if not part.given and target.fill is not None and at.min() > 0:
        cause = f"the data for `{target.name}` could count {part.title} from 0 or from 1"
        raise SourceError(cause, "give a row for position 0, or use a set such as `range(1, T + 1)`")
    if at.min() >= 0:
        return None
    placed = place(cells, part, body.origin, target.batch)
    if part.given:
        body.note(f"`{target.name}` starts at {placed.labels[0]}, in place of {part.columns[0][0]}")
        current().starts[target.name] = placed.labels[0]
        own = cells[np.unique(placed.positions, return_index=True)[1]]
        dates = map(str, own) if len(placed.labels) == 1 else within_period(part.columns[0])
        for label, date in zip(part.columns[0].tolist(), dates):
            current().dates.setdefault(label, date)
    return placed


def _instances(names: Sequence[Column], origin: str) -> tuple[Indices, tuple[str, ...]]:
    """The instance of each row, and their labels. Dates are put in order of time."""
    groups = Numbering(names)
    firsts = [column[groups.firsts()] for column in names]
    labels = np.array([" ".join(map(str, parts)) for parts in zip(*firsts)], object)
    found = moments(labels, origin)
    order = np.argsort(found.seconds if found else np.arange(len(labels)), kind="stable")
    return np.argsort(order)[groups.codes], tuple(labels[order])


def _with_periods(
    instances: Indices, labels: Sequence[str] | None, periods: Indices, starts: Sequence[str]
) -> tuple[Indices, tuple[str, ...]]:
    pairs, codes = np.unique(instances * len(starts) + periods, return_inverse=True)
    names = [labels[k] if labels else "" for k in pairs // len(starts)]
    return codes, tuple(f"{name} {starts[k]}".strip() for name, k in zip(names, pairs % len(starts)))


def joined_with_dates(
    table: Table, column: int, spare: Sequence[int], axis: Domain
) -> tuple[Column, list[int]]:
    """A column of hours, or with its column of dates where the axis is not one day long, and those used."""
    cells, dated = table.body.cells, [k for k in spare if is_moment(table.body.cells[0, k])]
    hours = table.body.labels(column)
    if table.words[column] in ("time", "timestamp", "date") and not any(map(is_moment, hours[:1])):
        hours = from_serials(hours)
    count = len(numbered(hours).values)
    within_day = (found := moments(hours[:1], table.origin)) is None or not found.dated
    if not (dated and within_day) or count == 1 or axis.size == count or axis.size % count:
        return hours, []
    days = moments(table.body.labels(dated[0]), table.origin)
    if not days or days.timed or DAY % count:
        return hours, []
    positions = place(cells[:, column], Domain(count), table.origin, many=False).positions
    seconds = days.local + positions * (DAY // count)
    return np.datetime_as_string(seconds.astype("datetime64[s]")).astype(object), dated[:1]
