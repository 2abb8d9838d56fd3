"""The pattern of an LDL' factor.

A pattern is a pair of arrays: where each column starts, and the row of each entry. `positions` gives each
unknown's place in `order`, the order of elimination, and the rows and columns of L are such places.
"""

from dslc.runtime.linalg.ldl import BLOCKS, BUNDLE, BUNDLES, KINDS, SINGLES
from dslc.runtime.simd.memory import Index


def transpose(
    starts: Index, rows: Index, used: Index, row_starts: Index, columns: Index, entries: Index
) -> None:
    """List the entries of the `used` columns by row. `row_starts` comes as zeros, with one to spare."""
    for column in used:
        for e in range(starts[column], starts[column + 1]):
            row_starts[rows[e] + 2] += 1
    for row in range(2, len(row_starts)):
        row_starts[row] += row_starts[row - 1]
    for column in used:
        for e in range(starts[column], starts[column + 1]):
            place = row_starts[rows[e] + 1]
            columns[place], entries[place] = column, e
            row_starts[rows[e] + 1] = place + 1


def connect(
    starts: Index,
    rows: Index,
    row_starts: Index,
    columns: Index,
    limit: int,
    seen: Index,
    ends: Index,
    neighbours: Index,
) -> int:
    """Fill in the pattern of I + PP', unsorted, from those of P and P'. `seen` comes as -1.

    Returns the number of rows done, which falls short if the entries pass `limit`.
    """
    count = 0
    for row in range(len(seen)):
        seen[row], neighbours[count] = row, row
        count += 1
        for u in range(row_starts[row], row_starts[row + 1]):
            for e in range(starts[columns[u]], starts[columns[u] + 1]):
                if seen[rows[e]] != row:
                    seen[rows[e]], neighbours[count] = row, rows[e]
                    count += 1
        ends[row] = count
        if count > limit:
            return row
    return len(seen)


def count_entries(
    starts: Index,
    neighbours: Index,
    order: Index,
    positions: Index,
    limit: int,
    parent: Index,
    seen: Index,
    counts: Index,
) -> int:
    """Fill in the elimination tree and each column's number of entries, from the matrix's pattern.

    Returns the number of rows done, which falls short if the entries pass `limit`.
    """
    total = 0
    for row in range(len(parent)):
        parent[row], seen[row], counts[row] = -1, row, 0
        for e in range(starts[order[row]], starts[order[row] + 1]):
            column = min(positions[neighbours[e]], row)
            while seen[column] != row:
                if parent[column] < 0:
                    parent[column] = row
                seen[column] = row
                counts[column] += 1
                total += 1
                column = parent[column]
        if total > limit:
            return row
    return len(parent)


def list_entries(
    starts: Index,
    neighbours: Index,
    order: Index,
    positions: Index,
    parent: Index,
    seen: Index,
    ends: Index,
    rows: Index,
) -> None:
    """Fill in the row of each entry of L. `ends` moves from the start of each column to its end."""
    for row in range(len(parent)):
        seen[row] = row
        for e in range(starts[order[row]], starts[order[row] + 1]):
            column = min(positions[neighbours[e]], row)
            while seen[column] != row:
                seen[column] = row
                rows[ends[column]] = row
                ends[column] += 1
                column = parent[column]


def find_entries(starts: Index, rows: Index, a: Index, b: Index, entries: Index) -> None:
    """Find by bisection the entry of L that joins the places a[k] and b[k]."""
    for k in range(len(entries)):
        column, row = min(a[k], b[k]), max(a[k], b[k])
        low, high = starts[column], starts[column + 1]
        while low < high:
            middle = (low + high) // 2
            if rows[middle] < row:
                low = middle + 1
            else:
                high = middle
        entries[k] = low


def find_panels(parent: Index, counts: Index, panels: Index) -> int:
    """A panel is a column, or BUNDLE successive ones with the same rows. Returns how many there are."""
    count = column = 0
    while column < len(parent):
        panels[count], last = column, column
        while (
            last < column + BUNDLE - 1 and parent[last] == last + 1 and counts[last] == counts[last + 1] + 1
        ):
            last += 1
        count, column = count + 1, last + 1 if last == column + BUNDLE - 1 else column + 1
    panels[count] = column
    return count


def list_updates(
    starts: Index,
    rows: Index,
    counts: Index,
    panels: Index,
    row_starts: Index,
    columns: Index,
    entries: Index,
    updates: Index,
    spare: Index,
) -> int:
    """Sort each row's entries by their kind of update, less those that a block covers. Returns their number.

    `counts` has the lengths of the columns of L. `spare` has six rows of -1, with a place for each column.
    """
    matched, covered = 4, 5  # rows of `spare`. The others hold bundles and singles for a while.
    total = 0
    for number in range(len(panels) - 1):
        first, last = panels[number], panels[number + 1] - 1
        for row in range(first, last + 1):
            updates[KINDS * row + BLOCKS] = total
            bundled, singles, run, before, length = 0, 0, 0, 0, 0
            for u in range(row_starts[row], row_starts[row + 1]):
                column, entry = columns[u], entries[u]
                if row > first and spare[covered, column] == first:
                    continue
                same = run > 0 and starts[column + 1] - entry == length
                length = starts[column + 1] - entry
                # Columns that matched in an earlier row still do, as do two with every row that they could.
                if same and spare[matched, column] != before and length <= counts[row]:
                    other = starts[before + 1] - length
                    for i in range(length):
                        if rows[entry + i] != rows[other + i]:
                            same = False
                            break
                if same:
                    spare[matched, column] = before
                spare[2, singles], spare[3, singles] = column, entry
                singles, run, before = singles + 1, run + 1 if same else 1, column
                if run < BUNDLE:
                    continue
                singles, run = singles - BUNDLE, 0
                block = row == first < last and length >= BUNDLE and rows[entry + BUNDLE - 1] == last
                for i in range(singles, singles + BUNDLE):
                    if block:
                        columns[total], entries[total] = spare[2, i], spare[3, i]
                        spare[covered, spare[2, i]], total = first, total + 1
                    else:
                        spare[0, bundled], spare[1, bundled], bundled = spare[2, i], spare[3, i], bundled + 1
            for kind, held, count in ((BUNDLES, 0, bundled), (SINGLES, 2, singles)):
                updates[KINDS * row + kind] = total
                for i in range(count):
                    columns[total], entries[total], total = spare[held, i], spare[held + 1, i], total + 1
    updates[len(updates) - 1] = total
    return total
