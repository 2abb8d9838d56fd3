"""Recognising how a table is laid out, and reading a declaration's values from it.

Each layout gives the values with a first axis for the instances.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from dslc.data.columns import column_named, key_columns
from dslc.data.domain import Column
from dslc.data.matching import Target, find, fold
from dslc.data.numbering import Numbering
from dslc.data.sheet import PREAMBLE, Sheet, numeric
from dslc.mistakes import SourceError, did_you_mean, plural
from dslc.program import Flags, Indices

SUSPICIOUS_RUN = 10  # a first row that counts from 1 to this or more is unlikely to be values


def read_table(sheet: Sheet, target: Target) -> Column:
    if sheet.width == 1 and sheet.headed is None:  # a title and a heading look alike, and only one is needed
        sheet = sheet[max(int(numeric(sheet.cells[:PREAMBLE, 0]).argmax()) - 1, 0) :, :]
    if not target.size:
        raise SourceError(f"{sheet.origin} has values, but `{target.name}` has no entries")
    if not target.axes:
        return _scalars(sheet, target)
    if column_named(sheet, target.name) is not None:
        return _long(sheet, target)
    if _is_saved_series(sheet, target):
        return _long(replace(sheet, headed=True), target)
    if not target.text and len(sheet.cells) > 1 and sheet.cells[0, 0] != "":
        remarks = sheet.text_columns & ~numeric(sheet.cells[0]) & (np.cumsum(~sheet.text_columns) > 0)
        sheet = _set_aside(sheet, remarks, target)
    if _is_wide(sheet, target):
        return _wide(sheet, target)
    if (values := _grid(sheet, target)) is not None:
        return values
    return (_long if _has_keys(sheet, target) else _plain)(sheet, target)


def _is_saved_series(sheet: Sheet, target: Target) -> bool:
    """Whether it has the header that pandas writes for a series without a name."""
    return target.arity == 1 and sheet.headed is None and sheet.cells[0].tolist() == ["", "0"]


def _set_aside(sheet: Sheet, words: Flags, target: Target) -> Sheet:
    """Move the columns in `words` that hold labels to the front. The others are remarks, and are dropped."""
    moved = [
        k
        for k in np.flatnonzero(words)
        if any((find(p, [sheet.cells[1:PREAMBLE, k]]) >= 0).any() for p in target.parts)
    ]
    is_label = target.locate_headings(sheet.cells[0]) >= 0 if words.any() else words
    return sheet[:, [*moved, *(k for k in np.flatnonzero(~words | is_label) if k not in moved)]]


def _scalars(sheet: Sheet, target: Target) -> Column:
    """A column of values, or the row `name,value` of a table of settings."""
    rows = [k for k, cell in enumerate(sheet.cells[:, 0]) if fold(cell) == fold(target.name)]
    column = column_named(sheet, target.name)
    if rows and sheet.width > 1 and not (column is not None and sheet.has_header):
        body = sheet[rows, 1:2]
    elif column is not None:
        body = sheet[1:, [column]]
    else:
        body = sheet[int(sheet.has_header) :, :]
        if body.width > 1 and len(sheet.cells) > 1:
            raise _no_column(sheet, target)
    return body.numbers(target.text).ravel()


def _is_wide(sheet: Sheet, target: Target) -> bool:
    """Whether the first row holds labels: all of them, or else some that no value could be taken for."""
    if sheet.headed is False or len(sheet.cells) < 2 or target.size > 100 * sheet.width:
        return False
    at, words = target.locate_headings(sheet.cells[0]), ~numeric(sheet.cells[0])
    found = at >= 0
    complete = len(set(at[found])) == target.size == found.sum()
    return bool((found | words).all() and (complete or ((found & words).any() and sheet.has_header)))


def _wide(sheet: Sheet, target: Target) -> Column:
    """A row for each instance and a column for each label, perhaps after columns that name the instance."""
    found = target.locate_headings(sheet.cells[0]) >= 0
    start = int(found.argmax())
    while start and found.sum() < target.size and numeric(sheet.cells[1:2, start - 1]).all():
        start -= 1  # it holds numbers and a label is missing, so its heading is more likely misspelt
    flat = target.require_headings(sheet.cells[0, start:])
    return np.moveaxis(target.place(flat, sheet[1:, start:].numbers(target.text).T), -1, 0)


def _grid(sheet: Sheet, target: Target) -> Column | None:
    """A matrix with a label's last part across the top and the others down the side, or its transpose."""
    if sheet.headed and sheet.cells[1:].shape == target.shape and not target.axes[0].given:
        side_labels = np.array(["", *range(target.shape[0])], object)  # a data frame's own 0, 1, 2, ...
        sheet = replace(sheet, cells=np.column_stack([side_labels, sheet.cells]))
    side, top = target.arity - 1, sheet.cells[0]
    if not 0 < side < sheet.width or len(sheet.cells) < 2 or sheet.headed is False:
        return None
    parts = target.parts
    across, down = ((find(part, [top[side:]]) >= 0).mean() for part in (parts[-1], parts[0]))
    turned = side == 1 and down > across
    starts_with_label = top[0] != "" and (
        numeric(top[:1])[0] or find(parts[-1 if turned else 0], [top[:1]])[0] >= 0
    )
    if (down if turned else across) < 0.5 or starts_with_label:
        return None
    body = sheet[1:, side:]
    rows, columns = np.nonzero(body.cells != "")  # an empty cell is a pair that a set of pairs leaves out
    keys = [*sheet.cells[1:, :side][rows].T, top[side:][columns]]
    flat = target.require(keys[::-1] if turned else keys)
    values = replace(body, cells=body.cells[rows, columns][:, None], lines=body.lines[rows])
    return target.place(flat, values.numbers(target.text).ravel())[None]


def _has_keys(sheet: Sheet, target: Target) -> bool:
    """Whether a table that does not name its column of values has columns of labels."""
    body = sheet.cells[int(sheet.has_header) :]
    if sheet.width <= target.arity or not len(body):
        return False
    named_rows = sheet.width - 1 in (target.size, target.shape[-1]) and sheet.width != target.arity + 1
    if not numeric(body[-1, :-1]).all():
        if not target.labelled and sheet.width > 2 and numeric(body[-1, 1:]).all():
            return sheet.width == target.arity + 2 and len(body) > target.size
        return not named_rows or bool(target.locate([body[-1:, k] for k in range(target.arity)])[0] >= 0)
    if sheet.width != target.size and body.shape != target.shape:
        return not named_rows and sheet.width <= target.arity + 2
    # The numbers would also fit without labels.
    if sheet.width != target.arity + 1 or len(target.axes) > 1:
        return False
    keyed = sorted(target.locate(list(body[:, :-1].T))) == list(range(target.size))
    if keyed and target.batch and not sheet.has_header:
        cause = f"{sheet.origin} could hold labels and values, or {plural(len(body), 'instance')}"
        raise SourceError(cause, f"add a header: the labels, or `{target.name}` above the values")
    return keyed


def _long(sheet: Sheet, target: Target) -> Column:
    """A row for each entry: its labels, its value and, if there are several, the name of its instance."""
    named = column_named(sheet, target.name)
    one_too_many = target.text and len(sheet.cells) == target.size + 1 and not numeric(sheet.cells[0]).any()
    headed = named is not None or sheet.has_header or one_too_many
    body, spare = sheet[int(headed) :, :], [k for k in range(sheet.width) if k != named]
    keys = key_columns(sheet, headed, spare, target)
    if (named is not None or sheet.width == 2) and _is_in_order(body, keys, target):
        if not headed and sheet.headed is None and _could_be_decimals(body):
            cause = f"{sheet.origin} could hold numbers with a decimal comma, or row numbers and values"
            raise SourceError(cause, "use a decimal point, or add a header to both columns")
        return _plain(replace(body[:, [1 if named is None else named]], headed=False), target)
    flat = target.require([body.cells[:, k] for k in keys])
    spare = [k for k in spare if k not in keys]
    instances = np.zeros(len(flat), np.int64)
    if target.batch and len(flat) > target.size:
        candidates = spare if named is not None else spare[:-1]
        for k in [k for k in candidates if _tells_instances_apart(body.cells[:, k], flat)][:1]:
            instances = Numbering([body.cells[:, k]]).codes
            spare.remove(k)
    if named is None and len(spare) > 1:
        spare = [k for k in spare if numeric(body.cells[:1, k]).all() and sheet.cells[0, k] != ""]
    if named is None and len(spare) != 1:
        raise _no_column(sheet, target)
    values = body[:, spare if named is None else [named]].numbers(target.text).ravel()
    groups = np.split(np.argsort(instances, kind="stable"), np.cumsum(np.bincount(instances))[:-1])
    return np.stack([target.place(flat[rows], values[rows]) for rows in groups])


def _could_be_decimals(body: Sheet) -> bool:
    """Whether each row reads like `12,5`, and they are not numbered 1, 2, 3..."""
    rows = body.cells.tolist()
    counted = all(row[0] == str(k) for k, row in enumerate(rows, 1))
    return not counted and all(re.fullmatch(r"-?\d+,\d+", body.separator.join(row)) for row in rows)


def _tells_instances_apart(column: Column, entries: Column) -> bool:
    """Whether the column groups the rows so that no group repeats an entry. A row number does not count."""
    return bool(Numbering([column, entries]).firsts().all() and not Numbering([column]).firsts().all())


def _is_in_order(body: Sheet, keys: Sequence[int], target: Target) -> bool:
    """Whether values go by position: there are no keys, or only dates or rising numbers beside positions."""
    if not keys:
        return True
    stamps = body[:, [keys[0]]]
    if target.labelled or len(target.axes) > 1 or (target.locate([stamps.cells[:, 0]]) >= 0).all():
        return False
    if len(body.cells) != target.size:
        return False
    if numeric(stamps.cells).all():
        return bool((np.diff(stamps.numbers().ravel()) > 0).all())
    check_dates(stamps.cells.flat, body.origin)
    return True


def check_dates(stamps: Iterable[object], origin: str) -> None:
    """Values that go by position must not stand beside dates in another order."""
    days = [match[0] for stamp in stamps if (match := re.match(r"\d{4}-\d\d-\d\d", str(stamp)))]
    if days != sorted(days):
        cause = f"the dates in {origin} do not rise, and its values are taken in order"
        raise SourceError(cause, "put the earliest first, or leave the dates out")


def _plain(sheet: Sheet, target: Target) -> Column:
    """Numbers in the order of the axes: one instance, or one a row."""
    headed = sheet.has_header or _counts_columns(sheet, target)
    body = sheet[int(headed) :, :]
    if headed and target.labelled and len(target.axes) == 1 and body.width >= target.size > 1:
        target.require_headings(sheet.cells[0, -target.size :])
    if body.width - 1 in (target.size, target.shape[-1]) and (headed or not numeric(body.cells[:, 0]).any()):
        if len(target.axes) > 1 and target.axes[0].given and body.width - 1 != target.size:
            rows = replace(target, axes=target.axes[:1])
            return rows.place(rows.require_headings(body.cells[:, 0]), body[:, 1:].numbers(target.text))[None]
        body = body[:, 1:]
    elif len(body.cells) and body.width > 1 and not numeric(body.cells[:, 0]).any():
        body = body[:, 1:]
    if headed:
        body = body[:, _numbered_order(sheet.cells[0, -body.width :])]
    values = body.numbers(target.text)
    if values.shape == target.shape or (values.size == target.size and 1 in values.shape):
        return values.reshape(1, *target.shape)
    if values.shape[1] == target.size:
        return values.reshape(-1, *target.shape)
    found = f"{plural(len(values), 'row')} of {plural(values.shape[1], 'value')}"
    cause = f"{sheet.origin} has {found}, but `{target.name}` has {plural(target.size, 'entry', 'entries')}"
    raise SourceError(cause, "give a row for each instance" if target.batch else "give one for each entry")


def _numbered_order(headings: Column) -> Indices:
    """The order of columns that are headed like `h2, h0, h1`. Others stay as they are."""
    matches = [re.fullmatch(r"(\D*)(\d{1,9})", fold(heading)) for heading in headings]
    numbered = [match for match in matches if match]
    if len(numbered) < len(headings) or len({match[1] for match in numbered}) > 1:
        return np.arange(len(headings))
    return np.argsort([int(match[2]) for match in numbered], kind="stable")


def _counts_columns(sheet: Sheet, target: Target) -> bool:
    """Whether the first row is a header that numbers the columns."""
    if sheet.headed is False or len(sheet.cells) < 2:
        return False
    numbers = [fold(cell) for cell in sheet.cells[0][numeric(sheet.cells[0])]]
    runs = [[str(start + k) for k in range(len(numbers))] for start in (0, 1)]
    if numbers not in runs or not numbers:
        return False
    if len(numbers) < sheet.width or sheet.cells[1:].size == target.size != sheet.width:
        return True
    if len(numbers) >= SUSPICIOUS_RUN:
        cause = f"line {sheet.lines[0]} of {sheet.origin} could be a header or an instance"
        raise SourceError(cause, "number the columns from 0, or give them names")
    return False


def _no_column(sheet: Sheet, target: Target) -> SourceError:
    near = did_you_mean(target.name, map(str, sheet.cells[0]))
    cause = f"{sheet.origin} has several columns, and none is headed `{target.name}`"
    return SourceError(cause, near or "name the one that holds the values")
