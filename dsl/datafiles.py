"""Opening model and data files."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from dslc.dsl import limits
from dslc.dsl.sheet import Sheet
from dslc.dsl.source import SourceError, did_you_mean

TABLES = (".csv", ".tsv", ".txt")
SUFFIXES = (*TABLES, ".json", ".npy", ".npz")


@contextmanager
def opening(path: Path, limit: int = limits.DATA_BYTES) -> Iterator[None]:
    """Refuse a file above `limit` bytes, and turn the block's failure to read it into a plain message."""
    try:
        check_bytes(path, path.stat().st_size, limit)
        yield
    except FileNotFoundError:
        neighbours = os.listdir(path.parent) if path.parent.is_dir() else []
        raise SourceError(f"there is no file {path}", did_you_mean(path.name, neighbours)) from None
    except UnicodeDecodeError:
        raise SourceError(f"{path} is not UTF-8 text", "save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise SourceError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def check_bytes(path: Path, size: int, limit: int = limits.DATA_BYTES) -> None:
    if size > limit:
        raise SourceError(f"{path} holds more than the limit of {limit // 2**20:,} MiB")


def read_text(path: Path, limit: int = limits.DATA_BYTES) -> str:
    with opening(path, limit):
        return path.read_text(encoding="utf-8-sig")


def is_path(value: object) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and value.lower().endswith(SUFFIXES))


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
