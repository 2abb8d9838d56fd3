"""Between DataFrames and the command's reader of tables, so that both place a row in the same way."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd

from dslc.data.dataframes import sheet_of
from dslc.data.headings import STEPS, spelling
from dslc.data.history.entries import MOST
from dslc.data.history.later import read_later
from dslc.data.history.layout import History, Layout
from dslc.data.history.rhythm import Rhythm
from dslc.data.history.steps import check_order_of_words, table_of, targets_of
from dslc.data.history.units import heading_unit
from dslc.data.series import GAP, sort_keys
from dslc.errors import InputError
from dslc.mistakes import SourceError
from dslc.program import Floats, Indices, Parameter
from dslc.program.names import label_text
from dslc.runtime.learning.features import Encoding, seconds_of
from dslc.runtime.learning.samples import FEATURES, Features, leading_axes
from dslc.runtime.learning.tables import labels_of, only_numbers_rows, times_of

WEEKEND = 3  # times the shortest step: the longest between working days


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except SourceError as error:
        raise InputError(str(error)) from None


def layout_of(features: Features, encoding: Encoding, lead: Parameter, training: Indices) -> Layout:
    """Of a DataFrame in training. Each feature goes by its name, and some may say which entry a row is."""
    assert isinstance(features.source, pd.DataFrame)
    frame, rows = features.source.rename(columns=str), features.rows[training]
    axes = leading_axes(lead, rows.shape[1])
    assert axes is not None
    takes_words = len(axes.shape) == 1 and not any(axes.labels)
    dated = {name: seconds_of(frame, name)[rows] for name, kind in encoding.kinds.items() if kind == "time"}
    varying = [name for name, times in dated.items() if (np.ptp(times, axis=1) > 0).any()]
    clock = next((name for name in varying if _are_steps(dated[name])), None)
    times = seconds_of(frame, clock)[features.rows] if clock else _index_times(features)
    naming, words = _naming(frame, rows, features.entries, takes_words)
    if takes_words and features.entries and sort_keys(np.array(features.entries, object), FEATURES) is None:
        if not clock:
            with _as_input_errors():
                check_order_of_words(features.rows, times_of(features.samples), FEATURES, lead.name)
        words = words or (None if clock else features.entries)
    layout = Layout(
        features={name: encoding.kinds[name] for name in encoding.used},
        members={"0": words} if words else {},
        lead=lead.name if features.by_entry else None,
        rank=len(axes.shape),
        shared=features.by_entry,
        varying=encoding.used if features.by_entry else [],
        patchy=[block.feature for block in encoding.blocks if block.allows_missing],
        keys=[name for name in encoding.kinds if name == clock or name not in varying],
        placing=[clock, *naming] if clock else naming,
        unused=[name for name in encoding.kinds if name not in encoding.used],
        rhythm=Rhythm.of(_complete(times[training])) if times is not None else None,
        units={name: heading_unit(name) for name in encoding.used},
    )
    if clock and times is not None and not any(axes.labels):
        _check_order(features, clock, times)
    return layout


def _complete(times: Floats) -> Floats:
    return times[~np.isnan(times).any(axis=1)]


def _are_steps(times: Floats) -> bool:
    """Whether most samples' times are evenly spaced and alike in that, as due dates would not be."""
    steps = np.diff(np.sort(times))
    shortest = np.where(steps > 0, steps, np.inf).min(axis=1)
    usual = np.median(shortest)
    even = (shortest < GAP * usual) & (usual < GAP * shortest) & (steps.max(axis=1) <= WEEKEND * usual)
    return bool(even.mean() > MOST)


def _index_times(features: Features) -> Floats | None:
    """Of each sample's rows, if the index labels the entries by evenly spaced times."""
    frame = features.source
    if not (isinstance(frame, pd.DataFrame) and features.by_entry and features.rows.shape[1] > 1):
        return None
    if not isinstance(level := frame.index.get_level_values(-1), pd.DatetimeIndex):
        return None
    times = seconds_of(pd.DataFrame({"time": level}), "time")[features.rows]
    return times if _are_steps(times) else None


def _naming(
    frame: pd.DataFrame, rows: Indices, entries: list[str] | None, takes_words: bool
) -> tuple[list[str], list[str] | None]:
    """The columns that give each entry the same label or step in every sample, and any words among those."""
    names, words = [], None
    for name, column in frame.items():
        codes = pd.factorize(column)[0][rows]
        if (codes != codes[0]).any() or not 1 < len(set(codes[0]) - {-1}) == rows.shape[1]:
            continue
        first = column.iloc[rows[0]]
        own = list(map(label_text, first))
        counts = first.dtype.kind in "iu" and first.is_monotonic_increasing and spelling(name) in STEPS
        are_words = takes_words and all(isinstance(value, str) for value in first)
        if are_words and (words is None or own == entries):
            words = own
        if own == entries or counts or are_words:
            names.append(name)
    return names, words


def _check_order(features: Features, clock: str, times: Floats) -> None:
    """Where each entry has a time of its own, the index must put them in that order."""
    backwards = (np.diff(times) < 0).any(axis=1) & (np.diff(np.sort(times)) > 0).all(axis=1)
    if backwards.any():
        raise InputError(
            f"in sample {labels_of(features.samples)[backwards.argmax()]}, the index of {FEATURES} puts the "
            f"rows in another order than `{clock}` does: make `{clock}` the index's second level"
        )


def check_times(features: Features, layout: Layout, encoding: Encoding, lead: Parameter) -> None:
    """For samples that an index has arranged, what `read_later` makes sure of."""
    frame = features.source
    if not (layout.rhythm and features.by_entry and isinstance(frame, pd.DataFrame)):
        return
    names = [name for name in (layout.calendar, *layout.placing[:1]) if name and name in frame]
    clock = next((name for name in names if encoding.kinds.get(name) == "time"), None)
    times = seconds_of(frame, clock)[features.rows] if clock else _index_times(features)
    if times is None or not len(_complete(times)):
        return
    if clock and not any(lead.labels[: layout.rank]):
        _check_order(features, clock, times)
    with _as_input_errors():
        layout.rhythm.check(_complete(times), FEATURES)


def is_long(frame: pd.DataFrame, layout: Layout, encoding: Encoding) -> bool:
    """Whether its columns, and not just its index, must say which sample and entry each row is for."""
    is_encodable = set(encoding.used) <= set(map(str, frame.columns))
    if not layout.placing or not layout.lead:
        return False
    if not layout.shared:
        return not (layout.varying and is_encodable)
    if not is_encodable:
        return True
    return frame.index.nlevels == 1 and any(name in frame for name in (*layout.placing, layout.calendar))


def read_long(
    frame: pd.DataFrame, layout: Layout, parameters: Sequence[Parameter], predicted: Sequence[str]
) -> History:
    """As `dslc decide` reads a file, except that a new column is an error."""
    index = frame.index
    levels = [k for k, name in enumerate(index.names) if name not in frame.columns]
    plain = frame.reset_index(drop=True).rename(columns=str)
    if levels and not only_numbers_rows(index):
        plain.index = pd.MultiIndex.from_arrays([index.get_level_values(k) for k in levels])
    with _as_input_errors():
        table = table_of(sheet_of(plain, FEATURES))
        later = read_later(table, layout, *targets_of(parameters, predicted), ())
    if later.warnings:
        raise InputError(later.warnings[0])
    if len(table.body.cells) < len(frame):
        raise InputError(f"{FEATURES} has an empty row")
    return later
