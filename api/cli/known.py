"""The parameters that are not forecast. Their values come from `--param`, or else from the samples' table."""

from collections.abc import Mapping, Sequence

from dslc.cli.inputs import Opened, read_parameter
from dslc.data.calls import target_of
from dslc.data.context import current
from dslc.data.history.layout import History
from dslc.data.instances import order_of
from dslc.data.matching import Target
from dslc.errors import InputError
from dslc.mistakes import plural
from dslc.program import Floats


def targets_of(opened: Opened, predicted: Sequence[str]) -> tuple[list[Target], list[Target]]:
    """The parameters that are forecast, and the others."""
    targets = [target_of(parameter, later=True) for parameter in opened.program.parameters]
    return [t for t in targets if t.name in predicted], [t for t in targets if t.name not in predicted]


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
        given = read_parameter(parameter, sources[name])
        if len(given.values) == 1 and not (given.labels and len(history.labels) == 1):
            known[name] = given.values[0]
            continue
        at = order_of(name, given.labels, origin, history.labels) if given.labels else slice(None)
        known[name] = given.values[at]
        if len(known[name]) != len(history.labels):
            raise InputError(
                f"`{name}` has {plural(len(given.values), 'instance')}, but {origin} has "
                f"{plural(len(history.labels), 'sample')}; give one for all, or one for each with its date"
            )
    return known


def require(names: Sequence[str], known: Mapping[str, Floats], origin: str, alternative: str = "") -> None:
    for name in names:
        if name not in known:
            raise InputError(
                f"the parameter `{name}` has no value; give {origin} a column for it, or pass "
                f"`--param {name}=FILE`{alternative.format(name)}"
            )
