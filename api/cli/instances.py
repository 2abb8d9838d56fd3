"""The values of all parameters, joined into instances."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from dslc.data.instances import pair
from dslc.data.matching import Given
from dslc.errors import InputError
from dslc.program import Floats, Label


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
    orders, labels = pair(list(given.items()), count)
    values = [
        np.broadcast_to(one.values[order], (count, *one.values.shape[1:]))
        for one, order in zip(given.values(), orders)
    ]
    return Instances(values, count, labels)
