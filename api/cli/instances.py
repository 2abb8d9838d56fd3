"""The values of all parameters, joined into instances."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dslc.data.domain import Domain, show
from dslc.data.matching import Given, find
from dslc.data.moments import is_moment
from dslc.errors import InputError
from dslc.program import Floats, Indices, Label


@dataclass(frozen=True)
class Instances:
    """For each parameter its values, with a first axis of length `count`."""

    values: list[Floats]
    count: int
    labels: tuple[str, ...] | None = None  # the date or row name of each, if a file gives them
    dates: Mapping[Label, str] = field(default_factory=dict)  # those that took the place of the model's own


def join(given: Mapping[str, Given]) -> Instances:
    """A parameter with one instance is shared by all. Those with several are matched by their labels."""
    counts = {name: len(one.values) for name, one in given.items() if len(one.values) != 1}
    if len(set(counts.values())) > 1 or 0 in counts.values():
        found = ", ".join(f"`{name}` has {count}" for name, count in counts.items())
        raise InputError(f"each parameter needs one instance, or as many as the others, but {found}")
    count = max(counts.values(), default=1)
    labelled = {name: one.labels for name, one in given.items() if one.labels and len(one.labels) == count}
    first = next(iter(labelled), "")
    values = []
    for name, one in given.items():
        order = (
            order_of(name, labelled[name], first, labelled[first])
            if count > 1 and name in labelled
            else slice(None)
        )
        values.append(np.broadcast_to(one.values[order], (count, *one.values.shape[1:])))
    return Instances(values, count, labelled.get(first))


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
