"""From the arrays, tensors and DataFrames that a user gives to plain arrays with a row for each sample."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from dslc.data.calls import target_of
from dslc.data.history.realised import entry_columns
from dslc.errors import InputError
from dslc.mistakes import SourceError
from dslc.program import Floats, Indices, Parameter, Variable
from dslc.program.names import entry_labels
from dslc.runtime.learning.features import Encoding
from dslc.runtime.learning.tables import arrange, labels_of, only_counts, positions, times_of
from dslc.runtime.model.inputs import flatten
from dslc.runtime.numpy.namespace import NUMPY

FEATURES = "the table of features"


@dataclass(frozen=True)
class Features:
    """Features as they were given, and how they form samples."""

    source: pd.DataFrame | Floats  # a row for each entry of each sample
    rows: Indices  # those of each sample
    samples: pd.Index
    by_entry: bool  # one forecaster is shared by the entries
    entries: list[str] | None = None

    @staticmethod
    def of(given: Any, wanted: Callable[[int], list[str] | None]) -> Features:
        """`wanted` gives the labels that a number of entries should have, or None."""
        if isinstance(given, pd.Series):
            given = given.to_frame()
        if not isinstance(given, pd.DataFrame):
            given = numbers(given, "the features")
        if given.shape[:1] == (0,):
            raise InputError("the features have no samples")
        if isinstance(given, pd.DataFrame):
            found = arrange(given.index, FEATURES)
            if given.index.nlevels > 1 and (labels := wanted(found.rows.shape[1])):
                found = arrange(given.index, FEATURES, labels)
            return Features(given, found.rows, found.samples, given.index.nlevels > 1, found.entries)
        if given.ndim not in (2, 3):
            raise InputError(
                f"the features have shape {given.shape}, but must be (samples, features), "
                "or (samples, entries, features) for one forecaster that the entries share"
            )
        rows = np.arange(prod(given.shape[:-1])).reshape(len(given), -1)
        source = given.reshape(rows.size, given.shape[-1])
        return Features(source, rows, pd.RangeIndex(len(given)), given.ndim == 3)

    def encoding(self, training: Indices) -> Encoding | None:
        """What these samples show of a DataFrame's columns."""
        if isinstance(self.source, pd.DataFrame):
            return Encoding.fit(self.source.iloc[self.rows[training].ravel()])
        return None

    def encoded(self, encoding: Encoding | None) -> Floats:
        """An array of (samples, entries, features), which has one entry unless `by_entry`."""
        if encoding is None:
            flat = numbers(self.source, "the features")
        elif isinstance(self.source, pd.DataFrame):
            flat = encoding(self.source)
        else:
            raise InputError(
                f"the policy matches features by name, so it needs a DataFrame of {', '.join(encoding.used)}"
            )
        values = flat[self.rows]
        if not np.isfinite(values).all():
            at = np.argwhere(~np.isfinite(values))[0]
            raise InputError(
                f"feature {at[-1]} of sample {labels_of(self.samples)[at[0]]} is {values[tuple(at)]}: "
                "fill it in, or train on a DataFrame, in which a value may be missing"
            )
        return values


def numbers(given: Any, what: str) -> Floats:
    if hasattr(given, "detach"):
        given = given.detach().cpu().double().numpy()
    try:
        if isinstance(given, pd.Series | pd.DataFrame):
            return np.asarray(given.to_numpy(float, na_value=np.nan))
        if np.iscomplexobj(given):
            raise TypeError("they are complex")
        return np.asarray(given, float)
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers, in rows of one length: {error}") from None


def by_name(given: Any, parameters: tuple[Parameter, ...], argument: str) -> dict[str, Any] | None:
    """The values in a dict, or in columns that are named for parameters. None for anything else."""
    names = [parameter.name for parameter in parameters]
    if isinstance(given, pd.DataFrame) and len(given.columns) and set(given.columns) <= set(names):
        given = dict(given.items())
    if not isinstance(given, Mapping):
        return None
    values = {
        key.name() if callable(getattr(key, "name", None)) else key: value for key, value in given.items()
    }
    for name in values:
        if names.count(name) != 1:
            raise InputError(
                f"`{argument}` has {name!r}, which is not the name of one parameter: "
                f"the layer takes {', '.join(f'`{name}`' for name in names)}"
            )
    return values


def leading_axes(parameter: Parameter, entries: int) -> Variable | None:
    """The first axes of the parameter that together have this many entries, if there are such."""
    for axes in range(len(parameter.shape), -1, -1):
        if prod(parameter.shape[:axes]) == entries:
            return Variable(parameter.name, parameter.shape[:axes], parameter.labels[:axes])
    return None


def labels_for(parameter: Parameter, entries: int) -> list[str] | None:
    leading = leading_axes(parameter, entries)
    return entry_labels(leading) if leading and any(leading.labels) else None


def read_values(parameter: Parameter, given: Any, features: Features, may_share: bool) -> Floats:
    """A row for each sample. If it `may_share`, one instance stays as it is, to serve for them all."""
    what = f"`{parameter.name}`"
    count, shape = len(features.samples), parameter.shape
    if not isinstance(given, pd.Series | pd.DataFrame):
        values = numbers(given, f"the values of {what}")
    elif may_share and _is_one_instance(parameter, given, features):
        values = _one_instance(parameter, given)
    else:
        values = _read_table(parameter, given, features)
    if may_share and values.shape == shape:
        return values
    is_flat = values.shape[1:] in ((prod(shape),), (*shape, 1))
    if values.shape[:1] != (count,) or not (values.shape[1:] == shape or is_flat):
        shared = f", or {shape} to serve for all" if may_share else ""
        raise InputError(
            f"{what} has shape {values.shape}, but must have {(count, *shape)} "
            f"for the {count} samples of the features{shared}"
        )
    return values.reshape(count, *shape)


def _is_one_instance(parameter: Parameter, table: Any, features: Features) -> bool:
    is_a_row = table.ndim > len(parameter.shape) and len(table) == 1
    if is_a_row and times_of(table.index) is not None and times_of(features.samples) is not None:
        return False  # it is for its own date alone
    of_samples = table.index.get_level_values(0).unique().equals(features.samples)
    fits_samples = table.size == len(features.samples) * prod(parameter.shape)
    return table.size == prod(parameter.shape) and bool(parameter.shape) and not (of_samples and fits_samples)


def _read_table(parameter: Parameter, table: Any, features: Features) -> Floats:
    what = f"`{parameter.name}`"
    found = arrange(table.index, what)
    entries = found.rows.shape[1]
    trailing = parameter
    if table.index.nlevels > 1:
        shared = features.entries if entries == features.rows.shape[1] else None
        found = arrange(table.index, what, labels_for(parameter, entries) or shared)
        axes = len(leading.shape) if (leading := leading_axes(parameter, entries)) else 0
        trailing = replace(parameter, shape=parameter.shape[axes:], labels=parameter.labels[axes:])
    if isinstance(table, pd.DataFrame) and table.shape[1] == prod(trailing.shape) > 1:
        flat = _by_heading(trailing, table)
    elif isinstance(table, pd.DataFrame) and len(trailing.shape) == 1 and any(trailing.labels):
        flat = _by_label(trailing, table.reset_index(drop=True))
    else:
        flat = numbers(table, f"the values of {what}")
    rows = found.rows[positions(found.samples, features.samples, what)]
    return flat[rows].reshape(len(rows), -1)


def _one_instance(parameter: Parameter, table: Any) -> Floats:
    row = table.to_frame().T if isinstance(table, pd.Series) else table
    if len(row) == 1 and not any(parameter.labels) and row.columns.inferred_type == "string":
        return _by_heading(parameter, row).reshape(parameter.shape)
    return np.asarray(_by_label(parameter, table)[0])


def _by_heading(parameter: Parameter, table: pd.DataFrame) -> Floats:
    """A column for each entry, matched as in a file. Headings that say nothing go by position."""
    what, is_labelled = f"`{parameter.name}`", any(parameter.labels)
    headings = [",".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in table.columns]
    try:
        order = entry_columns(headings, target_of(parameter, later=False))
    except SourceError as error:
        raise InputError(str(error)) from None
    if order is None and is_labelled and len(parameter.shape) == 1:
        return _by_label(parameter, table.reset_index(drop=True))
    if order is None and is_labelled and not only_counts(table.columns):
        raise InputError(f"the columns of {what} start with `{headings[0]}`, and are not its entries' labels")
    return numbers(table, f"the values of {what}")[:, order or slice(None)]


def _by_label(parameter: Parameter, table: Any) -> Floats:
    """As a call of the layer reads it."""
    return np.asarray(flatten(NUMPY, [parameter], [table]).values[0])
