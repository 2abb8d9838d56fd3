"""Loading a data file by its suffix."""

import json
import os
import zipfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from dslc.data.context import current
from dslc.data.csv_text import parse_csv
from dslc.data.dataframes import sheet_of
from dslc.data.reading import SHEET, SUFFIXES, TABLES, check_bytes, opening, read_data_text
from dslc.data.workbooks import Workbook
from dslc.limits import check_entries
from dslc.mistakes import SourceError


def load(file: str | os.PathLike[str]) -> Any:
    """A sheet, a workbook, plain objects from JSON, an array from NPY, or arrays by name from NPZ."""
    name, loaded = str(Path(file)), current().files
    if name not in loaded:
        part = SHEET.fullmatch(name)
        loaded[name] = load(part["file"]).sheet(part["sheet"]) if part else _load(Path(name))
    return loaded[name]


def _load(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix in TABLES:
        return parse_csv(read_data_text(path), str(path))
    if suffix == ".json":
        return parse_json(read_data_text(path), str(path))
    if suffix in (".npy", ".npz"):
        return _load_numpy(path)
    with opening(path):  # which first says if there is no such file
        if suffix in SUFFIXES:
            return _load_parquet(path) if suffix == ".parquet" else Workbook.open(path)
        remedy = "save it as CSV, XLSX, Parquet, JSON, NPY or NPZ"
        raise SourceError(f"{path} is not a kind of data file that dslc reads", remedy)


def _load_parquet(path: Path) -> Any:
    import pandas as pd
    from pyarrow import ArrowException, parquet

    try:
        about = parquet.read_metadata(path)
        check_entries(about.num_rows * about.num_columns, "cells")
        check_bytes(path, sum(about.row_group(k).total_byte_size for k in range(about.num_row_groups)))
        return sheet_of(pd.read_parquet(path), str(path))
    except ArrowException:
        raise SourceError(f"{path} is damaged, or is not a Parquet file") from None


def parse_json(text: str, origin: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table = dict(pairs)
        if len(table) < len(pairs):
            keys = sorted(key for key, _ in pairs)
            twice = next(a for a, b in pairwise(keys) if a == b)
            raise SourceError(f'{origin} has the key "{twice}" twice', "keep one")
        return table

    try:
        return json.loads(text, object_pairs_hook=unique)
    except RecursionError:
        raise SourceError(f"{origin} is nested too deeply") from None
    except ValueError as error:
        raise SourceError(f"{origin} is not valid JSON: {error}") from None


def _load_numpy(path: Path) -> Any:
    try:
        with opening(path):
            loaded = np.load(path, mmap_mode="r")  # mapping checks the header's size against the file's
            if isinstance(loaded, np.ndarray):
                return np.array(loaded)
            with loaded:
                check_bytes(path, sum(member.file_size for member in loaded.zip.infolist()))
                return dict(loaded)
    except (ValueError, MemoryError, zipfile.BadZipFile):
        raise SourceError(
            f"{path} is damaged or holds Python objects", "save plain arrays with NumPy"
        ) from None
