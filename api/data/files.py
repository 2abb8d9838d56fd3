"""Loading a data file by its suffix."""

import json
import os
import zipfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from dslc.data.reading import SUFFIXES, TABLES, check_bytes, opening, read_text
from dslc.data.sheet import Sheet
from dslc.mistakes import SourceError


def load(file: str | os.PathLike[str]) -> Any:
    """A sheet from CSV, plain objects from JSON, an array from NPY, or arrays by name from NPZ."""
    path = Path(file)
    suffix = path.suffix.lower()
    if suffix in TABLES:
        return Sheet.parse(read_text(path), str(path))
    if suffix == ".json":
        return parse_json(read_text(path), str(path))
    if suffix in SUFFIXES:
        return _load_numpy(path)
    with opening(path):  # which first says if there is no such file
        raise SourceError(
            f"{path} is not a kind of data file that dslc reads", "save it as CSV, JSON, NPY or NPZ"
        )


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
