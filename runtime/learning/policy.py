"""`Policy`: from features to a decision."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from dslc.data.history.layout import History, Layout
from dslc.errors import DataWarning, InputError
from dslc.mistakes import plural
from dslc.program import Floats
from dslc.program.schema import Saved
from dslc.runtime.learning import storage
from dslc.runtime.learning.evidence import Report
from dslc.runtime.learning.features import Encoding
from dslc.runtime.learning.forecaster import Forecaster
from dslc.runtime.learning.layouts import check_times, is_long, read_long
from dslc.runtime.learning.samples import Features, by_name, numbers, read_values
from dslc.runtime.learning.tables import as_one_sample, only_numbers_rows
from dslc.runtime.model.solution import Solution


class _Reading(NamedTuple):
    samples: Features
    single: bool  # the features are one sample's, with no axis of samples
    long: History | None = None  # if their columns placed the rows

    def aligned(self, value: Any, features: Any) -> Any:
        """A known value with a row for each row of a long table, in the order that those were given."""
        if self.long is None or not isinstance(value, pd.Series | pd.DataFrame):
            return value
        rows = self.long.samples.rows
        if not (isinstance(features, pd.DataFrame) and value.index.equals(features.index)):
            return value
        if value.index.nlevels == 1 and not only_numbers_rows(value.index):
            return value
        index = pd.MultiIndex.from_product([self.samples.samples, range(rows.shape[1])])
        return value.iloc[rows.ravel()].set_axis(index)


@dataclass(eq=False, repr=False)
class Policy:
    """A forecaster and the model that decides on its forecasts. Call it with features for the decision.

    Features are arranged as in training, or are those of one sample, which gives results with no batch.
    The parameters that are known are given by name.

    Attributes:
        layer: The policy's own copy of the layer, in `eval()`.
        report: What training did, and how the policy fared on the test samples.
        encoding: How a DataFrame's columns become numbers, or None if the features were an array.
        by_entry: One forecaster is shared by the entries of a sample.
        entries: How many rows of features a sample has, or their labels where a table gave some.
        shared: The known values that all samples had in training, which a call need not give again.
        layout: How the columns of a table place its rows, or None if the features were an array.
        notes: Whatever JSON can hold. It is saved with the policy.
    """

    layer: Any
    forecaster: Forecaster
    report: Report
    encoding: Encoding | None
    by_entry: bool
    entries: int | list[str]
    shared: dict[str, Floats]
    layout: Layout | None = None
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def predicted(self) -> list[str]:
        return self.report.predicted

    @property
    def known(self) -> list[str]:
        """The parameters that a call must give."""
        return self.report.known

    def __call__(self, features: Any, /, **known: Any) -> Any:
        return self.layer(**self.parameters(features, **known))

    def solve(self, features: Any, /, **known: Any) -> Solution:
        """As `layer.solve`, on the forecast."""
        solution: Solution = self.layer.solve(**self.parameters(features, **known))
        return solution

    def forecast(self, features: Any) -> Any:
        """An array of the layer's framework, or a dict of them by name if several parameters are forecast."""
        samples, single, _ = self._read(features)
        values = {
            name: self.layer.xp.from_numpy(np.array(value[0] if single else value))
            for name, value in self._forecast(samples).items()
        }
        return values if len(values) > 1 else values[self.predicted[0]]

    def parameters(self, features: Any, /, **known: Any) -> dict[str, Floats]:
        """The forecasts and the known values by name, as NumPy arrays that the layer takes."""
        reading = self._read(features)
        samples, single, long = reading
        declared = self.layer.program.parameters
        known = {name: reading.aligned(value, features) for name, value in known.items()}
        known = (long.values if long else {}) | known
        by_name(known, declared, "the call")
        if both := [name for name in self.predicted if name in known]:
            raise InputError(f"`{both[0]}` is forecast by the policy, so it cannot be given")
        if lacking := [name for name in self.known if name not in known]:
            raise InputError(
                f"`{lacking[0]}` was known for each sample in training, so give it: "
                f"policy(features, {lacking[0]}=...)"
            )
        defaults = {p.name: np.broadcast_to(p.default, p.shape) for p in declared if p.default is not None}
        values = defaults | self.shared | self._forecast(samples)
        for parameter in declared:
            if parameter.name in known:
                values[parameter.name] = read_values(parameter, known[parameter.name], samples, True)
        shapes = {parameter.name: parameter.shape for parameter in declared}
        return {name: value.reshape(shapes[name]) if single else value for name, value in values.items()}

    def samples(self, features: Any) -> pd.Index:
        """The samples' labels, in the order of the results."""
        return self._read(features).samples.samples

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy, its model and its report to one safetensors file, for `dslc.load`."""
        storage.write(vars(self), path)

    @classmethod
    def restore(cls, saved: Saved, framework: str, forecaster: Any, options: dict[str, Any]) -> Self:
        """From the contents of a file. `dslc.load` has the arguments."""
        return cls(**storage.unpack(saved, framework, forecaster, options))

    def __repr__(self) -> str:
        kind = self.report.forecaster + " by least squares" * self.report.kept_least_squares
        return f"Policy({', '.join(self.predicted)}: {kind}, {self.layer.extra_repr()})"

    def _read(self, features: Any) -> _Reading:
        labels = self.entries if isinstance(self.entries, list) else None
        if isinstance(features, History):  # the command has read and checked it
            return _Reading(Features.of(features.features, lambda _: labels), single=False)
        declared, long = self.layer.program.parameters, None
        if isinstance(features, Mapping):
            features = (pd.DataFrame if any(map(np.ndim, features.values())) else pd.Series)(features)
        if isinstance(features, pd.Series) and self.encoding and features.name in self.encoding.kinds:
            features = features.to_frame()
        if isinstance(features, pd.Series):
            features, single = features.to_frame().T.infer_objects(), True
        elif not isinstance(features, pd.DataFrame):
            features = numbers(features, "the features")
            single = features.ndim == 1 + self.by_entry
            features = features[None] if single else features
        elif (
            self.layout and self.encoding and len(features) and is_long(features, self.layout, self.encoding)
        ):
            long = read_long(features, self.layout, declared, self.predicted)
            single = features.index.nlevels == 1 and len(long.samples) == 1 < len(features)
            kinds = self.encoding.kinds
            features = long.features[[name for name in long.features if name in kinds]]
        else:
            single = self.by_entry and features.index.nlevels == 1
            features = as_one_sample(features, labels) if single else features
        samples = Features.of(features, lambda _: labels)
        if self.layout and self.encoding and isinstance(features, pd.DataFrame):
            lead = next(parameter for parameter in declared if parameter.name in self.predicted)
            check_times(samples, self.layout, self.encoding, lead)
            for sentence in self.encoding.outliers(features):
                warnings.warn(sentence, DataWarning, stacklevel=3)
        return _Reading(samples, single, long)

    def _forecast(self, samples: Features) -> dict[str, Floats]:
        entries = len(self.entries) if isinstance(self.entries, list) else self.entries
        if samples.rows.shape[1] != entries:
            raise InputError(
                f"the policy takes {plural(entries, 'row')} of features for a sample, "
                f"but got {samples.rows.shape[1]}"
            )
        features = samples.encoded(self.encoding)
        if features.shape[2] != (wanted := len(self.forecaster.scaling.mean)):
            raise InputError(f"the policy takes {plural(wanted, 'feature')}, but got {features.shape[2]}")
        return self.forecaster(features)
