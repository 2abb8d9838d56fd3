"""Which samples train, which choose the settings, and which are only looked at in the end."""

from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np

from dslc.errors import InputError
from dslc.program import Indices

SHARES = (0.6, 0.2, 0.2)
PARTS = ("training", "validation", "test")
FEWEST = (2, 2, 1)  # a spread needs two samples


class Parts(NamedTuple):
    """Positions of samples, each part in order of time where there is one."""

    train: Indices
    validation: Indices
    test: Indices
    order: Literal["time", "rows", "shuffled", "given"]


def divide(count: int, split: Any, times: Indices | None, shuffle: bool, seed: int) -> Parts:
    """`split` has three shares, three counts, or three selections of the samples as they were given."""
    if not isinstance(split, tuple | list) or len(split) != len(PARTS):
        raise InputError(
            "`split` must have three shares, counts or slices, for training, validation and test, "
            f"such as {SHARES}"
        )
    in_order = np.arange(count) if times is None else times.argsort(kind="stable")
    if all(isinstance(size, Real) for size in split):
        drawn = np.random.default_rng(seed).permutation(count) if shuffle else in_order
        parts = np.split(drawn, _ends(count, split))
        order: Any = "shuffled" if shuffle else "rows" if times is None else "time"
    elif shuffle:
        raise InputError("`shuffle` draws the split, so `split` must be shares or counts")
    else:
        parts = [_selected(count, selection, name) for selection, name in zip(split, PARTS)]
        order = "given"
        if (uses := np.bincount(np.concatenate(parts), minlength=count)).max() > 1:
            raise InputError(f"`split` has sample {uses.argmax()} twice")
    for part, name, fewest in zip(parts, PARTS, FEWEST):
        if len(part) < fewest:
            raise InputError(
                f"`split` leaves {len(part)} of the {count} samples for {name}, which needs at least {fewest}"
            )
    train, validation, test = (in_order[np.isin(in_order, part)] for part in parts)
    return Parts(train, validation, test, order)


def _ends(count: int, sizes: Any) -> list[int]:
    total = count if all(isinstance(size, Integral) for size in sizes) else 1
    if not (min(sizes) >= 0 and abs(sum(sizes) - total) < 1e-6):
        raise InputError(
            f"`split` must be shares that add up to 1, or counts that add up to {count}: {sizes}"
        )
    return [round(end * count / total) for end in np.cumsum(sizes[:2]).tolist()]


def _selected(count: int, selection: Any, name: str) -> Indices:
    try:
        return np.arange(count)[selection if isinstance(selection, slice) else np.asarray(selection)].ravel()
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"the {name} part of `split` must be a slice, positions or a mask: {error}"
        ) from None
