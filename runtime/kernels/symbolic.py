"""The pattern of an LDL' factor. Unknowns here are numbered in the order of their elimination."""

from dslc.runtime.kernels.ldl import BUNDLE
from dslc.runtime.kernels.memory import Index


def count_entries(
    starts: Index, neighbours: Index, limit: int, parent: Index, seen: Index, counts: Index
) -> int:
    """Fill in the elimination tree and each column's number of entries, from the matrix's lower rows.

    Returns the number of rows done, which falls short if the entries pass `limit`.
    """
    total = 0
    for row in range(len(parent)):
        parent[row], seen[row], counts[row] = -1, row, 0
        for e in range(starts[row], starts[row + 1]):
            column = neighbours[e]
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
    starts: Index, neighbours: Index, parent: Index, seen: Index, ends: Index, rows: Index
) -> None:
    """Fill in the row of each entry of L. `ends` moves from the start of each column to its end."""
    for row in range(len(parent)):
        seen[row] = row
        for e in range(starts[row], starts[row + 1]):
            column = neighbours[e]
            while seen[column] != row:
                seen[column] = row
                rows[ends[column]] = row
                ends[column] += 1
                column = parent[column]


def mark_bundles(
    starts: Index, rows: Index, counts: Index, row_starts: Index, columns: Index, entries: Index, marks: Index
) -> None:
    """In each row, mark the runs of BUNDLE entries whose columns have the same rows from there on.

    `counts` has the lengths of the columns of L.
    """
    for row in range(len(row_starts) - 1):
        run = 0
        for u in range(row_starts[row], row_starts[row + 1]):
            length = starts[columns[u] + 1] - entries[u]
            same = run > 0 and starts[columns[u - 1] + 1] - entries[u - 1] == length
            if same and length <= counts[row]:  # else both have every row that they could
                for i in range(length):
                    if rows[entries[u] + i] != rows[entries[u - 1] + i]:
                        same = False
                        break
            run = run + 1 if same else 1
            if run == BUNDLE:
                run = 0
                for i in range(BUNDLE):
                    marks[u - i] = 1
