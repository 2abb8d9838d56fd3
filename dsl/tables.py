"""Recognising how a table is laid out, and reading a declaration's values or a set's members from it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, permutations
from pathlib import Path

import numpy as np

from dslc.dsl.domain import Column, Columns, Domain, Hashed, show
from dslc.dsl.matching import Target, find, fold
from dslc.dsl.sheet import PREAMBLE, Sheet, numeric, typed
from dslc.dsl.source import SourceError, did_you_mean, plural

SAMPLE = 1000  # rows on which choices of key columns are compared
CHOICES = 120
ARC_ENDS = (("from", "to"), ("source", "target"), ("origin", "destination"), ("tail", "head"))
HEADINGS = ("name", "label", "id", "key", "index", "node", "item", "member", "element")


def read_table(sheet: Sheet, target: Target) -> Column:
    """The values with a first axis for the instances."""
    if not target.axes:
        return _scalars(sheet, target)
    if _column_named(sheet, target.name) is None:
        for layout in (_wide, _grid):
            if (values := layout(sheet, target)) is not None:
                return values
        if not _has_keys(sheet, target):
            return _plain(sheet, target)
    return _long(sheet, target)


def _headings(sheet: Sheet) -> list[str]:
    return [fold(cell) for cell in sheet.cells[0]] if sheet.headed is not False else []


def _column_named(sheet: Sheet, name: str) -> int | None:
    """The column that is headed `name`, perhaps with spaces for underscores or a unit in brackets."""
    spellings = [heading.partition(" (")[0].replace(" ", "_") for heading in _headings(sheet)]
    matches = [k for k, spelling in enumerate(spellings) if spelling == fold(name)]
    matches = [k for k in matches if sheet.cells[0, k] == name] or matches
    if len(matches) > 1:
        raise SourceError(f"{sheet.origin} has {len(matches)} columns called `{name}`", "keep one")
    return matches[0] if matches else None


def _scalars(sheet: Sheet, target: Target) -> Column:
    """A column of values, or the row `name,value` of a table of settings."""
    rows = [k for k, cell in enumerate(sheet.cells[:, 0]) if fold(cell) == fold(target.name)]
    column = _column_named(sheet, target.name)
    if rows and sheet.width > 1 and not (column is not None and sheet.has_header):
        return sheet[rows, 1:2].numbers(target.text).ravel()
    if column is not None:
        return sheet[1:, [column]].numbers(target.text).ravel()
    body = sheet[int(sheet.has_header) :, :]
    if body.width > 1 and (sheet.has_header or len(body.cells) > 1):
        raise _no_column(sheet, target)
    return body.numbers(target.text).ravel()


def _wide(sheet: Sheet, target: Target) -> Column | None:
    """A row for each instance and a column for each label, perhaps after columns that name the instance."""
    header = sheet.cells[0]
    if sheet.headed is False or len(sheet.cells) < 2 or target.size > 100 * sheet.width:
        return None
    at = target.locate_headings(header)
    found, words = at >= 0, ~numeric(header)
    complete = len(set(at[found])) == target.size == found.sum() and (found | words).all()
    if not (complete or ((found & words).any() and (found | words).all() and sheet.has_header)):
        return None
    start = int(found.argmax())
    start = start if complete or not numeric(sheet.cells[1, :start]).any() else 0
    values = sheet[1:, start:].numbers(target.text)
    return np.moveaxis(target.place(target.require_headings(header[start:]), values.T), -1, 0)


def _grid(sheet: Sheet, target: Target) -> Column | None:
    """The last part of the label runs across the top, and the others down the side; or two the other way."""
    side, header = target.arity - 1, sheet.cells[0]
    if not 0 < side < sheet.width or len(sheet.cells) < 2 or sheet.headed is False:
        return None
    if (
        sheet.headed
        and len(target.axes) == 2
        and sheet.cells[1:].shape == target.shape
        and not target.axes[0].given
    ):
        rows = np.arange(-1, target.shape[0]).astype(object)[:, None]  # a data frame's own 0, 1, 2, ...
        sheet, header = replace(sheet, cells=np.hstack([rows, sheet.cells])), np.append("", header)
    first, last = (
        Domain.of([c]).distinct() for c in (target.axes[0].columns[0], target.axes[-1].columns[-1])
    )
    across, down = ((find(axis, [header[side:]]) >= 0).mean() for axis in (last, first))
    turned = side == 1 and down > across
    labelled_side = header[0] == "" or not numeric(header[:side]).any()
    headerless_long = sheet.width == side + 2 and numeric(header[side:]).tolist() == [False, True]
    if (
        max(across, down * turned) < 0.5
        or not labelled_side
        or (headerless_long and not sheet.has_header and across < 1)
    ):
        return None
    body = sheet[1:, side:]
    rows, columns = np.nonzero(body.cells != "")  # an empty cell is a pair that the set leaves out
    keys = [*sheet.cells[1:, :side][rows].T, header[side:][columns]]
    cells = replace(body, cells=body.cells[rows, columns][:, None], lines=body.lines[rows])
    return target.place(target.require(keys[::-1] if turned else keys), cells.numbers(target.text).ravel())[
        None
    ]


def _has_keys(sheet: Sheet, target: Target) -> bool:
    """Whether the first columns are labels and not values."""
    body = sheet.cells[int(sheet.has_header) :]
    if sheet.width <= target.arity or not len(body):
        return False
    if not numeric(body[-1, :-1]).all() and (target.labelled or sheet.width != target.size + 1):
        return target.labelled or sheet.width != target.shape[-1] + 1 or len(target.axes) == 1
    if not (sheet.width == target.size or body.shape == target.shape):
        return sheet.width <= target.arity + 2 and (
            len(body) >= target.size > sheet.width - 1 or sheet.has_header and sheet.width != target.size + 1
        )
    keyed = sheet.width == target.arity + 1 and sorted(target.locate(list(body[:, :-1].T))) == list(
        range(target.size)
    )
    if keyed and target.batch and not sheet.has_header:
        cause = f"{sheet.origin} could hold labels and values, or {plural(len(body), 'instance')}"
        raise SourceError(cause, f"add a header: the labels, or `{target.name}` above the values")
    return keyed and len(target.axes) == 1


def _long(sheet: Sheet, target: Target) -> Column:
    """A row for each entry: its labels and its value, and the instance's name if there are several."""
    named = _column_named(sheet, target.name)
    headed = named is not None or sheet.has_header
    headed |= target.text and len(sheet.cells) == target.size + 1 and not numeric(sheet.cells[0]).any()
    body = sheet[int(headed) :, :]
    others = [k for k in range(sheet.width) if k != named]
    keys = _key_columns(body, _in_likely_order(sheet, others, target) if headed else others, target)
    if not keys:
        return (
            _plain(body[:, [named if named is not None else -1]], target)
            if named is not None or sheet.width == 2
            else _plain(sheet, target)
        )
    flat = target.require([body.cells[:, k] for k in keys])
    spare = [k for k in others if k not in keys]
    instances = np.zeros(len(flat), np.int64)
    if target.batch and len(flat) > target.size:
        for k in spare if named is not None else spare[:-1]:
            if Hashed([body.cells[:, k], flat]).firsts().all():
                instances = Hashed([body.cells[:, k]]).codes
                spare.remove(k)
                break
    if named is None and len(spare) > 1:
        spare = [
            k for k in spare if numeric(body.cells[:1, k]).all() and not (headed and sheet.cells[0, k] == "")
        ]
    if named is None and len(spare) != 1:
        raise _no_column(sheet, target)
    values = body[:, spare if named is None else [named]].numbers(target.text).ravel()
    groups = np.split(np.argsort(instances, kind="stable"), np.cumsum(np.bincount(instances))[:-1])
    return np.stack([target.place(flat[rows], values[rows]) for rows in groups])


def _in_likely_order(sheet: Sheet, columns: list[int], target: Target) -> list[int]:
    """Columns that are headed like the axes, or like the ends of an arc, come first and in that order."""
    headings = _headings(sheet)
    for names in ([fold(axis.name) for axis in target.axes], *ARC_ENDS):
        chosen = [k for name in names for k in columns if headings and _alike(headings[k], name)]
        if len(set(chosen)) == len(chosen) == target.arity:
            return chosen + [k for k in columns if k not in chosen]
    return sorted(columns, key=lambda k: bool(headings) and headings[k] == "")


def _key_columns(body: Sheet, columns: list[int], target: Target) -> Sequence[int]:
    """The columns that name the most entries, or none if an axis of positions is given in order."""
    choices = list(islice(permutations(columns, target.arity), CHOICES))
    if not choices:
        return ()

    def score(choice: Sequence[int]) -> tuple[int, int]:
        flat = target.locate([body.cells[:SAMPLE, k] for k in choice])
        return len(set(flat[flat >= 0])), int((flat >= 0).sum())

    rows = min(SAMPLE, len(body.cells))
    best = choices[0] if score(choices[0]) == (min(rows, target.size), rows) else max(choices, key=score)
    if target.labelled or score(best)[1] == rows:
        return best
    stamps = body.cells[:, choices[0][0]]
    in_order = not numeric(stamps).all() or (np.diff(body[:, [choices[0][0]]].numbers().ravel()) > 0).all()
    return () if in_order and len(target.axes) == 1 else best


def _plain(sheet: Sheet, target: Target) -> Column:
    """Numbers in the order of the axes: one instance, or one a row."""
    top = sheet.cells[0]
    counting = [fold(cell) for cell in top[numeric(top)]]
    counts = len(sheet.cells) > 1 and counting in [
        [str(k + start) for k in range(len(counting))] for start in (0, 1)
    ]
    headed = sheet.has_header
    if counts and counting and sheet.headed is None:
        headed = len(counting) < sheet.width or sheet.cells[1:].size == target.size != sheet.width
        if not headed and len(counting) >= 10:
            cause = f"line {sheet.lines[0]} of {sheet.origin} could be a header or an instance"
            raise SourceError(cause, "number the columns from 0, or give them names")
    body = sheet[int(headed) :, :]
    if headed and target.labelled and len(target.axes) == 1 and body.width >= target.size > 1:
        target.require_headings(top[-target.size :])
    if body.width - 1 in (target.size, target.shape[-1]) and (headed or not numeric(body.cells[:, 0]).any()):
        body = body[:, 1:]
    values = body.numbers(target.text)
    if values.shape == target.shape or (values.size == target.size and 1 in values.shape):
        return values.reshape(1, *target.shape)
    if values.shape[1] == target.size:
        return values.reshape(-1, *target.shape)
    cause = f"{sheet.origin} has {plural(len(values), 'row')} of {plural(values.shape[1], 'value')}"
    remedy = "give a row for each instance" if target.batch else "give one for each entry"
    raise SourceError(f"{cause}, but `{target.name}` has {plural(target.size, 'entry', 'entries')}", remedy)


def _no_column(sheet: Sheet, target: Target) -> SourceError:
    near = did_you_mean(target.name, map(str, sheet.cells[0])).replace("did you mean", "is it")
    cause = f"{sheet.origin} has several columns that could hold `{target.name}`"
    return SourceError(cause, f"{near} head the right one `{target.name}`".strip())


def _alike(heading: str, name: str) -> bool:
    """Whether two words are the same but for a plural ending."""
    stems = [
        word.removesuffix("s").removesuffix("e").removesuffix("i").removesuffix("y")
        for word in (heading, name)
    ]
    return heading == name or (stems[0] == stems[1] and len(stems[0]) > 1)


def read_members(sheet: Sheet, name: str, factors: Sequence[Domain]) -> Columns:
    """A set's members: the first columns of a table, or the one headed like the set."""
    target = Target(name, tuple(factors))
    if target.arity > 1:
        return _tuples(sheet, target)
    if len(sheet.cells) == 1:
        return (typed(sheet.cells[0]),)
    for names in ([fold(name)], [fold(Path(sheet.origin).stem), *HEADINGS]):
        for row in range(
            min(PREAMBLE if sheet.width == 1 else 1, len(sheet.cells) - 1) * (sheet.headed is not False)
        ):
            for k, cell in enumerate(sheet.cells[row]):
                lone_letter = len(str(cell)) == 1 and cell != name
                if any(_alike(fold(cell), word) for word in names) and not (
                    lone_letter or (row and len(name) == 1 == len(str(cell)))
                ):
                    column = typed(sheet.cells[row + 1 :, k][sheet.cells[row + 1 :, k] != ""])
                    return Domain.of([column]).distinct().columns if sheet.width > 1 else (column,)
    headed = sheet.has_header or (
        bool(factors) and target.locate([sheet.cells[:1, 0]])[0] < 0 and sheet.width > 1
    )
    column = int(headed and sheet.width > 1 and sheet.cells[0, 0] == "" and sheet.cells[1, 0] == "0")
    return (typed(sheet.cells[int(headed) :, column]),)


def _tuples(sheet: Sheet, target: Target) -> Columns:
    if sheet.width < target.arity:
        cause = f"{sheet.origin} has {plural(sheet.width, 'column')}, but a member of `{target.name}` has {target.arity} parts"
        raise SourceError(cause, f"its first row is {show(list(sheet.cells[0]))}")
    known = [
        find(Domain.of([column]).distinct(), [sheet.cells[0]]) >= 0
        for axis in target.axes
        for column in axis.columns
    ]
    headed = sheet.headed if sheet.headed is not None else not np.any(known)
    body, columns = sheet[int(headed) :, :], list(range(sheet.width))
    keys = _key_columns(body, _in_likely_order(sheet, columns, target) if headed else columns, target)
    return tuple(body.cells[:, k] for k in keys)
