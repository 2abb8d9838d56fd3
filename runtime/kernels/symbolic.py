"""The pattern of an LDL' factor.

A pattern is a pair of arrays: where each column starts, and the row of each entry. `positions` gives each
unknown's place in `order`, the order of elimination, and the rows and columns of L are such places.
"""

from dslc.runtime.kernels.ldl import BUNDLE
from dslc.runtime.kernels.memory import Index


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
    starts: Index, rows: Index, row_starts: Index, columns: Index, seen: Index, ends: Index, neighbours: Index
) -> None:
    """Fill in the pattern of I + PP', unsorted, from those of P and P'. `seen` comes as -1."""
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


def bundle(
    starts: Index,
    rows: Index,
    counts: Index,
    row_starts: Index,
    columns: Index,
    entries: Index,
    single_starts: Index,
    spare: Index,
) -> None:
    """In each row, put first the runs of BUNDLE entries whose columns have the same rows from there on.

    `counts` has the lengths of the columns of L. `spare` has three rows of -1, with a place for each column.
    """
    for row in range(len(single_starts)):
        bundled, singles, run, before, length = row_starts[row], 0, 0, 0, 0
        for u in range(row_starts[row], row_starts[row + 1]):
            column, entry = columns[u], entries[u]
            same = run > 0 and starts[column + 1] - entry == length
            length = starts[column + 1] - entry
            # Columns that matched in an earlier row still do, as do two with every row that they could.
            if same and spare[0, column] != before and length <= counts[row]:
                other = starts[before + 1] - length
                for i in range(length):
                    if rows[entry + i] != rows[other + i]:
                        same = False
                        break
            if same:
                spare[0, column] = before
            spare[1, singles], spare[2, singles] = column, entry
            singles, run, before = singles + 1, run + 1 if same else 1, column
            if run == BUNDLE:
                singles, run = singles - BUNDLE, 0
                for i in range(BUNDLE):
                    columns[bundled + i], entries[bundled + i] = spare[1, singles + i], spare[2, singles + i]
                bundled += BUNDLE
        single_starts[row] = bundled
        for i in range(singles):
            columns[bundled + i], entries[bundled + i] = spare[1, i], spare[2, i]
