"""Pairing the instances of several parameters by their dates or names, for a call or a command."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from dslc.data.columns import takes_other_dates
from dslc.data.domain import Domain, show
from dslc.data.matching import Given, Target, find
from dslc.data.moments import is_moment
from dslc.errors import InputError
from dslc.program import Indices


def with_start(given: Given, target: Target, cells: Iterable[object], moved: str | None = None) -> Given:
    """One instance, with the date at which it begins.

    That is the one that its axis has `moved` to, or its name, or the model's own if `cells` hold dates.
    """
    start = moved or next(filter(is_moment, given.labels or ()), None)
    dated = [axis for axis in target.axes if axis.given and takes_other_dates(axis, target)]
    if not start and dated and any(map(is_moment, cells)):
        start = str(dated[0].columns[0][0])
    return replace(given, start=start, along=frozenset(axis.name or axis.size for axis in target.axes))


def pair(
    given: Sequence[tuple[str, Given]], count: int
) -> tuple[list[Indices | slice], tuple[str, ...] | None]:
    """For each parameter the order that pairs its instances with the others', and the labels in that order.

    A parameter with one instance, where others have `count`, is shared by all.
    """
    labelled = [(name, one.labels) for name, one in given if one.labels and len(one.labels) == count]
    leader, labels = labelled[0] if labelled else ("", None)
    orders: list[Indices | slice] = [slice(None)] * len(given)
    if count == 1:
        _check_starts(given)
    elif labels:
        for k, (name, one) in enumerate(given):
            if one.labels and len(one.labels) == count:
                orders[k] = order_of(name, one.labels, leader, labels)
    return orders, labels


def _check_starts(given: Sequence[tuple[str, Given]]) -> None:
    """Parameters on different axes, such as a history and a horizon, may well begin on different days."""
    for (first, one), (second, other) in combinations(given, 2):
        if not (one.start and other.start and (one.along == other.along or one.along & other.along)):
            continue
        if find(Domain.of([np.array([one.start], object)]), [np.array([other.start], object)])[0] < 0:
            cause = f"`{first}` starts at {one.start}, but `{second}` at {other.start}"
            raise InputError(f"{cause}: give both the same dates, or leave the dates out of one")


def order_of(name: str, own: Sequence[str], leader: str, wanted: Sequence[str]) -> Indices | slice:
    """Where `own` has each wanted label. Names of another kind, such as row numbers, pair by position."""
    if own == wanted:
        return slice(None)
    labels, keys = Domain.of([np.array(own, object)]).distinct(), np.array(wanted, object)
    at = find(labels, [keys])
    if (at < 0).all() and not (is_moment(own[0]) and is_moment(wanted[0])):
        return slice(None)
    if (at < 0).any():
        raise InputError(f"`{leader}` has the instance {show(keys[at.argmin()])}, but `{name}` does not")
    if len(set(at)) < len(at):
        raise InputError(
            f"`{leader}` and `{name}` list their instances in different orders, and a name repeats"
        )
    return at
