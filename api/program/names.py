"""The names of variables' and constraints' entries: `flow[3]`, or `flow[harbour, mill]` with labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from dslc.program import Constraint, Indices, Label, Labels, Program, Variable


@dataclass(frozen=True)
class Dates:
    """The model's dates, each with the one that a call brought in its place."""

    pairs: tuple[tuple[Label, str], ...]


def on_dates(program: Program, dates: Dates | None) -> Program:
    return relabelled(program, dict(dates.pairs)) if dates else program


def label_text(label: Label) -> str:
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def entry_name(name: str, index: Sequence[int], labels: Labels) -> str:
    axes = labels or (None,) * len(index)
    keys = [label_text(i if axis is None else axis[i]) for i, axis in zip(index, axes)]
    return f"{name}[{', '.join(keys)}]" if keys else name


def axis_labels(item: Variable | Constraint) -> list[Sequence[Label]]:
    """For each axis its labels, or its positions if it has none."""
    axes = item.labels or (None,) * len(item.shape)
    return [range(size) if axis is None else axis for size, axis in zip(item.shape, axes)]


def entry_labels(item: Variable | Constraint) -> list[str]:
    """What stands between the brackets for each entry, in C order."""
    return [", ".join(keys) for keys in product(*(map(label_text, axis) for axis in axis_labels(item)))]


def starts_of(items: Sequence[Variable | Constraint]) -> Indices:
    """Where each item's entries start once all are joined, and then their number."""
    return np.cumsum([0, *(prod(item.shape) for item in items)])


def names_at(items: Sequence[Variable | Constraint], entries: Indices) -> list[str]:
    """The names of some of the items' joined entries."""
    starts = starts_of(items)
    owners = starts.searchsorted(entries, "right") - 1
    names = np.empty(len(entries), object)
    for k in np.unique(owners):
        item, own = items[k], owners == k
        axes = np.unravel_index(entries[own] - starts[k], item.shape) if item.shape else ()
        indices = zip(*(axis.tolist() for axis in axes)) if axes else [()]
        names[own] = [entry_name(item.name, index, item.labels) for index in indices]
    return list(names)


def relabelled(program: Program, new: Mapping[Label, str]) -> Program:
    """With these labels replaced in every variable and constraint, also as parts of tuples."""

    def replaced(part: Any) -> Any:
        return tuple(map(replaced, part)) if isinstance(part, tuple) else new.get(part, part)

    return replace(
        program,
        variables=tuple(replace(item, labels=replaced(item.labels)) for item in program.variables),
        constraints=tuple(replace(item, labels=replaced(item.labels)) for item in program.constraints),
    )
