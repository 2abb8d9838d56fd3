"""From dates, times and running numbers to positions on an axis. A gap among them is an error."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dslc.data.domain import Column, Domain, show
from dslc.data.moments import DAY, Moments, is_moment, moments, readings
from dslc.data.numbering import numbered
from dslc.data.ordering import sort_keys
from dslc.data.sheet import SAMPLE
from dslc.mistakes import SourceError, plural
from dslc.program import Floats, Indices

GAP = 1.5  # times the usual step, which leaves room for stamps that were rounded
YEAR = re.compile(r"\b(?:19|20)\d\d\b")


@dataclass(frozen=True)
class Placed:
    """For each row its position. A long time series also has `periods`, each of which is an instance."""

    positions: Indices
    periods: Indices | None = None
    labels: tuple[str, ...] = ()  # of the periods
    days: float = np.inf  # that a period reaches into


def place(cells: Column, axis: Domain, origin: str, many: bool) -> Placed:
    """Rank the cells, which must fill the axis once or, with `many`, period after period."""
    distinct = numbered(cells)
    found = moments(distinct.values, origin)
    if found and found.dated:
        return _series(found, distinct.codes, axis, origin, many)
    keys = sort_keys(distinct.values, origin)
    if keys is None and any(
        (YEAR.search(str(cell)) and ":" in str(cell)) or is_moment(cell) for cell in distinct.values[:SAMPLE]
    ):
        odd = next((cell for cell in distinct.values if not is_moment(cell)), distinct.values[-1])
        cause = f"{origin} has {show(odd)} among its dates, which cannot be put in order with the others"
        raise SourceError(cause, "write them all as 2030-01-31 or 2030-01-31 08:00")
    steps, codes = np.unique(np.arange(len(distinct.values)) if keys is None else keys, return_inverse=True)
    if (at := _gap(steps.astype(float))) is not None:
        before, after = (show(distinct.values[(codes == k).argmax()]) for k in (at, at + 1))
        raise SourceError(f"{origin} has a gap between {before} and {after}", "add the rows that are missing")
    if len(steps) != axis.size:
        first = show(distinct.values[codes.argmin()])
        cause = f"{origin} runs through {plural(len(steps), 'step')} from {first}"
        raise SourceError(f"{cause}, but {axis.title} has {axis.size:,}", "give a row for each")
    return Placed(codes[distinct.codes])


def _gap(steps: Floats) -> int | None:
    """Where rising numbers, most of which are evenly spaced, first leave one out."""
    lengths = np.diff(steps)
    long = lengths > GAP * lengths.min(initial=np.inf)
    return int(long.argmax()) if 0 < long.sum() <= len(lengths) / 2 else None


def _series(found: Moments, rows: Indices, axis: Domain, origin: str, many: bool) -> Placed:
    """Cut dated moments into periods that each fill the axis."""
    seconds, firsts, codes = np.unique(found.seconds, return_index=True, return_inverse=True)
    local, size = found.local[firsts], axis.size
    ticks = _ticks(seconds, local)
    step = _even_step(found, seconds, ticks, size, origin)
    span = f"{plural(len(seconds), 'step')} from {found.show(seconds[0])} to {found.show(seconds[-1])}"
    if len(seconds) % size or (len(seconds) > size and not many):
        remedy = "give whole periods" if many else "give a row for each"
        raise SourceError(f"{origin} has {span}, but {axis.title} has {size:,}", remedy)

    starts = local[::size]
    shifted = (starts - starts[0]) % (DAY if step < DAY else step * size) != 0
    if size > 1 and ticks is seconds and shifted.any():
        start = found.show(seconds[::size][shifted][0])
        remedy = f"{axis.title} must cover whole days; or add a column that names the instance"
        raise SourceError(f"{origin} has {span}, and a period of {size:,} would start at {start}", remedy)
    own = readings(axis.columns[0]) if axis.given else []
    if own and not any(np.array_equal(_pattern(each.local), _pattern(local[:size])) for each in own):
        raise SourceError(f"{origin} has {span}, which are not the times of {axis.title}", axis.advice(None))

    labels = np.datetime_as_string(starts.astype("datetime64[s]"), "m" if (starts % DAY).any() else "D")
    periods, positions = np.divmod(codes[rows], size)
    days = np.ceil((local[size - 1] - local[0]) * size / (size - 1) / DAY) if size > 1 else np.inf
    return Placed(positions, periods, tuple(label.replace("T", " ") for label in labels.tolist()), days)


def _even_step(found: Moments, seconds: Floats, ticks: Floats, size: int, origin: str) -> float:
    """The usual step between the ticks. Any other step within a period of this size is an error."""
    lengths = np.diff(ticks)
    step = np.sort(lengths)[(len(lengths) - 1) // 2] if len(lengths) else 1.0
    inside = np.arange(1, len(ticks)) % size != 0
    uneven = inside & ((lengths > GAP * step) | (lengths * GAP < step))
    if not uneven.any():
        return step
    at = uneven.argmax()
    fault = "a gap" if lengths[at] > step else "a shorter step"
    cause = f"{origin} has {fault} between {found.show(seconds[at])} and {found.show(seconds[at + 1])}"
    if ticks is seconds and lengths[at] > step:
        cause += f": {found.show(seconds[at] + step)} is missing"
    raise SourceError(cause, "give a row for every step, or leave the dates out")


def within_period(dates: Column) -> list[str]:
    """Labels that hold in every period: `08:00`, or `day 2` and `day 2 08:00` where it is longer."""
    found = min(readings(dates), key=lambda each: np.ptp(each.local))
    days = (found.local // DAY - found.local.min() // DAY).astype(int) + 1
    clock = replace(found, dated=False, offset=np.zeros(1))
    return [
        f"{f'day {day}' if days.max() > 1 or not found.timed else ''} {clock.show(seconds)}".strip()
        for day, seconds in zip(days, found.local)
    ]


def left_out(labels: Sequence[str], days: float = np.inf) -> str:
    """Where instances that are named by rising dates, and last so many `days`, leave some out, or nothing."""
    gaps = [_missing(each.local, days) for each in readings(labels) if (np.diff(each.local) > 0).all()]
    at = None if None in gaps else next(iter(gaps), None)
    return "" if at is None else f"a gap between the instances {labels[at]} and {labels[at + 1]}"


def _missing(starts: Floats, days: float) -> int | None:
    dates = (starts // DAY).astype("datetime64[D]")
    working = days == 1 and np.is_busday(dates).all()
    apart = np.busday_count(dates[:-1], dates[1:]) if working else np.diff(starts) / DAY
    long = apart > GAP * days
    return int(long.argmax()) if long.any() else _gap(_ticks(starts, starts))


def _ticks(seconds: Floats, local: Floats) -> Floats:
    """Rising moments in the unit that spaces them evenly: months, weekdays or seconds."""
    shortest, days = np.diff(local).min(initial=np.inf), (local // DAY).astype("datetime64[D]")
    if shortest >= 28 * DAY and len(set(np.diff(local))) > 1:
        return days.astype("datetime64[M]").astype(float)
    if shortest == DAY and np.is_busday(days).all():
        return np.busday_count(days[0], days).astype(float)
    return seconds


def _pattern(local: Floats) -> Floats:
    """What a period keeps when it moves to other days: its times of day, and its steps."""
    ticks = _ticks(local, local)
    return np.append(local % DAY, np.diff(ticks) * (DAY if ticks is not local else 1))
