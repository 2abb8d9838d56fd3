"""How the time to read a table grows with its rows.

    python -m benchmarks.reading [--rows 100000 1000000]

Times are process CPU times, the least of three runs, from the file's bytes to the parameter's array.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import cpu_seconds, show
from dslc.data.domain import Domain
from dslc.data.matching import Target
from dslc.data.sets import read_set
from dslc.data.values import read_values

Case = tuple[pd.DataFrame, tuple[Domain, ...]]


def series(rows: int) -> Case:
    """Quarter-hours, in periods of a day."""
    times = pd.date_range("2000-01-01", periods=rows // 96 * 96, freq="15min")
    return pd.DataFrame({"timestamp": times}), (Domain(96),)


def labelled(rows: int) -> Case:
    """Each of 100 shops with each product."""
    sets = {"shop": [f"shop {k}" for k in range(100)], "product": [f"P{k:05}" for k in range(rows // 100)]}
    table = pd.MultiIndex.from_product(sets.values(), names=sets).to_frame(index=False)
    return table, tuple(read_set(labels, name, ()) for name, labels in sets.items())


WRITERS: dict[str, Callable[..., object]] = {
    "a.csv": pd.DataFrame.to_csv,
    "decimal-comma.csv": partial(pd.DataFrame.to_csv, sep=";", decimal=","),
    "a.parquet": pd.DataFrame.to_parquet,
}


def seconds(layout: Callable[[int], Case], file: str, rows: int) -> float:
    table, axes = layout(rows)
    table["price"] = prices = np.random.default_rng(0).uniform(0, 500, len(table)).round(2)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, file)
        WRITERS[file](table.sample(frac=1, random_state=0), path, index=False)
        read = partial(read_values, path, Target("price", axes, batch=True))
        np.testing.assert_array_equal(read().ravel(), prices)
        return cpu_seconds(read)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    sizes = parser.parse_args().rows
    rows: list[list[object]] = [
        [layout.__name__, file, *(seconds(layout, file, size) for size in sizes)]
        for layout in (series, labelled)
        for file in WRITERS
    ]
    show("Reading shuffled rows", ["table", "file", *(f"{size:,} rows, s" for size in sizes)], rows)


if __name__ == "__main__":
    main()
