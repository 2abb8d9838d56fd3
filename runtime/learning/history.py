"""The arguments of `train` as checked arrays, split into training, validation and test samples."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dslc.data.history.layout import Layout
from dslc.errors import InputError
from dslc.program import Floats, Indices, Parameter, Program
from dslc.runtime.learning.features import Encoding
from dslc.runtime.learning.layouts import layout_of
from dslc.runtime.learning.samples import Features, by_name, labels_for, leading_axes, read_values
from dslc.runtime.learning.splits import Parts, divide
from dslc.runtime.learning.tables import labels_of, only_counts, times_of
from dslc.runtime.model.checks import Declaration


@dataclass(frozen=True)
class History:
    """Arrays have a row for each sample, except in `shared`. Values are by the parameter's name."""

    features: Floats  # sample, entry, feature
    by_entry: bool
    entries: list[str] | None
    encoding: Encoding | None
    layout: Layout | None
    targets: dict[str, Floats]
    known: dict[str, Floats]
    shared: dict[str, Floats]
    labels: list[str]
    dated: bool
    parts: Parts

    @property
    def ordered(self) -> bool:
        """Whether neighbouring samples may be alike."""
        return self.dated or self.parts.order != "shuffled"

    def actual(self, rows: Indices) -> dict[str, Floats]:
        """The realised value of every parameter."""
        return {name: values[rows] for name, values in (self.targets | self.known).items()} | self.shared


def read_history(
    program: Program, features: Any, targets: Any, known: Any, split: Any, shuffle: bool, seed: int
) -> History:
    given = {} if known is None else by_name(known, program.parameters, "known")
    if given is None:
        raise InputError("`known` must be a dict of values by the parameter's name")
    wanted = _targets(program, targets, given)
    predicted = [parameter for parameter in program.parameters if parameter.name in wanted]
    samples = _labelled(Features.of(features, lambda entries: _labels(predicted, entries)), wanted.values())
    for parameter in predicted:
        if not leading_axes(parameter, entries := samples.rows.shape[1]):
            raise InputError(
                f"the features have {entries} entries for each sample, but `{parameter.name}` has shape "
                f"{parameter.shape}, whose first axes must have as many"
            )

    labels = labels_of(samples.samples)
    realised, each, shared = {}, {}, {}
    for parameter in program.parameters:
        name = parameter.name
        if name in wanted:
            realised[name] = read_values(parameter, wanted[name], samples, may_share=False)
            _check(parameter, realised[name], labels, finite=True)
        elif name in given:
            values = read_values(parameter, given[name], samples, may_share=True)
            if values.shape == parameter.shape:
                shared[name] = values.copy()
            else:
                each[name] = values
                _check(parameter, values, labels, finite=False)

    times = times_of(samples.samples)
    parts = divide(len(labels), split, times, shuffle, seed)
    encoding = samples.encoding(parts.train)
    return History(
        features=samples.encoded(encoding),
        by_entry=samples.by_entry,
        entries=samples.entries,
        encoding=encoding,
        layout=layout_of(samples, encoding, predicted[0], parts.train) if encoding else None,
        targets=realised,
        known=each,
        shared=shared,
        labels=labels,
        dated=times is not None,
        parts=parts,
    )


def _targets(program: Program, targets: Any, known: dict[str, Any]) -> dict[str, Any]:
    """By name. Values without names are those of the parameters that are not known, in order."""
    unknown = [parameter for parameter in program.parameters if parameter.name not in known]
    needed = [parameter.name for parameter in unknown if parameter.default is None]
    if not unknown:
        raise InputError("there is nothing to forecast: every parameter of the layer is known")
    named = by_name(targets, program.parameters, "targets")
    if named is None:
        values = targets if isinstance(targets, tuple) else (targets,)
        names = [parameter.name for parameter in unknown] if len(values) == len(unknown) else needed
        if len(names) != len(values):
            raise InputError(
                f"the layer takes {', '.join(f'`{parameter.name}`' for parameter in unknown)}, so name those "
                f"that are forecast, as in targets={{{unknown[0].name!r}: ...}}, and give the rest in `known`"
            )
        named = dict(zip(names, values))
    if not named:
        raise InputError("`targets` is empty: give the realised values of at least one parameter")
    if both := sorted(named.keys() & known.keys()):
        raise InputError(f"`{both[0]}` is in both `targets` and `known`")
    if lacking := [name for name in needed if name not in named]:
        raise InputError(f"`{lacking[0]}` has no value: put it in `targets` to forecast it, or in `known`")
    return named


def _labels(predicted: list[Parameter], entries: int) -> list[str] | None:
    return next(filter(None, (labels_for(parameter, entries) for parameter in predicted)), None)


def _labelled(features: Features, targets: Iterable[Any]) -> Features:
    """Samples that only have positions take the labels of a target's."""
    for table in targets:
        if only_counts(features.samples) and isinstance(table, pd.Series | pd.DataFrame):
            own = table.index if table.index.nlevels == 1 else table.index.get_level_values(0).unique()
            if len(own) == len(features.samples) and not own.isin(features.samples).all():
                return replace(features, samples=own)
    return features


def _check(parameter: Parameter, values: Floats, labels: list[str], finite: bool) -> None:
    """As a call would, but the error names the sample."""
    missing = ~np.isfinite(values) if finite else np.isnan(values)
    if len(rows := np.flatnonzero(missing.reshape(len(values), -1).any(1))):
        raise InputError(
            f"`{parameter.name}` is missing or infinite in {len(rows)} of the samples, first in "
            f"{labels[rows[0]]}: a decision cannot be scored without it, so fill it in or drop them"
        )
    declaration = Declaration(parameter)
    try:
        declaration.inspect(values, (len(values),))
    except InputError:
        for label, value in zip(labels, values):
            try:
                declaration.inspect(value[None], ())
            except InputError as error:
                raise InputError(f"{error} in sample {label}") from None
        raise
