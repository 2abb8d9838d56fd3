"""The parameters that are not forecast. Their values come from `--param`, or else from the samples' table."""

from collections.abc import Mapping, Sequence

import numpy as np

from dslc.cli.inputs import Opened, read_parameter
from dslc.data.context import current
from dslc.data.domain import Domain
from dslc.data.history.layout import History
from dslc.data.history.periods import written
from dslc.data.instances import order_of
from dslc.data.matching import Given, find
from dslc.data.moments import DAY, is_moment
from dslc.errors import InputError
from dslc.mistakes import plural
from dslc.program import Floats


def known_values(
    opened: Opened, predicted: Sequence[str], sources: Mapping[str, object], history: History, origin: str
) -> dict[str, Floats]:
    """Those that have any. A value is for all samples, or has a row for each."""
    known = {name: values for name, values in history.values.items() if name not in predicted}
    for parameter in opened.program.parameters:
        if (name := parameter.name) not in sources:
            continue
        if name in predicted:
            raise InputError(f"`{name}` is forecast, so --param cannot give it")
        if name in known:
            current().note(origin, f"--param replaces its `{name}`")
        known[name] = _for_samples(name, read_parameter(parameter, sources[name]), history, origin)
    return known


def _for_samples(name: str, given: Given, history: History, origin: str) -> Floats:
    """One instance serves all samples, unless its date or its name says that it is for some."""
    labels, starts = history.labels, history.samples.starts
    own = given.labels or ((given.start,) if given.start else ())
    named = Domain.of([np.array(own, object)]).distinct() if own else None
    if named is not None and starts is not None and is_moment(own[0]) and named.size == len(own):
        at = find(named, [written(starts)])
        at = at if (at >= 0).any() else find(named, [written(starts // DAY * DAY)])
        if (at < 0).any():
            remedy = "give a value for each sample's date, or leave the dates out of one that serves for all"
            raise InputError(
                f"{origin} has the sample {labels[at.argmin()]}, but `{name}` has no value for that date: "
                f"its first is for {own[0]}; {remedy}"
            )
        return given.values[at]
    names_one = named is not None and (find(named, [np.array(labels, object)]) >= 0).any()
    if len(given.values) == 1 and not names_one:
        return given.values[0]
    values = given.values[order_of(name, own, origin, labels) if own else slice(None)]
    if len(values) != len(labels):
        raise InputError(
            f"`{name}` has {plural(len(given.values), 'instance')}, but {origin} has "
            f"{plural(len(labels), 'sample')}; give one for all, or one for each with its date"
        )
    return values


def require(names: Sequence[str], known: Mapping[str, Floats], origin: str, alternative: str = "") -> None:
    for name in names:
        if name not in known:
            raise InputError(
                f"the parameter `{name}` has no value; give {origin} a column for it, or pass "
                f"`--param {name}=FILE`{alternative.format(name)}"
            )
