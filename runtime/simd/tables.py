"""Tables of float64 with a row for each instance: NumPy arrays, or for the CUDA kernels torch tensors."""

from typing import Any

import numpy as np

from dslc.program import Floats, Indices


def on_cpu(table: Any) -> Floats:
    return table if isinstance(table, np.ndarray) else table.numpy(force=True)


def new_table(like: Any, rows: int, columns: int) -> Any:
    return np.empty((rows, columns)) if isinstance(like, np.ndarray) else like.new_empty(rows, columns)


def zero_table(like: Any, rows: int, columns: int) -> Any:
    return np.zeros((rows, columns)) if isinstance(like, np.ndarray) else like.new_zeros(rows, columns)


def rows_where(column: Any) -> Indices:
    return on_cpu(column).nonzero()[0]


def take_rows(table: Any, rows: Indices) -> Floats:
    """A copy of some rows, on the CPU."""
    return on_cpu(table[rows])


def put_rows(table: Any, rows: Indices, values: Floats) -> None:
    table[rows] = values if isinstance(table, np.ndarray) else table.new_tensor(values)
